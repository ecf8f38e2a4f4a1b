// One feature of the language or the machine each. tests/e2e/ptx_cases.py has their work.
#include <cuda_fp16.h>
#include <mma.h>

#include <cassert>

#define KERNEL extern "C" __global__ void

__device__ int Thread() { return blockIdx.x * blockDim.x + threadIdx.x; }

__device__ __noinline__ float Dot(const float* a, const float* b, int n) {
  float sum = 0;
  for (int i = 0; i < n; ++i) sum += a[i] * b[i];
  return sum;
}

// The callee cannot know which space its pointers are to.
KERNEL generic_call(const float* x, const float* w, float* y, int n) {
  __shared__ float staged[128];
  staged[threadIdx.x] = w[threadIdx.x];
  __syncthreads();
  const float* row = x + Thread() * n;
  y[Thread()] = Dot(row, staged, n) + Dot(row, row, n);
}

struct Span {
  int first, count;
};

__device__ __noinline__ Span SpanOf(int i, int n) { return {i * n, n}; }
__device__ __noinline__ void Halve(int* n) { *n /= 2; }

KERNEL struct_call(const float* x, float* y, int n) {
  Span span = SpanOf(Thread(), n);
  Halve(&span.count);
  float sum = 0;
  for (int i = 0; i < span.count; ++i) sum += x[span.first + i];
  y[Thread()] = sum;
}

KERNEL local_offsets(const float* x, float* y, int count, int stride) {
  int offsets[32];
  float values[32];
  for (int i = 0; i < count; ++i) offsets[i] = i * stride + Thread();
  for (int i = 0; i < count; ++i) values[i] = x[offsets[count - 1 - i]];
  float sum = 0;
  for (int i = 0; i < count; ++i) sum += values[i * 7 % count];
  y[Thread()] = sum;
}

struct Tensors {
  float* data[4];
  int sizes[4];
};

KERNEL indexed_parameters(const __grid_constant__ Tensors tensors) {
  float* data = tensors.data[blockIdx.x];
  for (int i = threadIdx.x; i < tensors.sizes[blockIdx.x]; i += blockDim.x) data[i] += 1;
}

KERNEL shuffled_rows(const float* x, float* y, int width) {
  const int lane = threadIdx.x % 32;
  const int row = __shfl_sync(~0U, Thread() / 32, 0);
  int length = lane < 8 ? width / 8 : 0;
  for (int step = 16; step > 0; step /= 2) length += __shfl_xor_sync(~0U, length, step);
  float sum = 0;
  for (int i = lane; i < length; i += 32) sum += x[row * width + i];
  if (__popc(__ballot_sync(~0U, lane < 5)) == lane) y[row] = sum;
}

KERNEL by_mode(float* x) {
  float& value = x[Thread()];
  switch (blockIdx.y) {
    case 0:
      value = __sinf(value);
      break;
    case 1:
      value = sqrtf(value) + 1;
      break;
    case 2:
      value = 3 / value;
      break;
    case 3:
      value = fmaf(value, value, 2);
      break;
    default:
      break;
  }
}

KERNEL integer_dot(const int* a, const int* b, int* total) {
  atomicAdd(total, __dp4a(a[Thread()], b[Thread()], 0));
}

KERNEL integer_tiles(const signed char* a, const signed char* b, int* c, int n) {
  using namespace nvcuda::wmma;
  fragment<matrix_a, 32, 8, 16, signed char, row_major> left;
  fragment<matrix_b, 32, 8, 16, signed char, col_major> right;
  fragment<accumulator, 32, 8, 16, int> sum;
  fill_fragment(sum, 0);
  for (int k = 0; k < n; k += 16) {
    load_matrix_sync(left, a + blockIdx.y * 32 * n + k, n);
    load_matrix_sync(right, b + blockIdx.x * 8 * n + k, n);
    mma_sync(sum, left, right, sum);
  }
  store_matrix_sync(c + blockIdx.y * 32 * n + blockIdx.x * 8, sum, n, mem_row_major);
}

__device__ float table[256];
__constant__ float coefficients[16];

KERNEL module_variables(float* y) {
  y[Thread()] = table[threadIdx.x] * coefficients[blockIdx.x % 16];
}

__device__ float WarpSum(float value) {
  for (int step = 16; step > 0; step /= 2) value += __shfl_xor_sync(~0U, value, step);
  return value;
}

KERNEL softmax(const float* x, float* y, int width) {
  x += blockIdx.x * width;
  y += blockIdx.x * width;
  float most = -1e30f, sum = 0;
  for (int i = threadIdx.x; i < width; i += 32) {
    if (x[i] > most) most = x[i];
  }
  for (int step = 16; step > 0; step /= 2) most = fmaxf(most, __shfl_xor_sync(~0U, most, step));
  for (int i = threadIdx.x; i < width; i += 32) sum += __expf(x[i] - most);
  sum = WarpSum(sum);
  for (int i = threadIdx.x; i < width; i += 32) y[i] = __expf(x[i] - most) / sum;
}

KERNEL layernorm(const __half* x, const __half* gain, __half* y, int width) {
  x += blockIdx.x * width;
  y += blockIdx.x * width;
  float sum = 0, squares = 0;
  for (int i = threadIdx.x; i < width; i += 32) {
    const float value = x[i];
    sum += value;
    squares = fmaf(value, value, squares);
  }
  const float mean = WarpSum(sum) / width;
  const float scale = rsqrtf(fmaf(-mean, mean, WarpSum(squares) / width));
  for (int i = threadIdx.x; i < width; i += 32) {
    y[i] = (float{x[i]} - mean) * scale * float{gain[i]};
  }
}

KERNEL shared_histogram(const unsigned char* x, unsigned* bins, int n) {
  __shared__ unsigned own[256];
  own[threadIdx.x] = 0;
  __syncthreads();
  for (int i = Thread(); i < n; i += gridDim.x * blockDim.x) atomicAdd(&own[x[i]], 1);
  __syncthreads();
  atomicAdd(&bins[threadIdx.x], own[threadIdx.x]);
}

KERNEL equal_sides(const float* x, float* y) {
  float value = x[Thread()];
  if (value > 0) {
    asm volatile("sqrt.rn.f32 %0, %0;" : "+f"(value));
  } else {
    asm volatile("ex2.approx.f32 %0, %0;" : "+f"(value));
  }
  y[Thread()] = value;
}

KERNEL checked(const float* x, float* y) {
  assert(x[Thread()] >= 0);
  y[Thread()] = x[Thread()] + 1;
}

// The data decides the work of those below.

KERNEL gather(const int* rows, const float* x, float* y) {
  y[Thread()] = x[rows[blockIdx.x] * blockDim.x + threadIdx.x] + 1;
}

KERNEL masked_rows(const int* mask, const float* x, float* y, int n) {
  if (mask[Thread()] == 0) return;
  float sum = 0;
  for (int i = 0; i < n; ++i) sum += x[Thread() * n + i];
  y[Thread()] = sum;
}

KERNEL loaded_length(const int* length, const float* x, float* y) {
  float sum = x[Thread()] + 1;
  for (int i = 0; i < *length; ++i) sum += x[i];
  y[Thread()] = sum;
}

KERNEL sine(const float* x, float* y) { y[Thread()] = sinf(x[Thread()]); }

// And these cannot be counted.

KERNEL textured(cudaTextureObject_t texture, float* y) {
  y[Thread()] = tex1Dfetch<float>(texture, Thread()) + 1;
}

KERNEL through_pointer(float (*function)(float), float* y) { y[Thread()] = function(y[Thread()]); }

__device__ __noinline__ float Tree(float* x, int depth) {
  return depth == 0 ? *x : Tree(x, depth - 1) * Tree(x + 1, depth - 1);
}

KERNEL recursive(float* x, int depth) { x[Thread()] = Tree(x, depth); }
