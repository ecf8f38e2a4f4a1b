// The steps between the windows of a duty cycle, where no GPU work is on record.
//
// Ranges go on there, and so do the steps that they mark. Inferred steps are carried on by their
// beat: if each traced step has so many graph launches or synchronizations, so has each untraced
// one.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "collector/analysis/steps/steps.h"

namespace brick {

class UntracedSteps {
 public:
  // One process's, in order of their starts.
  void OnCall(const HostRow& call);
  void OnMark(const MarkRow& mark);

  // Moves the steps that are not traced whole from `list` to `untraced`, and adds the inferred
  // ones.
  void Separate(Steps& steps);

 private:
  using Rest = Selection::Window;
  struct Beats {
    std::vector<int64_t> traced_ns;
    std::vector<int64_t> untraced_ns;
  };

  int64_t LengthOf(const Step& step, int64_t next_ns) const;
  void CarryOn(const Beats& beats, Steps& steps) const;

  std::vector<Rest> rests_;
  Beats replays_;  // Their starts.
  Beats syncs_;    // Their ends.
};

}  // namespace brick
