// A run's summaries as bytes, for its collector to store in it. See trace/summary_chunk.h.
#pragma once

#include <optional>
#include <string>

#include "collector/analysis/report/run_summary.h"

namespace brick {

// Whether a collector's summary answers the request: it has all events, by brick's own rules.
bool AsksWhatIsStored(const RunIndex& index, const ReportRequest& request);

// Only for what SummariseLongRun makes of the default request.
std::string EncodeSummary(const RunSummary& summary);
// Nothing if the bytes make no sense.
std::optional<RunSummary> DecodeSummary(const std::string& bytes);

// Nothing if the run has none that answers the request.
std::optional<RunSummary> ReadStoredSummary(const RunReader& run, const ReportRequest& request);

}  // namespace brick
