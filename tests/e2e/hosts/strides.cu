// One kernel, which is launched with a stride in N of each 20 launches: strides N. Its pointers
// vary.
#include <cuda_runtime.h>

#include <cstdlib>

__global__ void strided(float* out, int stride) {
  out[(blockIdx.x * 256 + threadIdx.x) * stride] = 1;
}

int main(int /*argc*/, char** argv) {
  float* out = nullptr;
  cudaMalloc(&out, 1 << 28);
  for (int i = 0; i < 2000; ++i) {
    const bool has_stride = i % 20 < std::atoi(argv[1]);
    strided<<<8192, 256>>>(has_stride ? out : out + 32 * (i % 40), has_stride ? 8 : 1);
  }
  cudaDeviceSynchronize();
}
