// What stands out in the lengths of the steps: slow ones, long waits, and lasting changes.
//
// It needs only the lists of steps. It names the steps whose events would explain each.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "collector/analysis/steps/steps.h"

namespace brick {

inline constexpr size_t kMostIncidentsOfAKind = 10;

// A step and an ordinary one, by their positions in a process's list.
struct Contrast {
  size_t process = 0;
  size_t step = 0;
  size_t usual = 0;
};

struct Incident {
  enum Kind : uint8_t { kSlowStep, kWait, kChange };

  int64_t excess_ns() const { return WrappingSub(ns, usual_ns); }

  Kind kind = kSlowStep;
  size_t process = 0;
  std::optional<size_t> position = {};  // Of the step. An untraced one has none.
  int64_t start_ns = 0;
  int64_t ns = 0;
  int64_t usual_ns = 0;
  // Its own first, and then those of the processes that lost as much time at that moment. After a
  // change for the better, `step` is the earlier one.
  std::vector<Contrast> contrasts = {};
  bool is_between_steps = false;  // A change of the waits, whose lengths `ns` and `usual_ns` are.
};

// The time from the end of the step before, unless that was of another sort.
Selection::Window WaitBefore(const Steps& steps, size_t position);

// By kind. Slow steps and waits come longest first, and changes earliest first.
std::vector<Incident> FindIncidents(const RunIndex& index, const std::vector<Steps>& steps);

}  // namespace brick
