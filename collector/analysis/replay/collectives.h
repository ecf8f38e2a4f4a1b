// Joins the ranks of a graph at their collectives.
//
// Many traces do not name a collective's group. So the ranks' collectives of one name are paired in
// their order, and those of a pairing that do not end together are taken for separate groups.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "collector/analysis/replay/graph.h"

namespace brick::replay {

// All collectives that agree in what the trace says of their operation and their group.
struct Series {
  bool is_between_two = false;
  bool has_a_root = false;  // Some of its ranks may be done long before the others.
  bool has_one_group = false;
  size_t group_size = 0;                              // 0 if unknown.
  std::map<uint32_t, std::vector<uint32_t>> by_rank;  // Tasks, in order of their starts.
};

std::vector<Series> ListCollectives(const Graph& graph);

// Splits each collective that several ranks take part in into the wait for the last to arrive and
// the transfer. The ranks must be on one clock.
void MatchCollectives(const std::vector<Series>& all, Graph& graph);

}  // namespace brick::replay
