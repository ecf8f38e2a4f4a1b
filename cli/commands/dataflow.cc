#include <unistd.h>

#include "cli/commands/command.h"
#include "cli/commands/commands.h"
#include "cli/commands/report_flags.h"
#include "cli/text/dataflow_text.h"
#include "cli/text/json.h"
#include "collector/analysis/dataflow/dataflow.h"
#include "collector/trace/import/open_trace.h"

namespace brick::cli {
namespace {

struct DataflowOptions {
  std::string file = "run.pb";
  DataflowRequest request;
  bool json = false;
  bool dot = false;
};

int Dataflow(const DataflowOptions& options) {
  absl::StatusOr<RunReader> run = OpenTrace(options.file);
  if (!run.ok()) return Fail(run.status());
  if (const std::optional<int64_t> step = options.request.step)
    run = std::move(*run).ForSteps(static_cast<uint64_t>(*step), static_cast<uint64_t>(*step));
  const absl::StatusOr<v1::Dataflow> graph = BuildDataflow(*run, options.request);
  if (!graph.ok()) return Fail(graph.status());
  WarnOfLosses(*run);
  for (const std::string& warning : graph->warnings()) Warn(warning);
  return Print(options.json  ? ToJson(*graph)
               : options.dot ? DataflowDot(*graph)
                             : DataflowText(*graph, Style::For(STDOUT_FILENO)),
               STDOUT_FILENO);
}

}  // namespace

void AddDataflow(const Command::Group& group) {
  Command command(group, "dataflow", "Show which kernels read each kernel's output",
                  "run.pb --focus layer_0 --dot | dot -Tsvg > layer.svg");
  auto options = std::make_shared<DataflowOptions>();
  DataflowRequest& request = options->request;
  const CLI::Option* file =
      command.Argument("file", options->file, "A run that was recorded with --dataflow (run.pb)");
  command.Option("--focus", "NAME", request.focus, kFocus);
  CLI::Option* step =
      AddStep(command, request.step_name, [&request](int64_t number) { request.step = number; });
  command.Flag("--whole-run", request.whole_run, "Follow the whole run, and not one step")
      ->excludes(step);
  command.Pid(request.pid, "Only this process (the busiest)");
  CLI::Option* json = command.Json(options->json);
  command.Flag("--dot", options->dot, kDot)->excludes(json);
  command.Does(Reading(file, [options] { return Dataflow(*options); }));
}

}  // namespace brick::cli
