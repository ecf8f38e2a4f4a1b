// Turns summaries into a report: the tables, how far they can be trusted, and what follows from
// them.
#pragma once

#include "collector/analysis/findings/findings.h"
#include "collector/analysis/report/run_summary.h"
#include "collector/analysis/roofline/ptx_results.h"
#include "report.pb.h"

namespace brick {

// What `whatif` needs of a report besides its figures.
struct ReplayPlan {
  replay::ChosenSteps steps;  // Of the stretch that is judged.
  Fixes fixes;
  std::shared_ptr<NameTables> names;  // With the run's kernels, for a Forecaster.
};

// Of the run's events it reads only those of the steps that are replayed, or followed for dataflow.
// `results` keeps what was learned from PTX for another report on the same run. It fills `plan`, if
// that is not null.
v1::Report Render(const RunReader& run, const RunSummary& summary, const ReportRequest& request,
                  PtxResults& results, ReplayPlan* plan = nullptr);

// A report with `quality`, and only the rows that this needs.
v1::Report RenderQuality(const RunReader& run, const Summary& summary, const StepFigures& steps);

}  // namespace brick
