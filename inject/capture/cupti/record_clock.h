// Puts the times in CUPTI's records on the realtime clock, which brick's own events use.
#pragma once

#include <cupti.h>

#include <cmath>
#include <cstdint>

#include "inject/ring/system.h"

namespace brick::capture {

// CUPTI's clock is the realtime clock, except under WSL or once the program's own profiler has
// replaced it, as torch.profiler does with the CPU's tick counter. brick never replaces it: that
// would corrupt the times of that profiler.
class RecordClock {
 public:
  explicit RecordClock(int64_t offset_ns) : offset_ns_(offset_ns) {}

  void Replace(CUpti_TimestampCallbackFunc ticks) {
    ticks_ = ticks;
    first_ = latest_ = Read();
  }

  // Before each buffer. The rate is measured over all the time since the clock was replaced, and
  // applied backwards from now, so its error counts for little.
  void Calibrate() {
    if (ticks_ == nullptr) return;
    latest_ = Read();
    if (latest_.ticks == first_.ticks) return;
    ns_per_tick_ = static_cast<double>(latest_.monotonic_ns - first_.monotonic_ns) /
                   static_cast<double>(latest_.ticks - first_.ticks);
  }

  // Zero means that CUPTI has no time, and stays zero.
  int64_t RealtimeNs(uint64_t time) const {
    if (ticks_ == nullptr && offset_ns_ == 0) [[likely]]
      return static_cast<int64_t>(time);
    return Convert(time);
  }

 private:
  struct Reading {
    uint64_t ticks = 0;
    int64_t monotonic_ns = 0;
    int64_t realtime_ns = 0;
  };

  [[gnu::noinline]] int64_t Convert(uint64_t time) const {
    if (time == 0) return 0;
    if (ticks_ == nullptr) return static_cast<int64_t>(time + static_cast<uint64_t>(offset_ns_));
    const auto ticks_ago = static_cast<double>(static_cast<int64_t>(latest_.ticks - time));
    return latest_.realtime_ns - std::lround(ticks_ago * ns_per_tick_);
  }

  // The quickest of a few, since the thread may be interrupted in one.
  Reading Read() const {
    Reading best;
    int64_t least_ns = INT64_MAX;
    for (int i = 0; i < 4; ++i) {
      const int64_t before_ns = ring::MonotonicNs();
      const Reading reading{ticks_(), before_ns, ring::RealtimeNs()};
      if (const int64_t took_ns = ring::MonotonicNs() - before_ns; took_ns < least_ns) {
        least_ns = took_ns;
        best = reading;
      }
    }
    return best;
  }

  int64_t offset_ns_;
  CUpti_TimestampCallbackFunc ticks_ = nullptr;
  Reading first_;
  Reading latest_;
  double ns_per_tick_ = 1;
};

}  // namespace brick::capture
