// Steps that use what frameworks use beside plain launches.
#include <cuda_runtime_api.h>
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>

#include <thread>

#include "steps.h"
#include "tests/sim/driver/device.h"

namespace host {
namespace {

// on_thread:NAME:KERNEL[:RANGE] waits for a thread of that name, which launches the kernel.
void LaunchOnNamedThread(const Arguments& arguments) {
  std::jthread([&] {
    pthread_setname_np(pthread_self(), arguments[0].c_str());
    const bool has_range = arguments.words.size() > 2;
    if (has_range) nvtxRangePushA(arguments[2].c_str());
    Launch(arguments[1]);
    if (has_range) nvtxRangePop();
  });
}

// A kernel in clusters of 2 x 1 x 1 blocks, with 48 bytes of local memory.
void LaunchClustered(const Arguments& /*arguments*/) {
  const sim::ApiCall call(CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel, "");
  sim::Submit({.name = "clustered", .grid = {4, 1, 1}, .local_bytes = 48, .cluster = {2, 1, 1}},
              nullptr, 1000);
}

void ProbeForGlobal(const Arguments& /*arguments*/) {
  CUdeviceptr address = 0;
  size_t bytes = 0;
  cuModuleGetGlobal(&address, &bytes, nullptr, "constant");
}

}  // namespace

Steps FeatureSteps() {
  return {
      {"on_thread", LaunchOnNamedThread},
      {"clustered", LaunchClustered},
      {"host_function",
       [](const Arguments&) {
         cudaLaunchHostFunc(
             nullptr, [](void*) {}, nullptr);
       }},
      {"enable_peer", [](const Arguments&) { cudaDeviceEnablePeerAccess(1, 0); }},
      {"probe_global", ProbeForGlobal},
  };
}

}  // namespace host
