// Two kernels that waste memory transactions, unless MENDED is defined.
#include <cuda_runtime.h>
#include <nvtx3/nvToolsExt.h>

#ifdef MENDED
constexpr int kStride = 1, kPitch = 33;
#else
constexpr int kStride = 16, kPitch = 32;
#endif
constexpr int kCount = 1 << 22, kThreads = 256;

__global__ void strided(float* out, const float* in) {
  const int i = blockIdx.x * kThreads + threadIdx.x;
  const float value = in[i * kStride % kCount];  // uncoalesced
  out[i] = value + 1;
}

__global__ void columns(float* out, const float* in) {
  __shared__ float tile[32 * kPitch];
  const int i = blockIdx.x * kThreads + threadIdx.x;
  tile[threadIdx.x] = in[i];
  __syncthreads();
  const float value = tile[threadIdx.x % 32 * kPitch + threadIdx.x / 32];  // bank_conflicts
  out[i] = value + 1;
}

int main() {
  float *in = nullptr, *out = nullptr;
  cudaMalloc(&in, kCount * sizeof(float));
  cudaMalloc(&out, kCount * sizeof(float));
  for (int step = 0; step < 12; ++step) {
    nvtxRangePushA("step");
    for (int i = 0; i < 4; ++i) {
      strided<<<kCount / kThreads, kThreads>>>(out, in);
      columns<<<kCount / kThreads, kThreads>>>(in, out);
    }
    cudaDeviceSynchronize();
    nvtxRangePop();
  }
}
