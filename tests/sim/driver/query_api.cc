// What the simulated libcuda.so.1 answers about itself. The device has the limits of an H100.
#include <cuda.h>

#include <cstring>
#include <map>
#include <string>

#include "tests/sim/driver/driver_call.h"
#include "tests/sim/driver/memory.h"

namespace {

int DeviceAttribute(CUdevice_attribute attribute) {
  static const auto& values = *new std::map<CUdevice_attribute, int>{
      {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1024},
      {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, 2048},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, 48 << 10},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 227 << 10},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, 228 << 10},
      {CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK, 64 << 10},
      {CU_DEVICE_ATTRIBUTE_WARP_SIZE, 32},
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, sim::kSmCount},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 9},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0},
      {CU_DEVICE_ATTRIBUTE_CLOCK_RATE, 1'980'000},
      {CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, 2'343'750},
      {CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, 5120},
      {CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, 50 << 20},
      {CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH, 1},
      {CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS, 1},
      {CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, 1},
      {CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, 1},
      {CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED, 1},
      {CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_FABRIC_SUPPORTED, 0}};
  const auto value = values.find(attribute);
  if (value == values.end())
    sim::Violation("device attribute " + std::to_string(attribute) + " is not simulated");
  return value->second;
}

}  // namespace

using sim::Traced;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return Traced(ID(cuDeviceGet), [&] {
    *device = ordinal;
    return ordinal < sim::GetOptions().devices ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
  });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice /*device*/) {
  return Traced(ID(cuDeviceGetAttribute), [&] { *value = DeviceAttribute(attribute); });
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  return Traced(ID(cuCtxGetCurrent), [&] { *context = sim::TheContext(); });
}

CUresult cuCtxSetCurrent(CUcontext /*context*/) {
  return Traced(ID(cuCtxSetCurrent), [] {});
}

CUresult cuDevicePrimaryCtxGetState(CUdevice /*device*/, unsigned* flags, int* is_active) {
  return Traced(ID(cuDevicePrimaryCtxGetState), [&] {
    *flags = 0;
    *is_active = 1;
  });
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction /*function*/) {
  return Traced(ID(cuFuncGetAttribute), [&] {
    *value = attribute == CU_FUNC_ATTRIBUTE_NUM_REGS ? static_cast<int>(sim::GetOptions().registers)
             : attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? 1024
                                                                    : 0;
  });
}

CUresult cuFuncSetAttribute(CUfunction /*function*/, CUfunction_attribute /*attribute*/,
                            int /*value*/) {
  return Traced(ID(cuFuncSetAttribute), [] {});
}

CUresult cuFuncSetCacheConfig(CUfunction /*function*/, CUfunc_cache /*preference*/) {
  return Traced(ID(cuFuncSetCacheConfig), [] {});
}

CUresult cuPointerGetAttribute(void* value, CUpointer_attribute attribute, CUdeviceptr address) {
  return Traced(ID(cuPointerGetAttribute), [&] {
    if (attribute != CU_POINTER_ATTRIBUTE_DEVICE_POINTER)
      sim::Violation("pointer attribute " + std::to_string(attribute) + " is not simulated");
    std::memcpy(value, &address, sizeof(address));
    return sim::KindOf(sim::Pointer(address)) != CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE
               ? CUDA_SUCCESS
               : CUDA_ERROR_INVALID_VALUE;
  });
}

// No variable is simulated.
CUresult cuModuleGetGlobal(CUdeviceptr* /*address*/, size_t* /*bytes*/, CUmodule /*module*/,
                           const char* /*name*/) {
  return Traced(ID(cuModuleGetGlobal), [] { return CUDA_ERROR_NOT_FOUND; });
}

CUresult cuGetErrorString(CUresult error, const char** text) {
  *text = error == CUDA_SUCCESS ? "no error" : "an error of the simulated GPU";
  return CUDA_SUCCESS;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
