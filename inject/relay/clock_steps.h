// Notices when the wall clock, on which all events are timed, is set.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <optional>

#include "inject/ring/system.h"

namespace brick::relay {

// NTP slews both clocks alike, and both run through a suspend, so only a step moves them apart.
class ClockSteps {
 public:
  // Returns the largest step so far, which is negative if it went back.
  int64_t Check() {
    const int64_t before_ns = ring::ClockNs(CLOCK_BOOTTIME);
    const int64_t lead_ns = ring::RealtimeNs() - before_ns;
    if (ring::ClockNs(CLOCK_BOOTTIME) - before_ns > kSmallestNs / 2) return largest_ns_;
    const int64_t step_ns = lead_ns - lead_ns_.value_or(lead_ns);
    lead_ns_ = lead_ns;
    if (std::abs(step_ns) > kSmallestNs && std::abs(step_ns) > std::abs(largest_ns_))
      largest_ns_ = step_ns;
    return largest_ns_;
  }

 private:
  static constexpr int64_t kSmallestNs = 10 * ring::kMillisecondNs;

  std::optional<int64_t> lead_ns_;
  int64_t largest_ns_ = 0;
};

}  // namespace brick::relay
