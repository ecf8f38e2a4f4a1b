#include <absl/strings/str_cat.h>
#include <unistd.h>

#include "cli/commands/command.h"
#include "cli/commands/commands.h"
#include "cli/commands/progress_line.h"
#include "cli/text/format.h"
#include "cli/text/json.h"
#include "collector/analysis/report/analyze.h"
#include "collector/base/environment.h"
#include "collector/base/utf8.h"
#include "collector/trace/import/open_trace.h"

namespace brick::cli {
namespace {

struct ImportOptions {
  std::string file;
  std::string output = "run.pb";
  bool json = false;
};

int Import(const ImportOptions& options) {
  ProgressLine progress;
  const absl::StatusOr<std::string> output =
      ImportTrace(options.file, options.output, absl::StrCat(HostName(), ".", getpid()),
                  progress.For("Reading"));
  progress.Erase();
  if (!output.ok()) return Fail(output.status());
  // Reading it back shows what the file really holds.
  const absl::StatusOr<RunReader> run = OpenTrace(*output);
  if (!run.ok()) return Fail(run.status());
  ReportRequest request;
  request.predicts = false;
  const v1::Report report = *Analyze(*run, request);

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

}  // namespace

void AddImport(const Command::Group& group) {
  Command command(group, "import", "Convert another profiler's trace to a run",
                  "trace.json.gz -o run.pb");
  auto options = std::make_shared<ImportOptions>();
  command.Argument("file", options->file, "A PyTorch trace or an nsys export, plain or gzipped")
      ->required();
  command.Option("-o,--output", "FILE", options->output, "The run's file (run.pb)");
  command.Json(options->json);
  command.Does([options] { return Import(*options); });
}

}  // namespace brick::cli
