// The value of BRICK_DUTY.
#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string_view>

#include "inject/ring/system.h"

namespace brick::ring {

struct Duty {
  static constexpr const char* kAllowed =
      "a window and a longer period in whole ms, s or m, such as 1s/20s";

  static std::optional<Duty> Parse(std::string_view text) {
    const size_t slash = text.find('/');
    if (slash == std::string_view::npos) return std::nullopt;
    const Duty duty{TimeNs(text.substr(0, slash)), TimeNs(text.substr(slash + 1))};
    return duty.window_ns > 0 && duty.window_ns < duty.period_ns ? std::optional(duty)
                                                                 : std::nullopt;
  }

  bool is_on() const { return period_ns > 0; }

  int64_t window_ns = 0;
  int64_t period_ns = 0;

 private:
  // 0 if it is none.
  static int64_t TimeNs(std::string_view text) {
    uint16_t number = 0;
    const std::string_view unit(std::from_chars(text.begin(), text.end(), number).ptr, text.end());
    return number * (unit == "ms"  ? kMillisecondNs
                     : unit == "s" ? kSecondNs
                     : unit == "m" ? 60 * kSecondNs
                                   : 0);
  }
};

}  // namespace brick::ring
