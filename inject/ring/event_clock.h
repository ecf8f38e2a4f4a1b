// The realtime clock for one thread, at a third of clock_gettime's cost when read often.
#pragma once

#include <cstdint>

#include "inject/ring/system.h"

#if defined(__x86_64__)
#include <x86intrin.h>
#endif

namespace brick::ring {

// Whether the CPU's time-stamp counter can measure time. If not, EventClock never extrapolates.
bool CounterHasConstantRate();

// A reading soon after the last real one is extrapolated from the CPU's time-stamp counter. The
// window for that starts at 50 microseconds. It grows to at most 0.8 ms while each real reading
// confirms the extrapolation, and starts again when the clock is slewed or the counter jumps.
class EventClock {
 public:
  [[gnu::always_inline]] int64_t NowNs() {
    const uint64_t ticks = Ticks() - anchor_ticks_;
    if (ticks >= window_ticks_) [[unlikely]]
      return Anchor();
    return last_ns_ = anchor_ns_ + static_cast<int64_t>(ticks * scaled_ns_per_tick_ >> kScaleBits);
  }

 private:
  static constexpr int kScaleBits = 32;

  static uint64_t Ticks() {
#if defined(__x86_64__)
    return __rdtsc();
#else
    return 0;
#endif
  }

  int64_t Anchor() noexcept;
  void Calibrate();
  void ResizeWindow(uint64_t ticks, int64_t real_ns);

  uint64_t window_ticks_ = 0;  // Zero until the counter's rate is known.
  uint64_t scaled_ns_per_tick_ = 0;
  uint64_t anchor_ticks_ = 0;
  int64_t anchor_ns_ = 0;
  int64_t last_ns_ = 0;
  uint64_t shortest_window_ticks_ = 0;
  uint64_t calibration_ticks_ = 0;
  int64_t calibration_ns_ = 0;  // Negative once calibration is over.
  int slow_reads_ = 0;
};

}  // namespace brick::ring
