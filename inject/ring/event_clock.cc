#include "inject/ring/event_clock.h"

#include <algorithm>
#include <cmath>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace brick::ring {
namespace {

constexpr int64_t kShortestWindowNs = 50'000;
constexpr uint64_t kMostWindowGrowth = 16;
constexpr double kMostErrorNs = 100;  // Of an extrapolation that lets the window grow.
constexpr int64_t kCalibrationNs = 10 * kMillisecondNs;
// A clock read that took more ticks than this is too imprecise to extrapolate from.
constexpr uint64_t kSlowReadTicks = 2000;
constexpr int kMostSlowReads = 100;  // In a row.
// The most that an extrapolation can get ahead of a clock that is being slowed. A larger step back
// is the clock being set.
constexpr int64_t kMostLeadNs = 100'000;

}  // namespace

bool CounterHasConstantRate() {
#if defined(__x86_64__)
  constexpr unsigned kPowerLeaf = 0x80000007;
  constexpr unsigned kInvariantBit = 1U << 8;
  unsigned unused = 0;
  unsigned features = 0;
  return __get_cpuid(kPowerLeaf, &unused, &unused, &unused, &features) != 0 &&
         (features & kInvariantBit) != 0;
#else
  return false;
#endif
}

[[gnu::noinline]] int64_t EventClock::Anchor() noexcept {
  if (calibration_ns_ >= 0) Calibrate();
  const uint64_t before_ticks = Ticks();
  const int64_t real_ns = RealtimeNs();
  const uint64_t ticks = Ticks();
  ResizeWindow(ticks - anchor_ticks_, real_ns - anchor_ns_);
  // Time stands still until the clock has caught up, so that nothing ends before it starts.
  const bool is_ahead = last_ns_ > real_ns && last_ns_ - real_ns < kMostLeadNs;
  const bool may_extrapolate = !is_ahead && ticks - before_ticks <= kSlowReadTicks;
  anchor_ns_ = real_ns;
  anchor_ticks_ = may_extrapolate ? ticks : ticks - window_ticks_;
  if (!is_ahead) last_ns_ = real_ns;
  return last_ns_;
}

// Both arguments count from the last real reading.
void EventClock::ResizeWindow(uint64_t ticks, int64_t real_ns) {
  const double extrapolated_ns = static_cast<double>(ticks) *
                                 static_cast<double>(scaled_ns_per_tick_) /
                                 (uint64_t{1} << kScaleBits);
  const bool is_confirmed = std::abs(extrapolated_ns - static_cast<double>(real_ns)) < kMostErrorNs;
  window_ticks_ = std::clamp(is_confirmed ? 2 * window_ticks_ : 0, shortest_window_ticks_,
                             kMostWindowGrowth * shortest_window_ticks_);
}

void EventClock::Calibrate() {
  const uint64_t ticks = Ticks();
  const int64_t now_ns = MonotonicNs();
  if (Ticks() - ticks > kSlowReadTicks) {
    // Each try reads the clock once more, so give up on a clock that is always slow.
    if (++slow_reads_ == kMostSlowReads) calibration_ns_ = -1;
    return;
  }
  slow_reads_ = 0;
  if (calibration_ns_ == 0) {
    calibration_ticks_ = ticks;
    calibration_ns_ = now_ns;
  }
  if (now_ns - calibration_ns_ < kCalibrationNs) return;
  if (ticks > calibration_ticks_ && CounterHasConstantRate()) {
    const double ns_per_tick = static_cast<double>(now_ns - calibration_ns_) /
                               static_cast<double>(ticks - calibration_ticks_);
    scaled_ns_per_tick_ = static_cast<uint64_t>(ns_per_tick * (uint64_t{1} << kScaleBits));
    shortest_window_ticks_ = static_cast<uint64_t>(kShortestWindowNs / ns_per_tick);
  }
  calibration_ns_ = -1;
}

}  // namespace brick::ring
