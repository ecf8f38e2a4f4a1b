// Summarises a part of a run from the batches around it alone. The rest comes from what is stored.
#pragma once

#include <optional>

#include "collector/analysis/report/run_summary.h"

namespace brick {

// Nothing if the run has none, or if its events must all be read even for a part.
std::optional<RunSummary> StoredSummaryForAPart(const RunReader& run);

// Nothing if the request chooses no steps or time, or what is stored cannot serve it.
std::optional<absl::StatusOr<RunSummary>> SummariseStoredPart(const RunReader& run,
                                                              const ReportRequest& request);

}  // namespace brick
