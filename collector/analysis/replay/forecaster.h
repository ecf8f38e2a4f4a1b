// Predicts a step's time after some changes, from the graphs of the chosen steps. graph.h has the
// design.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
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
  // It reads the steps' events, and adds their names to `names`. `run` must outlive it.
  Forecaster(const RunReader& run, std::shared_ptr<NameTables> names, const ChosenSteps& steps);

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

  // A changed copy of a step, and its times.
  struct Trial {
    void Copy(const Graph& from);
    // Returns whether each change found anything to change.
    std::vector<bool> Run(const Graph& from, const std::vector<Change>& changes, Estimate estimate);

    Graph graph;
    Simulation simulation;
    // Set if this is the median step's likely case, which CriticalPath then need not run again.
    std::vector<Change> main_changes;
  };

  struct Outcome {
    const Sample* sample;
    Estimate estimate;
    double ratio = 1;                    // Of the step's time after the changes, to that before.
    std::vector<bool> has_changed = {};  // By change.
  };

  void Add(const ChosenStep& step, Graph graph);
  // Fills in each outcome from its sample and estimate.
  void Simulate(const std::vector<Change>& changes, std::span<Outcome> outcomes) const;

  const RunIndex& index_;
  std::vector<Sample> samples_;  // The median step, and the others that replay well.
  // One for each thread. They are reused, as fresh memory for a large job costs more than its
  // simulation.
  mutable std::array<Trial, 2> trials_;
  std::string refusal_;
  int64_t step_ns_ = 0;
  int64_t replayed_ns_ = 0;
  int64_t mean_step_ns_ = 0;
};

// "step 2.44 ms → about 0.9 ms".
std::string DescribeEffect(const char* what, int64_t before_ns, int64_t after_ns);

}  // namespace brick::replay
