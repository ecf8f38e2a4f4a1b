// launch_loop LAUNCHES [ranges]: launches 32 kernels in turn on the simulated GPU, or only pushes
// and pops. Prints the CPU nanoseconds for each, on this thread and in the whole process.
#include <cuda_runtime_api.h>
#include <nvtx3/nvToolsExt.h>

#include <array>
#include <cstdio>
#include <ctime>
#include <string>

#include "tests/sim/driver/device.h"

namespace {

constexpr size_t kParameters = 6;

double CpuNs(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) * 1e9 + static_cast<double>(time.tv_nsec);
}

// A runtime launch with its driver launch inside: four callbacks and one record.
void Launch(CUfunction function, unsigned blocks) {
  const sim::ApiCall call(CUPTI_CB_DOMAIN_RUNTIME_API,
                          CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000, "");
  static std::array<uint64_t, kParameters> values{};
  static std::array<void*, kParameters> arguments = [] {
    std::array<void*, kParameters> pointers{};
    for (size_t i = 0; i < kParameters; ++i) pointers[i] = &values[i];
    return pointers;
  }();
  cuLaunchKernel(function, blocks, 1, 1, 256, 1, 1, 0, nullptr, arguments.data(), nullptr);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  const size_t count = std::stoul(argv[1]);
  const bool ranges = argc > 2;
  std::array<CUfunction, 32> functions{};
  for (size_t i = 0; i < functions.size(); ++i) {
    // As long as a typical name of PyTorch's.
    const std::string name = "kernel_" + std::to_string(i) + std::string(200, 'x');
    cuModuleGetFunction(&functions[i], nullptr, name.c_str());
    for (size_t at = 0; at < 8 * kParameters; at += 8) functions[i]->parameters.push_back({at, 8});
  }

  const double thread_ns = CpuNs(CLOCK_THREAD_CPUTIME_ID);
  const double process_ns = CpuNs(CLOCK_PROCESS_CPUTIME_ID);
  for (size_t i = 0; i < count; ++i) {
    if (ranges) {
      nvtxRangePushA("QkvProjection");
      nvtxRangePop();
    } else {
      const size_t which = i % functions.size();
      Launch(functions[which], static_cast<unsigned>(4 + 8 * which));
    }
  }
  cudaDeviceSynchronize();
  const auto each = static_cast<double>(count);
  std::printf("%.1f %.1f\n", (CpuNs(CLOCK_THREAD_CPUTIME_ID) - thread_ns) / each,
              (CpuNs(CLOCK_PROCESS_CPUTIME_ID) - process_ns) / each);
  return 0;
}
