// Summarises a long run in one pass, which also finds its steps.
//
// The pass takes every event to lie in a steady step, and cuts the run into stretches. Once the
// steps are known, that has been wrong only near the two ends. Those stretches are read again,
// after enough of what comes before them to bring the summariser into the same state.
//
// Steps are found by brick's own kinds of kernel. So with a user's rules, finding them takes a pass
// of its own, unless they are stored.
#pragma once

#include <functional>
#include <vector>

#include "collector/analysis/report/run_summary.h"

namespace brick {

// Whether the request is about all of the run's events, as SummariseLongRun needs.
bool IsOfAllEvents(const RunIndex& index, const ReportRequest& request);

struct LongRunOptions {
  // About four batches. It affects the result only in how sums of fractions round.
  size_t stretch_events = 60'000;
  // For a summary that is to be stored, which then has `whole_steps` too.
  std::function<void(const std::vector<Steps>& steps)> on_steps = {};
  std::vector<ColumnReader*> readers = {};  // More readers for the pass over all events.
};
RunSummary SummariseLongRun(const RunReader& run, const ReportRequest& request,
                            const LongRunOptions& options = {});

// For a piece from the middle of a run, whose ends are not those of its steps. `reader` sees the
// pass too.
RunSummary SummarisePiece(const RunReader& run, ColumnReader& reader);

}  // namespace brick
