// Grids, loops and indexing of many shapes. tests/e2e/ptx_cases.py has their work in closed form.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#define KERNEL extern "C" __global__ void

__device__ int Thread() { return blockIdx.x * blockDim.x + threadIdx.x; }

KERNEL scale(const double* x, double* y, size_t n) {
  const size_t step = size_t{gridDim.x} * blockDim.x;
  for (size_t i = Thread(); i < n; i += step) y[i] = 3 * x[i];
}

KERNEL packed(const __half2* a, const __nv_bfloat162* b, __half2* c, __nv_bfloat162* d, int n) {
  const int i = Thread();
  if (i >= n) return;
  c[i] = __hfma2(a[i], a[i], a[i]);
  d[i] = __hfma2(b[i], b[i], b[i]);
}

KERNEL add_bias(const float* x, const float* bias, float* y, int width, int n) {
  const int i = Thread();
  if (i < n) y[i] = x[i] + bias[i % width];
}

KERNEL add_channel(const float* x, const float* bias, float* y, size_t plane, size_t channels,
                   size_t n) {
  const size_t i = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < n) y[i] = x[i] + bias[i / plane % channels];
}

KERNEL copy_pitched(const float* x, float* y, int width, int pitch, int n) {
  const int i = Thread();
  if (i < n) y[i] = x[i / width * pitch + i % width];
}

KERNEL thirds(const float* x, float* y, int n) {
  const int i = Thread();
  if (i < n) y[i] = x[i / 3] * 5;
}

KERNEL every_other_field(const float3* x, float* y, int n) {
  const int i = Thread();
  if (i < n) y[n - 1 - i] = x[i].x + x[i].z;
}

KERNEL odd_blocks(float* x) {
  if (blockIdx.x % 2 == 1) x[Thread()] += 1;
}

KERNEL lower_triangle(float* x, int n) {
  const int row = blockIdx.y * blockDim.y + threadIdx.y;
  const int column = Thread();
  if (row < n && column <= row) x[row * n + column] += 1;
}

KERNEL suffix_sums(const float* x, float* y, int n) {
  float sum = 0;
  for (int j = blockIdx.x; j < n; ++j) sum += x[j * blockDim.x + threadIdx.x];
  y[Thread()] = sum;
}

KERNEL stencil7(const float* x, float* y, int w, int h, int d) {
  const int i = Thread();
  const int j = blockIdx.y * blockDim.y + threadIdx.y;
  const int k = blockIdx.z * blockDim.z + threadIdx.z;
  if (i < 1 || j < 1 || k < 1 || i >= w - 1 || j >= h - 1 || k >= d - 1) return;
  const int at = (k * h + j) * w + i;
  y[at] = x[at] + x[at - 1] + x[at + 1] + x[at - w] + x[at + w] + x[at - w * h] + x[at + w * h];
}

KERNEL blur_clamped(const unsigned char* x, float* y, int w, int h) {
  const int i = Thread();
  const int j = blockIdx.y * blockDim.y + threadIdx.y;
  if (i >= w || j >= h) return;
  float sum = 0;
  for (int b = -2; b <= 2; ++b) {
    for (int a = -2; a <= 2; ++a) {
      sum = fmaf(x[min(max(j + b, 0), h - 1) * w + min(max(i + a, 0), w - 1)], 0.04f, sum);
    }
  }
  y[j * w + i] = sum;
}

KERNEL convolve(const float* x, const float* weights, float* y, int channels, int size, int r) {
  const int out = size - r + 1;
  const int i = Thread();
  const int j = blockIdx.y * blockDim.y + threadIdx.y;
  if (i >= out || j >= out) return;
  float sum = 0;
  for (int c = 0; c < channels; ++c) {
    for (int b = 0; b < r; ++b) {
      for (int a = 0; a < r; ++a) {
        sum += x[(c * size + j + b) * size + i + a] *
               weights[((blockIdx.z * channels + c) * r + b) * r + a];
      }
    }
  }
  y[(blockIdx.z * out + j) * out + i] = sum;
}

KERNEL convolve_flat(const float* x, const float* weights, float* y, int channels, int size,
                     int n) {
  const int at = Thread();
  if (at >= n) return;
  const int out = size - 2;
  const int i = at % out, j = at / out % out, filter = at / out / out;
  float sum = 0;
  for (int c = 0; c < channels; ++c) {
    for (int t = 0; t < 9; ++t) {
      sum +=
          x[(c * size + j + t / 3) * size + i + t % 3] * weights[(filter * channels + c) * 9 + t];
    }
  }
  y[at] = sum;
}

__device__ void Tile(const float* a, const float* b, float* c, int row, int column, int k,
                     int pitch) {
  row = row * blockDim.y + threadIdx.y;
  column = column * blockDim.x + threadIdx.x;
  float sum = 0;
  for (int i = 0; i < k; ++i) sum += a[row * pitch + i] * b[i * pitch + column];
  c[row * pitch + column] = sum;
}

KERNEL gemm(const float* a, const float* b, float* c, int k, int pitch) {
  Tile(a, b, c, blockIdx.y, blockIdx.x, k, pitch);
}

KERNEL gemm_swizzled(const float* a, const float* b, float* c, int tiles, int k, int pitch) {
  const int group = blockIdx.x / (8 * tiles), within = blockIdx.x % (8 * tiles);
  Tile(a, b, c, group * 8 + within % 8, within / 8, k, pitch);
}

KERNEL gemm_persistent(const float* a, const float* b, float* c, int tiles, int k, int pitch) {
  for (int tile = blockIdx.x; tile < tiles * tiles; tile += gridDim.x) {
    Tile(a, b, c, tile / tiles, tile % tiles, k, pitch);
  }
}

KERNEL gram(const float* a, float* c, int n, int k) {
  const int row = blockIdx.y * blockDim.y + threadIdx.y;
  float sum = 0;
  for (int i = 0; i < k; ++i) sum += a[row * k + i] * a[Thread() * k + i];
  c[row * n + Thread()] = sum;
}

KERNEL grouped_scores(const float* q, const float* keys, float* scores, int group, int length) {
  const int head = blockIdx.y, position = Thread();
  if (position >= length) return;
  float sum = 0;
  for (int i = 0; i < 64; ++i) {
    sum += q[head * 64 + i] * keys[(head / group * 4096 + position) * 64 + i];
  }
  scores[head * length + position] = sum;
}

KERNEL butterfly(float2* x, int half) {
  const int i = Thread();
  const int low = (i & ~(half - 1)) * 2 + (i & (half - 1));
  const float2 a = x[low], b = x[low ^ half];
  x[low] = {a.x + b.x, a.y + b.y};
  x[low ^ half] = {a.x - b.x, a.y - b.y};
}

KERNEL resize(const float* x, float* y, float ratio, int n) {
  const int i = Thread();
  if (i < n) y[i] = x[static_cast<int>(i * ratio)];
}

KERNEL between(const float* begin, const float* end, float* y) {
  float sum = 0;
  for (const float* p = begin + threadIdx.x; p < end; p += blockDim.x) sum += *p;
  y[threadIdx.x] = sum;
}

KERNEL optional_bias(const float* x, const float* bias, float* y, float beta) {
  float value = x[Thread()];
  if (bias != nullptr) value += bias[threadIdx.x];
  if (beta != 0) value = fmaf(beta, y[Thread()], value);
  y[Thread()] = value;
}
