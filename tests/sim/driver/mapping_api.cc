// The virtual memory management of the simulated libcuda.so.1. Each mapping gets fresh pages, so
// two mappings of one handle do not share their bytes.
#include <cuda.h>
#include <sys/mman.h>

#include "tests/sim/driver/driver_call.h"
#include "tests/sim/driver/memory.h"

namespace {

constexpr size_t kGranularity = 2 << 20;

void Record(CUdeviceptr address, size_t bytes, bool is_release) {
  if (sim::GetOptions().silent_mapped_memory != 0) return;
  sim::Trace({.kind = CUPTI_ACTIVITY_KIND_MEMORY2,
              .device = sim::CurrentDevice(),
              .start_ns = sim::NowNs(),
              .bytes = bytes,
              .destination = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE,
              .is_release = is_release,
              .address = address});
}

void* MapPages(void* place, size_t bytes, int protection) {
  const int flags =
      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (place != nullptr ? MAP_FIXED : 0);
  return mmap(place, bytes, protection, flags, -1, 0);
}

CUresult Remap(CUdeviceptr address, size_t bytes, bool is_mapped) {
  if (bytes % kGranularity != 0 ||
      MapPages(sim::Pointer(address), bytes, is_mapped ? PROT_READ | PROT_WRITE : PROT_NONE) ==
          MAP_FAILED)
    return CUDA_ERROR_INVALID_VALUE;
  sim::NoteMapping(sim::Pointer(address), bytes, is_mapped);
  return CUDA_SUCCESS;
}

}  // namespace

using sim::Traced;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
CUresult cuMemGetAllocationGranularity(size_t* granularity, const CUmemAllocationProp* /*memory*/,
                                       CUmemAllocationGranularity_flags /*option*/) {
  return Traced(ID(cuMemGetAllocationGranularity), [&] { *granularity = kGranularity; });
}

CUresult cuMemAddressReserve(CUdeviceptr* address, size_t bytes, size_t /*alignment*/,
                             CUdeviceptr /*wanted*/, unsigned long long /*flags*/) {
  return Traced(ID(cuMemAddressReserve), [&] {
    void* pages = MapPages(nullptr, bytes, PROT_NONE);
    *address = reinterpret_cast<CUdeviceptr>(pages);
    return pages != MAP_FAILED ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
  });
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t bytes) {
  return Traced(ID(cuMemAddressFree), [&] { munmap(sim::Pointer(address), bytes); });
}

CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, size_t bytes,
                     const CUmemAllocationProp* memory, unsigned long long flags) {
  const cuMemCreate_params parameters{handle, bytes, memory, flags};
  const auto create = [&] { *handle = reinterpret_cast<CUmemGenericAllocationHandle>(new char); };
  return Traced(ID(cuMemCreate), create, nullptr, &parameters);
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  const cuMemRelease_params parameters{handle};
  const auto release = [&] { delete static_cast<char*>(sim::Pointer(handle)); };
  return Traced(ID(cuMemRelease), release, nullptr, &parameters);
}

CUresult cuMemMap(CUdeviceptr address, size_t bytes, size_t offset,
                  CUmemGenericAllocationHandle handle, unsigned long long flags) {
  const cuMemMap_params parameters{address, bytes, offset, handle, flags};
  return Traced(
      ID(cuMemMap), [&] { return Remap(address, bytes, true); }, nullptr, &parameters);
}

CUresult cuMemUnmap(CUdeviceptr address, size_t bytes) {
  const cuMemUnmap_params parameters{address, bytes};
  const auto unmap = [&] {
    Record(address, bytes, /*is_release=*/true);
    return Remap(address, bytes, false);
  };
  return Traced(ID(cuMemUnmap), unmap, nullptr, &parameters);
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t bytes, const CUmemAccessDesc* /*access*/,
                        size_t /*count*/) {
  return Traced(ID(cuMemSetAccess), [&] { Record(address, bytes, /*is_release=*/false); });
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
