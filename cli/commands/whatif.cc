#include "collector/analysis/report/whatif.h"
#include "collector/analysis/report/earlier.h"

#include <unistd.h>

#include "cli/commands/command.h"
#include "cli/commands/commands.h"
#include "cli/commands/inputs.h"
#include "cli/commands/progress_line.h"
#include "cli/commands/report_flags.h"
#include "cli/text/json.h"
#include "cli/text/whatif_text.h"
#include "collector/trace/import/open_trace.h"

namespace brick::cli {
namespace {

struct WhatIfOptions {
  ReportOptions report;
  WhatIfRequest request;
};

int PrintWhatIf(WhatIfOptions options) {
  const absl::StatusOr<ReportRequest> chosen = RequestOf(options.report);
  if (!chosen.ok()) return Fail(chosen.status());
  options.request.report = *chosen;
  if (const absl::Status status = CheckChanges(options.request); !status.ok()) return Fail(status);
  ProgressLine progress;
  absl::StatusOr<RunReader> run =
      OpenJob(options.report.files, progress.For("Reading"), StoredPart::kSummary);
  if (run.ok()) run = EventsFor(*std::move(run), options.request.report);
  if (run.ok()) run->set_on_progress(progress.For("Analysing"));
  const absl::StatusOr<v1::WhatIf> result = run.ok() ? WhatIf(*run, options.request) : run.status();
  progress.Erase();
  if (!result.ok()) return Fail(result.status());
  WarnOfLosses(*run);
  return Print(options.report.json ? ToJson(*result)
                                   : WhatIfText(*result, StyleOf(options.report, STDOUT_FILENO)),
               STDOUT_FILENO);
}

}  // namespace

void AddWhatIf(const Command::Group& group) {
  Command command(group, "whatif",
                  "Predict a step's time after a change, or show its critical path",
                  "run.pb --fix launch_bound --scale kind:matmul=0.5");
  auto options = std::make_shared<WhatIfOptions>();
  WhatIfRequest& request = options->request;
  const CLI::Option* files =
      command.Argument("file", options->report.files,
                       "Runs, PyTorch traces or nsys exports, or a folder of them (run.pb)");
  command.Option("--scale", "TARGET:TEXT=FACTOR", request.scales,
                 "Scale the time of what matches TEXT, as in kernel:gemm=0.5. TARGET is kernel, "
                 "brick, category, kind or host");
  const std::vector<std::string> frees = {"communication", "transfer", "host"};
  command
      .Option("--free", absl::StrJoin(frees, "|"), request.frees,
              "Assume that this activity takes no time")
      ->delimiter(',')
      ->check(Command::OneOf(frees));
  command
      .Option("--fix", "ID", request.fixes,
              "Apply one fix from the report's DO THIS, by the id in brackets there")
      ->delimiter(',');
  command.Option("--rank", "N", request.rank, "Change only this rank");
  AddPart(command, options->report);
  command.Option("--category-rules,--rules", "FILE", options->report.rules, kCategoryRules);
  command.Top(options->report.top);
  command.Json(options->report.json);
  command.Does(Reading(files, [options] { return PrintWhatIf(*options); }));
}

}  // namespace brick::cli
