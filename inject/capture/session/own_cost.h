// Measures the time that brick takes in the host, for the report.
#pragma once

#include <cstdint>

#include "inject/capture/session/thread_state.h"

namespace brick::capture {

// Around a callback or an NVTX call. Timing each would double its cost, so one stands for many.
class CallTimer {
 public:
  // Counts a call, and returns whether it is one to time.
  [[gnu::always_inline]] static bool IsDue(ThreadState& state) { return --state.until_timed == 0; }

  [[gnu::always_inline]] explicit CallTimer(bool is_due) {
    if (is_due) [[unlikely]]
      start_ns_ = Start();
  }
  [[gnu::always_inline]] ~CallTimer() {
    if (start_ns_ != 0) [[unlikely]]
      Stop(start_ns_);
  }
  CallTimer(const CallTimer&) = delete;
  CallTimer& operator=(const CallTimer&) = delete;

 private:
  static int64_t Start() noexcept;
  static void Stop(int64_t start_ns) noexcept;

  int64_t start_ns_ = 0;
};

// Around work that is too rare and too long to be sampled. It takes the thread's CPU time.
class WorkTimer {
 public:
  enum Place : uint8_t { kInACall, kOnCuptisThread };

  explicit WorkTimer(Place place);
  ~WorkTimer();
  WorkTimer(const WorkTimer&) = delete;
  WorkTimer& operator=(const WorkTimer&) = delete;

 private:
  Place place_;
  int64_t start_ns_ = 0;  // It stays 0 inside another, and on a thread of brick's own.
};

}  // namespace brick::capture
