// All that a report needs of a run's events.
#pragma once

#include <absl/status/statusor.h>

#include <optional>
#include <vector>

#include "collector/analysis/replay/chosen_steps.h"
#include "collector/analysis/report/request.h"
#include "collector/analysis/report/selection.h"
#include "collector/analysis/summary/step_figures.h"
#include "collector/analysis/summary/summary.h"

namespace brick {

struct RunSummary {
  struct Part {
    static auto Fields(auto& self) { return std::tie(self.summary, self.steps, self.replayed); }

    Summary summary;
    StepFigures steps = {};
    replay::ChosenSteps replayed = {};  // Those that predictions are made from. It may have none.
    // By process, if the run has its addresses: it is then read once more, for its dataflow.
    std::vector<Steps> dataflow_steps = {};
  };

  Part whole;
  std::optional<Part> steady = {};       // If those steps may stand for the run.
  std::optional<Part> whole_steps = {};  // Those without a last one that was cut short.
  bool has_steady_state = false;      // In every process. Else a cold start makes the steps unfit.
  DeviceTable devices = {};           // Needed only for those that the request leaves out.
  std::string why_not_replayed = {};  // If its judged part has no steps to replay.
};

// `readers` see the pass over the chosen events too.
absl::StatusOr<RunSummary> Summarise(const RunReader& run, const ReportRequest& request,
                                     std::vector<ColumnReader*> readers = {});

// The summary of what has been chosen, without that of its steady steps.
RunSummary::Part SummariseChosen(const RunReader& run, const ReportRequest& request, Chosen& chosen,
                                 DeviceTable& devices, std::vector<ColumnReader*> readers = {});

// Where the steady steps of all processes start, if they hold most of each one's work. It sets
// `has_steady_state`.
std::optional<size_t> FirstSteadyStep(const RunIndex& index, const std::vector<Steps>& steps,
                                      RunSummary& summary);
// The figures of steps that have been chosen, without a look at their events.
StepFigures FiguresOfChosen(const RunIndex& index, const Chosen& chosen);

}  // namespace brick
