// Joins the ranks of a graph at their collectives.
#pragma once

#include <cstdint>
#include <vector>

#include "collector/analysis/replay/graph.h"

namespace brick::replay {

// Puts all ranks on one clock, and splits each collective that several of them take part in into
// the wait for the last to arrive and the transfer. `origins_ns` has each rank's time zero.
void MatchCollectives(const RunIndex& index, const std::vector<int64_t>& origins_ns, Graph& graph);

}  // namespace brick::replay
