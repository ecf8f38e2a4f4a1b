#include "collector/analysis/memory_table.h"

namespace brick {

void ProcessMemory::Allocate(const MemoryEvent& event, MemoryOwners owners) {
  // If the address is taken, its release was not recorded.
  Release(event);
  live_[event.address] = {event.device, event.bytes, owners};
  owners.place->Add(event.bytes);
  owners.brick->Add(event.bytes);
}

void ProcessMemory::Release(const MemoryEvent& event) {
  const auto allocation = live_.extract(event.address);
  if (!allocation) return;
  const auto& [device, bytes, owners] = allocation.mapped();
  owners.place->Release(bytes);
  owners.brick->Release(bytes);
}

void ProcessMemory::NotePool(const MemoryEvent& event) {
  Pool& pool = pools_[{event.device, event.pool}];
  pool.peak_reserved_bytes = std::max(pool.peak_reserved_bytes, event.pool_reserved_bytes);
  pool.peak_used_bytes = std::max(pool.peak_used_bytes, event.pool_used_bytes);
}

void ProcessMemory::Reset() {
  const auto elsewhere = [&](const auto& entry) {
    return entry.second.device != live_.begin()->second.device;
  };
  if (std::any_of(live_.begin(), live_.end(), elsewhere)) return;
  for (const auto& [address, allocation] : std::exchange(live_, {})) {
    allocation.owners.place->Release(allocation.bytes);
    allocation.owners.brick->Release(allocation.bytes);
  }
}

void ProcessMemory::Exit() {
  for (const auto& [address, allocation] : std::exchange(live_, {})) {
    allocation.owners.place->Leak(allocation.bytes);
    allocation.owners.brick->Leak(allocation.bytes);
  }
}

void ProcessMemory::WritePools(int64_t pid, v1::Report& report) const {
  for (const auto& [key, pool] : pools_) {
    v1::Report::Pool& row = *report.add_pools();
    row.set_pid(pid);
    row.set_device(static_cast<uint32_t>(key.first));
    row.set_peak_reserved_bytes(pool.peak_reserved_bytes);
    row.set_peak_used_bytes(pool.peak_used_bytes);
  }
}

}  // namespace brick
