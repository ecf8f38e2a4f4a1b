// What the report says of the profiler itself: how much of the run it traced, and what it cost.
#pragma once

#include <optional>

#include "collector/trace/run_index.h"
#include "report.pb.h"

namespace brick {

// Without its estimates. Nothing if all of the run was traced.
std::optional<v1::Report::Duty> DutyOf(const RunIndex& index);

// `judged` is the report on the judged stretch, which may be `whole` itself.
void EstimateUntraced(const v1::Report& judged, v1::Report& whole);

// It needs the report's overheads.
void AddProfilerRows(const RunIndex& index, v1::Report& report);

}  // namespace brick
