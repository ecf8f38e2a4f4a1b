// Copies CUPTI's activity records into the ring.
#pragma once

#include <cupti.h>

#include <atomic>
#include <mutex>
#include <span>

#include "inject/capture/cupti/buffer_pool.h"
#include "inject/capture/cupti/kernel_shapes.h"
#include "inject/capture/cupti/record_clock.h"
#include "inject/capture/session/session.h"

namespace brick::capture {

class ActivityRecorder {
 public:
  // `clock_offset_ns` is added to CUPTI's times to put them on the realtime clock.
  ActivityRecorder(Session& session, uint32_t cupti_version, int64_t clock_offset_ns);

  // Takes the records of one buffer. It makes no CUPTI call, since it holds a lock.
  void Record(std::span<const CUpti_Activity* const> records, const BufferPool& pool);

  void UseClock(CUpti_TimestampCallbackFunc clock);

  bool saw_managed_memory() const { return saw_managed_memory_; }
  bool lacks_devices() const { return saw_work_ && !saw_device_; }

 private:
  template <typename Activity>
  ring::Work WorkFrom(const Activity& activity) const;
  template <typename Activity>
  ring::Work CopyFrom(const Activity& activity) const;
  void RecordKernel(const CUpti_Activity& activity);
  void RecordOther(const CUpti_Activity& activity);
  void RecordCopy(const CUpti_Activity& activity);
  void RecordMemset(const CUpti_Activity& activity);
  void RecordGraph(const CUpti_Activity& activity);
  void RecordSync(const CUpti_Activity& activity);
  void RecordEvent(const CUpti_Activity& activity);
  void RecordMemory(const CUpti_Activity& activity);
  void RecordPool(const CUpti_Activity& activity);
  void RecordDevice(const CUpti_Activity& activity);
  void RecordOverhead(const CUpti_Activity& activity);
  template <typename Activity>
  void RecordHostFunction(const Activity& activity);
  void RecordUnifiedMemory(const CUpti_Activity& activity);
  void Write(const ring::Work& work);
  void Write(const ring::Memory& memory);
  int64_t TimeNs(uint64_t time) const { return clock_.RealtimeNs(time); }

  Session& session_;
  const uint32_t cupti_version_;
  std::atomic<bool> saw_managed_memory_ = false;
  std::atomic<bool> saw_work_ = false;
  std::atomic<bool> saw_device_ = false;

  std::mutex mutex_;
  RecordClock clock_;
  ring::Writer writer_;
  KernelShapes shapes_{writer_};
};

}  // namespace brick::capture
