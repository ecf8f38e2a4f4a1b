// What does the driver do when InitializeInjection returns 0?
#include "probe.h"

int main() {
  Survive("returning 0 from InitializeInjection", [] {
    probe::GetSettings().injection_result = 0;
    int devices = 0;
    if (const cudaError_t error = cudaGetDeviceCount(&devices); error != cudaSuccess)
      return Fact("after InitializeInjection returns 0, CUDA fails with error %d", error);
    if (!probe::WasInjected()) std::exit(1);
    Tick("work");
    Wait();
    Fact("after InitializeInjection returns 0, the program runs, and %d of 1 kernels are recorded",
         Count(TakeEvents(), Kind::kKernel));
  });
}
