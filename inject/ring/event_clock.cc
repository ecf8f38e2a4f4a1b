#include "inject/ring/event_clock.h"

#include <algorithm>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace brick::ring {
namespace {

constexpr int64_t kWindowNs = 50'000;
constexpr int64_t kCalibrationNs = 10 * kMillisecondNs;
// A clock read that took more ticks than this was interrupted, and nothing is derived from it.
constexpr uint64_t kSlowReadTicks = 2000;
// A smaller step back is our own rounding. A larger one is the clock being set.
constexpr int64_t kRoundingNs = 1000;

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

}  // namespace

[[gnu::noinline]] int64_t EventClock::Anchor() {
  if (window_ticks_ == 0 && calibration_ns_ >= 0) Calibrate();
  const uint64_t before_ticks = Ticks();
  anchor_ns_ = RealtimeNs();
  anchor_ticks_ = Ticks();
  if (anchor_ticks_ - before_ticks > kSlowReadTicks) anchor_ticks_ -= window_ticks_;
  if (last_ns_ - anchor_ns_ < kRoundingNs) anchor_ns_ = std::max(anchor_ns_, last_ns_);
  return last_ns_ = anchor_ns_;
}

void EventClock::Calibrate() {
  const uint64_t ticks = Ticks();
  const int64_t now_ns = MonotonicNs();
  if (Ticks() - ticks > kSlowReadTicks) return;
  if (calibration_ns_ == 0) {
    calibration_ticks_ = ticks;
    calibration_ns_ = now_ns;
  }
  if (now_ns - calibration_ns_ < kCalibrationNs) return;
  if (ticks > calibration_ticks_ && CounterHasConstantRate()) {
    const double ns_per_tick = static_cast<double>(now_ns - calibration_ns_) /
                               static_cast<double>(ticks - calibration_ticks_);
    scaled_ns_per_tick_ = static_cast<uint64_t>(ns_per_tick * (uint64_t{1} << kScaleBits));
    window_ticks_ = static_cast<uint64_t>(kWindowNs / ns_per_tick);
  }
  calibration_ns_ = -1;
}

}  // namespace brick::ring
