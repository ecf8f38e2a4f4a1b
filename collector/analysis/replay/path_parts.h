// A critical path as sums, and in words.
#pragma once

#include <string>
#include <vector>

#include "collector/analysis/replay/simulation.h"
#include "report.pb.h"

namespace brick::replay {

// A process's rank, or else its position.
int32_t RankOf(const RunIndex& index, size_t process);

// Of a segment of this kind in this task.
std::string NameOfPart(const Graph& graph, PathKind kind, const Task& task);

// The longest first. They add up to `step_ns`, and have ranks if the graph has several.
std::vector<v1::WhatIf::Part> PartsOf(const RunIndex& index, const Graph& graph,
                                      const std::vector<Segment>& path, int64_t step_ns);

// "the GPU's kernels (96% of the step), most of all gemm".
std::string DescribeBottleneck(const std::vector<v1::WhatIf::Part>& parts, bool is_span);

}  // namespace brick::replay
