// Grids whose blocks differ by a division or a hash of their index. tests/e2e/ptx_uneven.py has
// their work.
#define KERNEL extern "C" __global__ void

__device__ int Thread() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ unsigned Block() { return blockIdx.y * gridDim.x + blockIdx.x; }

__device__ unsigned Hash(unsigned x) {
  x *= 0x85ebca6b;
  return (x ^ x >> 13) * 0xc2b2ae35 >> 8;
}

// Two FLOPs a step.
__device__ void Iterate(float* x, int steps) {
  float* mine = x + size_t{Block()} * blockDim.x + threadIdx.x;
  float value = *mine;
  for (int i = 0; i < steps; ++i) value = fmaf(value, value, 1);
  *mine = value;
}

KERNEL rare_branch(float* x, int steps) {
  if (Block() % 4099 == 1234) Iterate(x, steps);
}

KERNEL rare_signed(float* x, int steps) {
  if (static_cast<int>(Block()) % 100003 == 1234) Iterate(x, steps);
}

KERNEL rare_predicate(float* x, unsigned period) {
  float value = x[Thread()];
  asm("{ .reg .pred p; setp.eq.u32 p, %1, 1234; @p fma.rn.f32 %0, %0, %0, %0; }"
      : "+f"(value)
      : "r"(blockIdx.x % period));
  x[Thread()] = value;
}

KERNEL rare_length(float* x, unsigned period, int steps) {
  Iterate(x, Block() % period == 1234 ? steps : 1);
}

KERNEL rare_quotient(float* x, int steps) { Iterate(x, 1 + Block() / 7 % 1013 / 1012 * steps); }

KERNEL rare_pair(float* x, int steps) {
  Iterate(x, blockIdx.x % 37 == 5 && blockIdx.y % 101 == 7 ? steps : 1);
}

KERNEL rare_hash(float* x, unsigned period, int steps) {
  Iterate(x, Hash(Block()) % period == 0 ? steps : 1);
}

KERNEL hashed_branch(float* x, unsigned period) {
  float value = x[Thread()];
  if (Hash(blockIdx.x) % period != 0) value = fmaf(value, value, 1);
  x[Thread()] = value;
}

// The rare blocks have a period, but the addresses have none.
KERNEL rare_reader(const float* x, const float* table, float* y, int steps) {
  float sum = table[Hash(blockIdx.x) % 1000];
  if (blockIdx.x % 4099 == 1234) {
    for (int i = 0; i < steps; ++i) {
      sum += x[(size_t{blockIdx.x} / 4099 * steps + i) * blockDim.x + threadIdx.x];
    }
  }
  y[Thread()] = sum;
}

// All blocks run the same instructions.
KERNEL rare_stride(const float* x, float* y, unsigned period, int steps) {
  const size_t stride = Hash(blockIdx.x) % period == 0 ? gridDim.x * blockDim.x : 0;
  float sum = 0;
  for (int i = 0; i < steps; ++i) sum += x[i * stride + Thread()];
  y[Thread()] = sum;
}

KERNEL first_rows(const float* x, float* y, int columns, int rows, int n) {
  const int i = Thread();
  if (i >= n) return;
  float sum = x[i];
  if (i / columns % rows == 0) {
    for (int row = 1; row < rows; ++row) sum += x[i + row * columns];
  }
  y[i] = sum;
}

KERNEL crop(const float* x, float* y, int w, int h, int pitch, int plane, int n) {
  const int i = Thread();
  if (i < n) y[i] = x[i / w / h * plane + i / w % h * pitch + i % w];
}

KERNEL concat(const float* a, const float* b, float* y, int left, int right, int n) {
  const int i = Thread();
  if (i >= n) return;
  const int row = i / (left + right), column = i % (left + right);
  y[i] = column < left ? a[row * left + column] : b[row * right + column - left];
}

KERNEL repeat_kv(const float* x, float* y, int width, int length, int capacity, int group, int n) {
  const int i = Thread();
  if (i >= n) return;
  const int head = i / width / length, position = i / width % length;
  y[i] = x[(head / group * capacity + position) * width + i % width];
}

KERNEL pool(const float* x, float* y, int size, int out, int window, int stride, int n) {
  const int i = Thread();
  if (i >= n) return;
  const int left = i % out * stride, top = i / out % out * stride, plane = i / out / out;
  float sum = 0;
  for (int b = 0; b < window; ++b) {
    for (int a = 0; a < window; ++a) sum += x[(plane * size + top + b) * size + left + a];
  }
  y[i] = sum;
}

KERNEL padded_blur(const float* x, float* y, int size, int n) {
  const int i = Thread();
  if (i >= n) return;
  const int column = i % size, row = i / size % size;
  float sum = 0;
  for (int b = -1; b <= 1; ++b) {
    for (int a = -1; a <= 1; ++a) {
      if (row + b < 0 || row + b >= size || column + a < 0 || column + a >= size) continue;
      sum = fmaf(x[i + b * size + a], 0.1f, sum);
    }
  }
  y[i] = sum;
}

KERNEL channels_last(const float* x, float* y, int channels, int plane, int n) {
  const int i = Thread();
  if (i < n)
    y[i] = x[(i / channels / plane * channels + i % channels) * plane + i / channels % plane];
}
