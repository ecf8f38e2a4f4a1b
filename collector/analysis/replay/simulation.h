// When each task of a graph ends, and the chain of tasks that sets the step's time.
#pragma once

#include <cstdint>
#include <vector>

#include "collector/analysis/replay/graph.h"

namespace brick::replay {

// A part of the critical path.
struct Segment {
  PathKind kind;
  uint32_t task;  // For a wait, the task that it comes before.
  int64_t ns;
  bool is_assumed = false;  // The trace does not record that the next task waits for this one.
};

// The graph must be sorted, have a rank, and outlive its results.
class Simulation {
 public:
  // The times that the trace has, so that the path shows what the graph does not explain.
  static Simulation AsRecorded(const Graph& graph);
  // After the earlier steps' work as it was recorded.
  const Simulation& RunOnce(const Graph& graph) { return Run(graph, 1); }
  // As a loop, if the step has neighbours.
  const Simulation& Settle(const Graph& graph) { return Run(graph, graph.repeats ? kLaps : 1); }

  // That of the slowest rank.
  int64_t StepNs() const { return StepNs(SlowestRank()); }
  int64_t StepStartNs() const { return EndOf(SlowestRank().finish, laps_ - 1) - StepNs(); }
  // In order of time. Its segments add up to the step.
  std::vector<Segment> CriticalPath() const;

 private:
  // The first laps let the host get ahead. A loop with two buffers repeats only every other lap.
  static constexpr uint32_t kLaps = 5;
  static constexpr uint32_t kMeasuredLaps = 2;

  const Simulation& Run(const Graph& graph, uint32_t laps);

  int64_t EndOf(uint32_t task, uint32_t lap) const {
    return ends_ns_[lap * graph_->tasks.size() + task];
  }
  int64_t StepNs(const Rank& rank) const;
  const Rank& SlowestRank() const;

  const Graph* graph_ = nullptr;
  uint32_t laps_ = 1;
  std::vector<int64_t> ends_ns_;  // By lap, and then by task.
};

}  // namespace brick::replay
