#include "tests/sim/driver/managed_memory.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>

#include "tests/sim/driver/driver_call.h"
#include "tests/sim/driver/memory.h"

namespace sim {
namespace {

// The driver moves at most this much at a time.
constexpr size_t kBlockBytes = 2 << 20;

struct Managed {
  size_t bytes;
  bool is_on_device;
};

std::atomic<bool> has_managed = false;
std::mutex managed_mutex;
// NOLINTNEXTLINE(bugprone-throwing-static-initialization): it must outlive exit handlers.
auto& managed = *new std::map<CUdeviceptr, Managed>;

void Migrate(CUdeviceptr start, Managed& memory, bool to_device,
             CUpti_ActivityUnifiedMemoryMigrationCause cause, CUstream stream) {
  if (memory.is_on_device == to_device) return;
  memory.is_on_device = to_device;
  for (size_t done = 0; done < memory.bytes; done += kBlockBytes) {
    Operation record{.kind = CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER,
                     .device = CurrentDevice(),
                     .start_ns = NowNs(),
                     .end_ns = NowNs(),
                     .detail = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_GPU_PAGE_FAULT,
                     .bytes = 1,
                     .address = start + done};
    if (cause == CUPTI_ACTIVITY_UNIFIED_MEMORY_MIGRATION_CAUSE_COHERENCE) Trace(record);
    record.detail = to_device ? CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD
                              : CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH;
    record.cause = cause;
    record.bytes = std::min(kBlockBytes, memory.bytes - done);
    Submit(record, stream, static_cast<int64_t>(1500 + record.bytes / 12));
  }
}

}  // namespace

void MigrateOnDemand(CUstream stream) {
  if (!has_managed.load(std::memory_order_relaxed)) return;
  const std::lock_guard lock(managed_mutex);
  for (auto& [start, memory] : managed)
    Migrate(start, memory, true, CUPTI_ACTIVITY_UNIFIED_MEMORY_MIGRATION_CAUSE_COHERENCE, stream);
}

void ForgetManaged(const void* pointer) {
  if (!has_managed) return;
  const std::lock_guard lock(managed_mutex);
  managed.erase(reinterpret_cast<CUdeviceptr>(pointer));
}

}  // namespace sim

using sim::Traced;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
CUresult cuMemAllocManaged(CUdeviceptr* address, size_t bytes, unsigned /*flags*/) {
  return Traced(ID(cuMemAllocManaged), [&] {
    *address =
        reinterpret_cast<CUdeviceptr>(sim::Allocate(bytes, CUPTI_ACTIVITY_MEMORY_KIND_MANAGED));
    if (*address == 0) return CUDA_ERROR_OUT_OF_MEMORY;
    const std::lock_guard lock(sim::managed_mutex);
    sim::managed[*address] = {bytes, false};
    sim::has_managed = true;
    return CUDA_SUCCESS;
  });
}

CUresult cuMemPrefetchAsync(CUdeviceptr address, size_t /*bytes*/, CUmemLocation to,
                            unsigned /*flags*/, CUstream stream) {
  return Traced(ID(cuMemPrefetchAsync), [&] {
    const std::lock_guard lock(sim::managed_mutex);
    const auto memory = sim::managed.find(address);
    if (memory == sim::managed.end()) return CUDA_ERROR_INVALID_VALUE;
    sim::Migrate(address, memory->second, to.type == CU_MEM_LOCATION_TYPE_DEVICE,
                 CUPTI_ACTIVITY_UNIFIED_MEMORY_MIGRATION_CAUSE_USER, stream);
    return CUDA_SUCCESS;
  });
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
