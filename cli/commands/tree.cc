#include "collector/tree/tree.h"

#include <unistd.h>

#include "cli/commands/commands.h"
#include "cli/text/json.h"
#include "cli/text/style.h"
#include "cli/text/tree_text.h"
#include "collector/import/open_trace.h"

namespace brick::cli {

int Tree(const TreeOptions& options) {
  const absl::StatusOr<RunReader> run = OpenTrace(options.file);
  if (!run.ok()) return Fail(run.status());
  const absl::StatusOr<v1::Tree> tree = BuildTree(*run, options.request);
  if (!tree.ok()) return Fail(tree.status());
  WarnOfLosses(*run);
  return Print(options.json  ? ToJson(*tree)
               : options.dot ? TreeDot(*tree)
                             : TreeText(*tree, options.ascii, OutputWidth(STDOUT_FILENO)),
               STDOUT_FILENO);
}

}  // namespace brick::cli
