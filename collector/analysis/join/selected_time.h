// Tells which of a process's events lie in the time that a Selection chooses.
#pragma once

#include <cstddef>
#include <cstdint>

#include "collector/analysis/join/walk.h"

namespace brick::walking {

class SelectedTime {
 public:
  SelectedTime(const Selection& selection, size_t process)
      : selection_(selection), process_(process) {}

  // For a call or a range.
  bool Overlaps(int64_t start_ns, int64_t end_ns) const;
  // `launch` is null if it is not on record.
  bool Holds(const Work& work, const Launch* launch) const;
  // Whether the work only keeps the GPU busy: it was launched in a hole, or before the selection.
  bool IsOnlyContext(const Work& work, const Launch& launch) const;

 private:
  bool IsInAHole(int64_t start_ns, int64_t end_ns) const;
  bool RunsIn(const Work& work, const Launch& launch) const;

  const Selection& selection_;
  size_t process_;
};

}  // namespace brick::walking
