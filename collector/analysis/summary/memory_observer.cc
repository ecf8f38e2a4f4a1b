#include "collector/analysis/summary/memory_observer.h"

#include <absl/strings/match.h>

namespace brick {

[[gnu::noinline]] void MemoryObserver::AddReset(const HostRow& call) {
  if (!call.is_nested && !call.has_failed) processes_[call.process()].Reset();
}

// A process's memory is live until the time of its last batch.
void MemoryObserver::EndProcessesBefore(int64_t time_ns) {
  std::erase_if(holders_, [&](size_t process) {
    const v1::Progress& progress = scan_.walk.stream(process).progress;
    const bool may_go_on =
        scan_.walk.index().is_growing && progress.state() == v1::Progress::STATE_RUNNING;
    const bool has_ended = progress.realtime_ns() < time_ns && !may_go_on;
    if (has_ended) processes_[process].Exit();
    return has_ended;
  });
}

void MemoryObserver::Add(size_t process, const MemoryEvent& event, uint32_t brick) {
  holders_.erase(process);
  EndProcessesBefore(event.start_ns);
  holders_.insert(process);
  Summary::Counts& counts = scan_.stretches.ending.counts;
  if (event.operation == MemoryEvent::kGpuPageFaults) Merge(counts.gpu_page_faults, event.bytes);
  if (event.operation == MemoryEvent::kCpuPageFaults) Merge(counts.cpu_page_faults, event.bytes);
  ProcessMemory& memory = processes_[process];
  if (event.pool != 0) memory.NotePool(event);
  // The allocator's total includes the tensors from before the recording, such as the weights.
  const auto raise_peak = [&](int64_t bytes) {
    if (MemoryUse* place = event.is_of_a_tensor() ? PlaceOf(process, event) : nullptr)
      place->RaisePeak(bytes);
  };
  if (event.operation == MemoryEvent::kRelease) {
    raise_peak(WrappingAdd(event.pool_used_bytes, event.bytes));
    memory.Release(event);
  }
  MemoryUse* place =
      event.operation == MemoryEvent::kAllocation ? PlaceOf(process, event) : nullptr;
  if (place == nullptr) return;
  if (event.is_of_a_tensor()) brick = OutermostOperator(brick);
  memory.Allocate(event, {.place = place, .brick = &bricks_[brick]});
  raise_peak(event.pool_used_bytes);
}

MemoryUse* MemoryObserver::PlaceOf(size_t process, const MemoryEvent& event) {
  return IsOnHost(event) ? &pinned_ : DeviceOf(process, static_cast<uint32_t>(event.device));
}

// Null for a device that is not selected.
MemoryUse* MemoryObserver::DeviceOf(size_t process, uint32_t number) {
  const auto& has_device = scan_.walk.selection().has_device;
  if (has_device && !has_device(process, number)) return nullptr;
  const DeviceTable::Device& device = scan_.devices.Get(scan_.walk.stream(process), number);
  return &devices_.try_emplace(&device, DeviceUse{process, number}).first->second.use;
}

// Nearly every tensor is allocated by `aten::empty`, inside the operator that the program called.
uint32_t MemoryObserver::OutermostOperator(uint32_t brick) {
  const auto [entry, added] = operators_.try_emplace(brick, brick);
  const BrickTree& tree = scan_.walk.bricks();
  for (uint32_t& own = entry->second; added && own != BrickTree::kRoot &&
                                      tree.parent(own) != BrickTree::kRoot &&
                                      absl::StartsWith(tree.name(tree.parent(own)), "aten::");)
    own = tree.parent(own);
  return entry->second;
}

void MemoryObserver::Finish() {
  const RunIndex& index = scan_.walk.index();
  Stretches& stretches = scan_.stretches;
  for (size_t i = 0; i < processes_.size(); ++i) {
    processes_[i].Exit();
    stretches.Ending(i).own->pools = processes_[i].pools();
    // A flight recorder may have deleted the peak, which the relay remembers.
    if (!index.is_trimmed) continue;
    for (const v1::DeviceMemory& memory : index.streams[i].progress.memory()) {
      if (MemoryUse* use = DeviceOf(i, memory.device())) use->RaisePeak(memory.peak_bytes());
    }
  }
  // An epoch or a flight recorder may not hold the events of the peak.
  const bool has_peak = !index.is_epoch && !index.is_trimmed;
  for (auto& [device, own] : devices_) {
    if (has_peak) own.use.ShareOutPeak();
    stretches.Ending(own.process).own->memory[own.number] = own.use.figures();
  }
  if (has_peak) pinned_.ShareOutPeak();
  stretches.ending.pinned_memory = pinned_.figures();
  for (const auto& [brick, use] : bricks_) stretches.ending.brick_memory[brick] = use.figures();
}

}  // namespace brick
