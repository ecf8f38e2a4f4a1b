// The graph from functions through layers and bricks to kernels and their PTX.
//
// A tree needs the order of launches and what each waited for, which a Summary does not keep. So it
// has a walk of its own: tree_observer.h gathers the nodes, critical_path.h takes the chain that
// sets a step's length from the replay's graph, and fold.h joins siblings that differ only in an
// index.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <optional>
#include <string>

#include "collector/trace/run_reader.h"
#include "report.pb.h"

namespace brick {

struct TreeRequest {
  std::optional<int64_t> step;  // Counted from 0.
  std::string step_name;        // Of the ranges that are steps. If empty, they are recognised.
  std::string focus;            // Only what has this name, with what is around and inside it.
  std::optional<int> depth;     // Levels from the top, or from the focus.
  bool critical_path = false;   // Without `step`, it chooses the median one.
};

// A node comes after its parent, and siblings come in the order of their first launch.
absl::StatusOr<v1::Tree> BuildTree(const RunReader& run, const TreeRequest& request);

}  // namespace brick
