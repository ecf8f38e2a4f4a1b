#pragma once

#include "collector/trace/run_reader.h"
#include "report.pb.h"

namespace brick {

// One pass over the events. Memory grows with distinct kernels and bricks, not with events.
v1::Report Analyze(const RunReader& run);

}  // namespace brick
