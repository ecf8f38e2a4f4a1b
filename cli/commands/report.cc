#include <unistd.h>

#include "cli/commands/commands.h"
#include "cli/text/json.h"
#include "cli/text/report_text.h"
#include "collector/analysis/analyze.h"
#include "collector/import/open_trace.h"

namespace brick::cli {

int Report(const ReportOptions& options) {
  const absl::StatusOr<RunReader> run = OpenTrace(options.file);
  return run.ok() ? ReportOn(*run, options, STDOUT_FILENO) : Fail(run.status());
}

int ReportOn(const RunReader& run, const ReportOptions& options, int fd) {
  const v1::Report report = Analyze(run);
  return Print(options.json ? ToJson(report) : ReportText(report, options.file, OutputWidth(fd)),
               fd);
}

}  // namespace brick::cli
