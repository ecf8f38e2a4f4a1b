// The chain of GPU work and host time that sets a step's length, in a tree's terms.
#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <optional>
#include <vector>

#include "collector/analysis/tree/tree_observer.h"
#include "report.pb.h"

namespace brick {

// `steps` is by process. Without it, the whole run counts as one step. The segments follow each
// other with no gap and no overlap, and their `node` is a position among the leaves of `seen`.
absl::StatusOr<v1::Tree::CriticalPath> FindCriticalPath(
    const RunReader& run, const std::shared_ptr<NameTables>& names, const TreeObserver& seen,
    const std::optional<std::vector<Step>>& steps);

}  // namespace brick
