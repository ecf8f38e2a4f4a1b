// Finds the iterations of a run's main loop.
#pragma once

#include <cstdint>
#include <vector>

#include "collector/trace/run_reader.h"

namespace brick {

// Work belongs to the step that is open at its launch, on any thread.
struct Step {
  bool Holds(int64_t time_ns) const { return start_ns <= time_ns && time_ns < end_ns; }

  int64_t start_ns = 0;
  int64_t end_ns = 0;
  int64_t thread = 0;
};

// For each process, in order of time: its ranges of the step's name that covers the most time, or
// else the times from one graph launch to the next.
std::vector<std::vector<Step>> FindSteps(const RunReader& run);

}  // namespace brick
