#include "cli/commands/commands.h"
#include "cli/text/json.h"
#include "cli/text/report_text.h"
#include "collector/analysis/analyze.h"
#include "collector/import/open_trace.h"

namespace brick::cli {

int Report(const ReportOptions& options, int fd) {
  const absl::StatusOr<RunReader> run = OpenTrace(options.file);
  if (!run.ok()) return Fail(run.status());
  const v1::Report report = Analyze(*run);
  return Print(options.json ? ToJson(report) : ReportText(report, options.file, OutputWidth(fd)),
               fd);
}

}  // namespace brick::cli
