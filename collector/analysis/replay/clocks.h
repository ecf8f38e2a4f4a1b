// Puts the ranks of a graph on one clock, by the ends of the collectives that they share.
#pragma once

#include <cstdint>
#include <vector>

#include "collector/analysis/replay/collectives.h"

namespace brick::replay {

// `origins_ns` has each rank's time zero on its own clock.
void AlignClocks(const RunIndex& index, const std::vector<int64_t>& origins_ns,
                 const std::vector<Series>& all, Graph& graph);

}  // namespace brick::replay
