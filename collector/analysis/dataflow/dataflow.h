// The graph of a step: its kernels and copies, and the bytes that each hands to another.
//
//   recorded_work -> uses -> last_writers -> flows -> graph, fusion
//                     ^                        ^
//                allocations                tensors
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "collector/analysis/steps/steps.h"
#include "collector/trace/run_reader.h"
#include "dataflow.pb.h"

namespace brick {

struct DataflowRequest {
  std::optional<int64_t> pid;   // By default, the process with the most work in its steps.
  std::optional<int64_t> step;  // Counted from 0. By default, the middle one of the usual steps.
  bool whole_run = false;       // As it is if there are no steps.
  std::string step_name;        // Of the ranges that are steps. If empty, they are recognised.
  std::string focus;            // Only the bricks or kernels of this name.
};

absl::StatusOr<v1::Dataflow> BuildDataflow(const RunReader& run, const DataflowRequest& request);

struct Fusions {
  v1::Dataflow
      graph;  // Of one step. Its findings say what fusing would save in all that have as much work.
  int64_t step_work = 0;  // That much. Zero if the run has no steps, and the graph is of all of it.
};

// The steps are by process. The graph is empty if there is none.
Fusions FindFusions(const RunReader& run, const std::vector<Steps>& steps);

}  // namespace brick
