#include "cli/commands/dataflow.h"

#include <unistd.h>

#include "cli/commands/commands.h"
#include "cli/text/dataflow_text.h"
#include "cli/text/json.h"
#include "collector/import/open_trace.h"

namespace brick::cli {

int Dataflow(const DataflowOptions& options) {
  const absl::StatusOr<RunReader> run = OpenTrace(options.file);
  if (!run.ok()) return Fail(run.status());
  const absl::StatusOr<v1::Dataflow> graph = BuildDataflow(*run, options.request);
  if (!graph.ok()) return Fail(graph.status());
  WarnOfLosses(*run);
  for (const std::string& warning : graph->warnings()) Warn(warning);
  return Print(options.json  ? ToJson(*graph)
               : options.dot ? DataflowDot(*graph)
                             : DataflowText(*graph, Style::For(STDOUT_FILENO)),
               STDOUT_FILENO);
}

}  // namespace brick::cli
