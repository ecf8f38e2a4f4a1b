// Managed memory that the host fills, a kernel faults over, and a prefetch brings back.
#include "probes/probe.h"

extern "C" __global__ void increment(int* values) {
  ++values[blockIdx.x * blockDim.x + threadIdx.x];
}

int main() {
  constexpr size_t kCount = 4 << 20, kBytes = kCount * sizeof(int);
  int* values = nullptr;
  CHECK(cudaMallocManaged(&values, kBytes));
  std::memset(values, 0, kBytes);
  const cudaStream_t stream = Stream();
  {
    const Range range("work");
    increment<<<kCount / 256, 256, 0, stream>>>(values);
  }
#if CUDART_VERSION >= 13000
  CHECK(cudaMemPrefetchAsync(values, kBytes, {cudaMemLocationTypeHost, 0}, 0, stream));
#else
  CHECK(cudaMemPrefetchAsync(values, kBytes, cudaCpuDeviceId, stream));
#endif
  Wait();
  Launched("work", 1);
  std::printf("migrated: %zu\n", kBytes);
}
