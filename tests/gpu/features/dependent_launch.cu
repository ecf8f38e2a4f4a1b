// A chain of kernels that may each start before the last has ended. Before sm_90 none does.
#include "probes/probe.h"

extern "C" __global__ void dependent(long long cycles) {
#if __CUDA_ARCH__ >= 900
  cudaTriggerProgrammaticLaunchCompletion();
  cudaGridDependencySynchronize();
#endif
  for (const long long start = clock64(); clock64() - start < cycles;) continue;
}

int main() {
  constexpr int kKernels = 50;
  cudaLaunchAttribute overlap{cudaLaunchAttributeProgrammaticStreamSerialization};
  overlap.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{1, 32, 0, Stream(), &overlap, 1};
  {
    const Range range("chain");
    for (int i = 0; i < kKernels; ++i) CHECK(cudaLaunchKernelEx(&config, dependent, 200'000LL));
  }
  Wait();
  Launched("chain", kKernels);
}
