// What the files of the simulated driver API share.
#pragma once

#include <cuda.h>

#include <array>
#include <type_traits>

#include "tests/sim/driver/device.h"
#include "tests/sim/driver/graphs.h"
#include "tests/sim/driver/options.h"

// cuda.h renames most calls to their latest version, and the ids have the same suffixes.
#define PASTE(prefix, call) prefix##call
#define ID(call) PASTE(CUPTI_DRIVER_TRACE_CBID_, call)

namespace sim {

template <typename Body>
CUresult Traced(uint32_t id, Body body, const char* symbol = nullptr,
                const void* parameters = nullptr) {
  if (const CUresult result = Initialize(); result != CUDA_SUCCESS) return result;
  if (InCallback::OnThisThread() && id != ID(cuCtxSynchronize) && id != ID(cuStreamSynchronize) &&
      id != ID(cuEventSynchronize) && GetOptions().calls_in_callbacks == 0)
    Violation("a CUDA call inside a callback may hang");
  ApiCall call(CUPTI_CB_DOMAIN_DRIVER_API, id, symbol, parameters);
  if constexpr (std::is_void_v<decltype(body())>) {
    body();
    return CUDA_SUCCESS;
  } else {
    return call.Return(body());
  }
}

inline void* Pointer(CUdeviceptr address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

// Raises no callback.
CUresult Launch(CUfunction function, const CUlaunchConfig& config);

CUgraphNode_st KernelWork(CUfunction function, std::array<uint32_t, 3> grid,
                          std::array<uint32_t, 3> block, uint32_t shared_bytes);

}  // namespace sim
