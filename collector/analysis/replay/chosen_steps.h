// Picks the few steps that are replayed, so that a prediction costs the same for any length of run.
#pragma once

#include <cstdint>
#include <optional>
#include <tuple>
#include <vector>

#include "collector/analysis/steps/steps.h"
#include "collector/analysis/summary/summary.h"

namespace brick::replay {

// One process's part in a step. It reaches from one step's range to the next one's, so it holds
// what the host does between the two, such as loading a batch.
struct Window {
  static auto Fields(auto& self) {
    return std::tie(self.context_ns, self.start_ns, self.end_ns, self.counted_from_ns,
                    self.last_work_ns, self.thread);
  }
  // Only the step's own range.
  static Window Of(const Step& step);

  int64_t context_ns = INT64_MIN;  // The step may wait for earlier work that ends after this.
  // The step has the calls that start in this time, and their work. A span has the work that
  // starts in it.
  int64_t start_ns = INT64_MIN;
  int64_t end_ns = INT64_MAX;
  int64_t counted_from_ns = INT64_MIN;  // Where the step before it finished.
  int64_t last_work_ns = INT64_MAX;     // All of its work has started by then.
  int64_t thread = 0;                   // Of the step's range.
};

struct ChosenStep {
  static auto Fields(auto& self) {
    return std::tie(self.index, self.repeats, self.is_slow, self.share, self.windows);
  }
  bool is_span() const { return !index.has_value(); }

  std::optional<int64_t> index;  // None for the span of a run without steps, or a piece of it.
  bool repeats = false;          // It has a neighbour, so it can be replayed as a loop.
  bool is_slow = false;          // It stands for the steps far above the median.
  double share = 1;              // Of the judged time: what it stands for.
  std::vector<std::optional<Window>> windows = {};  // By process.
};

struct ChosenSteps {
  static auto Fields(auto& self) { return std::tie(self.list, self.mean_ns); }

  // `first_indexes` has the number of each process's first step in the whole run.
  static ChosenSteps Among(const std::vector<Steps>& steps,
                           const std::vector<size_t>& first_indexes);
  // All of a short run, or pieces of a long one.
  static ChosenSteps OfSpan(const RunIndex& index, const Summary& summary);

  std::vector<ChosenStep> list;  // The median step comes first.
  int64_t mean_ns = 0;           // Of all steps that they stand for, or the whole span.
};

}  // namespace brick::replay
