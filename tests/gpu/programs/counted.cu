// Kernels whose FLOPs and bytes follow from their source, on arrays far larger than the L2 cache.
#include "program.h"

constexpr long kCount = 1 << 26;
constexpr int kThreads = 256;
constexpr int kDegree = 32;
constexpr int kWidth = 64;
constexpr int kTile = 16;

extern "C" __global__ void saxpy(float* y, const float* x, float a) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  y[i] = fmaf(a, x[i], y[i]);
}

extern "C" __global__ void polynomial(float* y, const float* x, float coefficient, int degree) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  const float value = x[i];
  float sum = coefficient;
  for (int power = 0; power < degree; ++power) sum = fmaf(sum, value, coefficient);
  y[i] = sum;
}

// It reads each element three times, and the caches serve two of those.
extern "C" __global__ void stencil(float* y, const float* x) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  y[i] = x[i] + x[i + 1] + x[i + 2];
}

// A tall matrix times a square one, through shared memory.
extern "C" __global__ void __launch_bounds__(kWidth* kTile)
    tiled_matmul(float* c, const float* a, const float* b) {
  __shared__ float left[kTile][kWidth], right[kWidth][kWidth];
  const int row = blockIdx.x * kTile + threadIdx.y;
  const int column = threadIdx.x;
  left[threadIdx.y][column] = a[row * kWidth + column];
  for (int k = threadIdx.y; k < kWidth; k += kTile) right[k][column] = b[k * kWidth + column];
  __syncthreads();
  float sum = 0;
  for (int k = 0; k < kWidth; ++k) sum = fmaf(left[threadIdx.y][k], right[k][column], sum);
  c[row * kWidth + column] = sum;
}

static void Work(const char* kernel, long flops, long floats) {
  CHECK(cudaGetLastError());
  std::printf("work: %s %ld %ld\n", kernel, flops, 4 * floats);
}

int main() {
  float *x = nullptr, *y = nullptr, *square = nullptr;
  CHECK(cudaMalloc(&x, (kCount + 2) * sizeof(float)));
  CHECK(cudaMalloc(&y, kCount * sizeof(float)));
  CHECK(cudaMalloc(&square, kWidth * kWidth * sizeof(float)));
  saxpy<<<kCount / kThreads, kThreads>>>(y, x, 2);
  Work("saxpy", 2 * kCount, 3 * kCount);
  polynomial<<<kCount / kThreads, kThreads>>>(y, x, 0.5f, kDegree);
  Work("polynomial", 2 * kDegree * kCount, 2 * kCount);
  stencil<<<kCount / kThreads, kThreads>>>(y, x);
  Work("stencil", 2 * kCount, 2 * kCount + 2);
  tiled_matmul<<<kCount / kWidth / kTile, dim3(kWidth, kTile)>>>(y, x, square);
  Work("tiled_matmul", 2 * kWidth * kCount, 2 * kCount + kWidth * kWidth);
  CHECK(cudaDeviceSynchronize());
}
