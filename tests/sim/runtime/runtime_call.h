// What the files of the simulated runtime share.
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

#include "tests/sim/driver/driver_call.h"

#undef ID
#define ID(call) CUPTI_RUNTIME_TRACE_CBID_##call

namespace sim::runtime {

inline thread_local cudaError_t last_error = cudaSuccess;

// The driver's errors that the simulation has share their numbers with the runtime's.
template <typename Body>
cudaError_t Traced(uint32_t id, Body body, const char* symbol = nullptr,
                   const void* parameters = nullptr) {
  CUresult result = Initialize();
  if (result == CUDA_SUCCESS) {
    ApiCall call(CUPTI_CB_DOMAIN_RUNTIME_API, id, symbol, parameters);
    if constexpr (std::is_void_v<decltype(body())>) {
      body();
    } else {
      result = call.Return(body());
    }
  }
  const auto error = static_cast<cudaError_t>(result);
  if (error != cudaSuccess && error != cudaErrorNotReady) last_error = error;
  return error;
}

inline CUdeviceptr Address(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

}  // namespace sim::runtime
