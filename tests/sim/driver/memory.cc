#include "tests/sim/driver/memory.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <mutex>

#include "tests/sim/driver/device.h"
#include "tests/sim/driver/managed_memory.h"

namespace sim {
namespace {

// A pool reserves this much at a time, and gives nothing back.
constexpr uint64_t kPoolStepBytes = 32 << 20;
constexpr size_t kAlignment = 512;

struct Allocation {
  size_t bytes;
  CUpti_ActivityMemoryKind kind;
  uint32_t device;
  bool from_pool;
  void* block;  // From calloc. Null for memory that the program has mapped.
};

struct Pool {
  uint64_t reserved_bytes = 0;
  uint64_t used_bytes = 0;
};

struct State {
  std::mutex mutex;
  std::map<const char*, Allocation> allocations;
  std::map<uint32_t, Pool> pools;  // By device.
};

State& GetState() {
  static auto& state = *new State;
  return state;
}

void Account(const void* pointer, const Allocation& allocation, bool is_release) {
  Operation operation{.kind = CUPTI_ACTIVITY_KIND_MEMORY2,
                      .device = allocation.device,
                      .start_ns = NowNs(),
                      .bytes = allocation.bytes,
                      .destination = static_cast<uint8_t>(allocation.kind),
                      .is_release = is_release,
                      .address = reinterpret_cast<uintptr_t>(pointer)};
  if (allocation.from_pool) {
    const auto [entry, added] = GetState().pools.try_emplace(allocation.device);
    if (added)
      Trace({.kind = CUPTI_ACTIVITY_KIND_MEMORY_POOL,
             .device = allocation.device,
             .start_ns = NowNs()});
    Pool& pool = entry->second;
    pool.used_bytes += is_release ? -allocation.bytes : allocation.bytes;
    while (pool.reserved_bytes < pool.used_bytes) pool.reserved_bytes += kPoolStepBytes;
    operation.pool_reserved_bytes = pool.reserved_bytes;
    operation.pool_used_bytes = pool.used_bytes;
  }
  Trace(operation);
}

}  // namespace

void* Allocate(size_t bytes, CUpti_ActivityMemoryKind kind, bool from_pool) {
  void* block = bytes <= kMemoryBytes ? std::calloc(bytes + kAlignment, 1) : nullptr;
  if (block == nullptr) return nullptr;
  char* pointer = static_cast<char*>(block) + -reinterpret_cast<uintptr_t>(block) % kAlignment;
  const std::lock_guard lock(GetState().mutex);
  Account(pointer,
          GetState().allocations[pointer] = {bytes, kind, CurrentDevice(), from_pool, block},
          false);
  return pointer;
}

void NoteMapping(void* pointer, size_t bytes, bool is_mapped) {
  const std::lock_guard lock(GetState().mutex);
  auto& allocations = GetState().allocations;
  const char* start = static_cast<char*>(pointer);
  allocations.erase(allocations.lower_bound(start), allocations.lower_bound(start + bytes));
  if (is_mapped)
    allocations[start] = {bytes, CUPTI_ACTIVITY_MEMORY_KIND_DEVICE, CurrentDevice(), false,
                          nullptr};
}

bool Free(void* pointer) {
  const std::lock_guard lock(GetState().mutex);
  const auto allocation = GetState().allocations.extract(static_cast<char*>(pointer));
  if (!allocation) return pointer == nullptr;
  Account(pointer, allocation.mapped(), true);
  ForgetManaged(pointer);
  std::free(allocation.mapped().block);
  return true;
}

CUpti_ActivityMemoryKind KindOf(const void* pointer) {
  State& state = GetState();
  const std::lock_guard lock(state.mutex);
  auto after = state.allocations.upper_bound(static_cast<const char*>(pointer));
  if (after == state.allocations.begin()) return CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE;
  const auto& [start, allocation] = *--after;
  return pointer < start + allocation.bytes ? allocation.kind : CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE;
}

}  // namespace sim
