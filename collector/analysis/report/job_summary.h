// Summarises a job input by input, and merges the results. A node's file that has its summary
// stored is then not read, and only a few nodes' events are in memory at once.
#pragma once

#include <absl/functional/function_ref.h>

#include "collector/analysis/report/run_summary.h"

namespace brick {

// A GPU's idle time can be found only with all its processes at hand.
bool InputsShareAGpu(const RunIndex& index);

// Whether going by input is the better way. Reading all events together has one advantage: it
// compares the slow steps of all ranks, and not only of each node's.
bool GoesByInput(const RunReader& run, const ReportRequest& request);

// `summarise` is called on several threads.
absl::StatusOr<RunSummary> SummariseByInput(
    const RunReader& run, const ReportRequest& request,
    absl::FunctionRef<absl::StatusOr<RunSummary>(const RunReader&, const ReportRequest&)>
        summarise);

}  // namespace brick
