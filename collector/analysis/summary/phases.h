// Splits a training job's GPU time into data, forward, backward and optimizer.
#pragma once

#include <array>
#include <cstdint>
#include <utility>
#include <vector>

#include "collector/analysis/summary/scan.h"

namespace brick {

// The innermost brick that names a phase decides. Other work is forward if a backward pass comes
// next in its step, and so gradient clipping and evaluation are "other".
class Phases {
  struct Process;

 public:
  struct Site {
    Phase phase = Phase::kOther;
    Process* process = nullptr;
    int64_t* sums_ns = nullptr;  // By phase.
  };

  explicit Phases(Scan& scan);

  Site Describe(const WorkSite& site, Summary::Process& sums) {
    return {PhaseOf(site), &processes_[site.process], sums.phase_ns.data()};
  }
  // Only for timed work with a launch.
  static void Add(const WorkRow& work, const Site& site);

 private:
  struct Process {
    void GoToStep(int64_t step_ns);
    bool IsInAStep(int64_t launch_ns) {
      return known_steps.Holds(launch_ns) || FindStep(launch_ns);
    }
    bool FindStep(int64_t launch_ns);

    // Work that counts as "other" until a backward pass follows, by the start of its step. Streams
    // mix the work of neighbouring steps.
    std::array<std::pair<int64_t, int64_t>, 4> pending_ns = {};
    size_t latest = 0;                // The entry of the last work.
    bool follows_backward = false;    // Until its optimizer runs.
    const Steps* inferred = nullptr;  // As in StepBounds.
    Selection::Window known_steps;    // A time that is known to lie in steps.
  };

  Phase PhaseOf(const WorkSite& site);

  Scan& scan_;
  std::vector<Phase> phases_{Phase::kOther};  // By brick.
  std::vector<Process> processes_;
};

}  // namespace brick
