// Makes the report on a run. Every report is Render(summary), and summaries come in three ways:
//
//   - from the run itself, if its collector has stored them there (stored_summary.h), and
//     for a part of it from the batches around that (stored_part.h);
//   - from one pass over a long run, and a second look at its two ends (long_run.h);
//   - from a pass for the steps, one for the chosen events, and one for the steady steps.
//
// All three give the same report. A folder's files may each come their own way (job_summary.h). The
// live view merges the summaries of its epochs instead.
#pragma once

#include <absl/status/statusor.h>

#include "collector/analysis/report/request.h"
#include "collector/trace/run_reader.h"
#include "report.pb.h"

namespace brick {

struct ReplayPlan;
struct RunSummary;

// Memory grows with the distinct kernels and bricks and with the steps, not with the events. It
// fails if the request chooses what the run lacks. `plan` is as for Render.
absl::StatusOr<v1::Report> Analyze(const RunReader& run, const ReportRequest& request,
                                   ReplayPlan* plan = nullptr);
v1::Report Analyze(const RunReader& run);
// The tables of these steps, whatever part the request chooses. `whole` may be null. Otherwise it
// is the summary of all of the run, which may have them already.
absl::StatusOr<v1::Report> AnalyzeSteps(const RunReader& run, ReportRequest request, size_t first,
                                        size_t count, const RunSummary* whole = nullptr);

}  // namespace brick
