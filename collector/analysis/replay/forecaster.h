// Predicts a step's time after some changes, from the graphs of the chosen steps. graph.h has the
// design.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "collector/analysis/replay/path_parts.h"
#include "collector/analysis/replay/remedies.h"

namespace brick::replay {

// Each figure is a step's time after the changes, as a share of its time before.
struct Prediction {
  double median = 1;
  double low = 1;
  double high = 1;
  double mean = 1;  // Of all steps.
  // The changes do much more for the slow steps than for the median one.
  bool is_occasional = false;
  std::vector<bool> has_changed = {};  // By change: whether it found anything to change.
};

class Forecaster {
 public:
  // It reads the steps' events. `run` must outlive it.
  Forecaster(const RunReader& run, const UserRules& rules, const ChosenSteps& steps);

  // Why it can give no prediction. Empty if it can.
  const std::string& refusal() const { return refusal_; }
  // If not, nothing below may be asked.
  bool has_step() const { return !samples_.empty(); }
  std::optional<int64_t> step() const { return samples_.front().step.index; }
  // These two are of the median step, or the whole span.
  int64_t step_ns() const { return step_ns_; }
  int64_t replayed_ns() const { return replayed_ns_; }
  int64_t mean_step_ns() const { return mean_step_ns_; }
  // Whether the steps that it has replayed stand for nearly all of the time.
  bool covers_the_run() const;
  std::vector<std::string> Assumptions() const;

  std::vector<size_t> Processes() const;
  // Those of the median step, or else of a slow one.
  Culprits FindCulprits(const Change& fix) const;
  Prediction Predict(const std::vector<Change>& changes) const;
  // With no changes it is the recorded one. Its parts add up to `step_ns`.
  std::vector<v1::WhatIf::Part> CriticalPath(const std::vector<Change>& changes,
                                             int64_t step_ns) const;

 private:
  struct Sample {
    ChosenStep step;
    Graph graph;
    int64_t recorded_ns = 0;
    int64_t settled_ns = 0;
  };

  void Add(const ChosenStep& step, Graph graph);
  void CopyToChange(const Graph& graph) const;
  // Fills `changed_` and `simulation_`. `has_changed` is by change.
  void Simulate(const Sample& sample, const std::vector<Change>& changes, Estimate estimate,
                std::vector<bool>& has_changed) const;

  const RunIndex& index_;
  std::vector<Sample> samples_;  // The median step, and the others that replay well.
  // These two are reused, as fresh memory for a large job costs more than its simulation.
  mutable Graph changed_;
  mutable Simulation simulation_;
  mutable std::vector<Change>
      simulated_changes_;  // Empty unless they hold the median step's likely case.
  std::string refusal_;
  int64_t step_ns_ = 0;
  int64_t replayed_ns_ = 0;
  int64_t mean_step_ns_ = 0;
};

// "step 2.44 ms → about 0.9 ms".
std::string DescribeEffect(const char* what, int64_t before_ns, int64_t after_ns);

}  // namespace brick::replay
