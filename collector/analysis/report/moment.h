// A time that a user has named, and where in a run it lies.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <optional>
#include <string>

#include "collector/analysis/join/walk.h"

namespace brick {

struct Moment {
  enum Base : uint8_t { kFirstEvent, kLastEvent, kMidnight, kUnixEpoch };

  // "1.5s" or "90" after the first event, "-6m" before the last, "10:43" or "10:43:07.5" in the
  // local zone, or such a time after a date, which may have a zone of its own.
  static std::optional<Moment> Parse(const std::string& text);

  Base base = kFirstEvent;
  int64_t ns = 0;
};

// Counted from the run's first event. A time of day is its latest in the run, or else the nearest.
absl::StatusOr<Selection::Window> TimeBetween(const RunIndex& index, std::optional<Moment> from,
                                              std::optional<Moment> to);

// In the local zone, and in a form that Moment::Parse takes. It has a date unless it is today's.
std::string FormatTimeOfDay(int64_t unix_ns);

}  // namespace brick
