// What a summary needs to know of a process's steps.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "collector/analysis/steps/steps.h"
#include "collector/analysis/summary/summary.h"

namespace brick {

// The defaults are right both for a process with no steps and in the midst of steady ones, so the
// middle of a long run can be summarised before its steps are known.
struct StepBounds {
  // `steps` must outlive the result.
  static std::vector<StepBounds> Of(const std::vector<Steps>& steps);

  bool IsWarmUp(int64_t launch_ns) const { return launch_ns < warm_up_end_ns; }
  // These two narrow a window to the times that lie on the same side of each bound as the given
  // one.
  void NarrowLaunches(int64_t launch_ns, Selection::Window& window) const;
  void NarrowStarts(int64_t start_ns, Selection::Window& window) const;

  // The steps, if they hold most of the work and no ranges tell a walk of them.
  const Steps* inferred = nullptr;
  // Of launches.
  Selection::Window steady;
  int64_t first_step_ns = INT64_MIN;
  int64_t warm_up_end_ns = INT64_MIN;
  Selection::Window judged;  // Of the start of work.
  std::string name;
};

// Only several steps, which hold most of the work, have a steady state to tell warm-up from.
bool HasSteadyState(const Steps& steps);

// For a process with no steady state: what to add to a wait before work that runs for the first
// time, so that it counts as start-up where it is that, and never as the fault of a sync.
Summary::Idle FirstWaitCorrection(const BrickTree& bricks, const Steps& steps,
                                  std::optional<int64_t> launch_ns, BrickId brick, CallId call,
                                  const Summary::Idle& wait);

// Adds what only the list of steps can tell to the summary of all their events.
void ApplySteps(const RunIndex& index, const std::vector<Steps>& steps, Summary& summary);

}  // namespace brick
