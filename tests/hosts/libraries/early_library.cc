// A library that uses NVTX and CUDA in its constructor, before a preloaded library's has run.
#include <cuda.h>
#include <nvtx3/nvToolsExt.h>

namespace {

__attribute__((constructor)) void LaunchEarly() {
  nvtxRangePushA("early");
  CUfunction function = nullptr;
  cuModuleGetFunction(&function, nullptr, "before_main");
  cuLaunchKernel(function, 1, 1, 1, 32, 1, 1, 0, nullptr, nullptr, nullptr);
  nvtxRangePop();
}

}  // namespace
