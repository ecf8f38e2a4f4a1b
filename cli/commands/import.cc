#include <absl/strings/str_cat.h>
#include <unistd.h>

#include "cli/commands/commands.h"
#include "cli/commands/progress_line.h"
#include "cli/text/format.h"
#include "cli/text/json.h"
#include "collector/analysis/utf8.h"
#include "collector/import/open_trace.h"
#include "collector/report/analyze.h"
#include "inject/relay/environment.h"

namespace brick::cli {

int Import(const ImportOptions& options) {
  ProgressLine progress;
  const absl::StatusOr<std::string> output =
      ImportTrace(options.file, options.output, absl::StrCat(relay::HostName(), ".", getpid()),
                  progress.For("Reading"));
  progress.Erase();
  if (!output.ok()) return Fail(output.status());
  // Reading it back shows what the file really holds.
  const absl::StatusOr<RunReader> run = OpenTrace(*output);
  if (!run.ok()) return Fail(run.status());
  const v1::Report report = Analyze(*run);

  if (options.json) {
    v1::ImportResult result;
    result.set_output(ValidUtf8(*output));
    *result.mutable_totals() = report.totals();
    *result.mutable_quality() = report.quality();
    return Print(ToJson(result), STDOUT_FILENO);
  }
  for (const std::string& warning : report.quality().warnings()) Warn(warning);
  return Print(
      absl::StrCat("Wrote ", Printable(*output), ": ", FormatCount(report.totals().kernel_count()),
                   " kernels, ", FormatCount(report.totals().range_count()), " ranges, ",
                   FormatBytes(static_cast<int64_t>(run->index().intact_end)), "\n"),
      STDOUT_FILENO);
}

}  // namespace brick::cli
