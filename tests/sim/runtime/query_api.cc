// What the simulated runtime answers about the device, its functions and its memory.
#include <dlfcn.h>

#include <atomic>
#include <string>

#include "tests/sim/driver/memory.h"
#include "tests/sim/runtime/runtime_call.h"

using sim::runtime::Traced;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
cudaError_t cudaGetDevice(int* device) {
  return Traced(ID(cudaGetDevice_v3020), [&] { *device = static_cast<int>(sim::CurrentDevice()); });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return Traced(ID(cudaDeviceGetAttribute_v5000), [&] {
    return cuDeviceGetAttribute(value, static_cast<CUdevice_attribute>(attribute), device);
  });
}

cudaError_t cudaDriverGetVersion(int* version) {
  *version = CUDA_VERSION;
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t* free_bytes, size_t* total_bytes) {
  return Traced(ID(cudaMemGetInfo_v3020), [&] { *free_bytes = *total_bytes = sim::kMemoryBytes; });
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  return Traced(ID(cudaDeviceGetStreamPriorityRange_v5050), [&] {
    *least = 0;
    *greatest = -5;
  });
}

cudaError_t cudaDeviceEnablePeerAccess(int /*peer*/, unsigned /*flags*/) {
  static std::atomic<bool> is_enabled = false;
  return Traced(ID(cudaDeviceEnablePeerAccess_v4000), [] {
    return is_enabled.exchange(true) ? CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED : CUDA_SUCCESS;
  });
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  return Traced(ID(cudaPointerGetAttributes_v4000), [&] {
    const CUpti_ActivityMemoryKind kind = sim::KindOf(pointer);
    attributes->type = kind == CUPTI_ACTIVITY_MEMORY_KIND_DEVICE    ? cudaMemoryTypeDevice
                       : kind == CUPTI_ACTIVITY_MEMORY_KIND_PINNED  ? cudaMemoryTypeHost
                       : kind == CUPTI_ACTIVITY_MEMORY_KIND_MANAGED ? cudaMemoryTypeManaged
                                                                    : cudaMemoryTypeUnregistered;
    attributes->device = static_cast<int>(sim::CurrentDevice());
    attributes->devicePointer = attributes->hostPointer = const_cast<void*>(pointer);
  });
}

cudaError_t cudaFuncSetAttribute(const void* /*stub*/, cudaFuncAttribute /*attribute*/,
                                 int /*value*/) {
  return Traced(ID(cudaFuncSetAttribute_v9000), [] {});
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* /*stub*/) {
  return Traced(ID(cudaFuncGetAttributes_v3020), [&] {
    attributes->sharedSizeBytes = attributes->constSizeBytes = attributes->localSizeBytes = 0;
    attributes->maxThreadsPerBlock = 1024;
    attributes->numRegs = sim::Operation{}.registers;
    attributes->ptxVersion = attributes->binaryVersion = 90;
  });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks,
                                                                   const void* /*stub*/,
                                                                   int threads, size_t shared_bytes,
                                                                   unsigned /*flags*/) {
  return Traced(ID(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags_v7000), [&] {
    *blocks = std::min({32, 2048 / threads, static_cast<int>((228 << 10) / (shared_bytes + 1024))});
  });
}

// The newest version of the function, whichever was asked for.
cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function,
                                             unsigned /*version*/, unsigned long long /*flags*/,
                                             cudaDriverEntryPointQueryResult* status) {
  return Traced(ID(cudaGetDriverEntryPointByVersion_v12050), [&] {
    void* driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    *function = dlsym(driver, (std::string(name) + "_v2").c_str());
    if (*function == nullptr) *function = dlsym(driver, name);
    if (status != nullptr) {
      *status =
          *function != nullptr ? cudaDriverEntryPointSuccess : cudaDriverEntryPointSymbolNotFound;
    }
  });
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
