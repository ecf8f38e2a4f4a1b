#include "collector/report/memory_observer.h"

namespace brick {

MemoryObserver::MemoryObserver(Walk& walk, DeviceTable& devices)
    : walk_(walk), devices_(devices), processes_(walk.process_count()) {
  for (size_t i = 0; i < processes_.size(); ++i) {
    by_exit_.emplace(walk.stream(i).progress.realtime_ns(), &processes_[i]);
  }
}

void MemoryObserver::OnCall(size_t process, const SeenCall& seen) {
  if (seen.kind == CallKind::kReset && seen.call.nested == 0 && seen.call.result == 0) {
    processes_[process].Reset();
  }
}

void MemoryObserver::OnMemory(size_t process, const MemoryEvent& event, uint32_t brick) {
  for (; !by_exit_.empty() && by_exit_.begin()->first < event.start_ns;
       by_exit_.erase(by_exit_.begin())) {
    by_exit_.begin()->second->Exit();
  }
  if (event.operation == MemoryEvent::kGpuPageFaults)
    gpu_faults_ = WrappingAdd(gpu_faults_, event.bytes);
  if (event.operation == MemoryEvent::kCpuPageFaults)
    cpu_faults_ = WrappingAdd(cpu_faults_, event.bytes);
  ProcessMemory& memory = processes_[process];
  if (event.pool != 0) memory.NotePool(event);
  if (event.operation == MemoryEvent::kRelease) memory.Release(event);
  if (event.operation != MemoryEvent::kAllocation) return;
  const auto& has_device = walk_.selection().has_device;
  const bool on_host = IsOnHost(event);
  if (!on_host && has_device && !has_device(process, static_cast<uint32_t>(event.device))) return;
  MemoryUse& place =
      on_host ? pinned_
              : devices_.Get(walk_.stream(process), static_cast<uint32_t>(event.device)).memory;
  memory.Allocate(event, {.place = &place, .brick = &walk_.bricks().MemoryOf(brick)});
}

void MemoryObserver::Write(v1::Report& report) {
  for (size_t i = 0; i < processes_.size(); ++i) {
    processes_[i].Exit();
    processes_[i].WritePools(walk_.stream(i).process.pid(), report);
    // A flight recorder may have deleted the peak, which the relay remembers.
    if (!walk_.index().is_trimmed) continue;
    const auto& has_device = walk_.selection().has_device;
    for (const v1::DeviceMemory& memory : walk_.stream(i).progress.memory()) {
      if (!has_device || has_device(i, memory.device()))
        devices_.Get(walk_.stream(i), memory.device()).memory.RaisePeak(memory.peak_bytes());
    }
  }
  // With none, they may not have been traced.
  if (gpu_faults_ != 0 || cpu_faults_ != 0) {
    report.mutable_totals()->set_gpu_page_fault_count(gpu_faults_);
    report.mutable_totals()->set_cpu_page_fault_count(cpu_faults_);
  }
  if (!pinned_.empty()) pinned_.Write(*report.mutable_pinned_memory());
}

}  // namespace brick
