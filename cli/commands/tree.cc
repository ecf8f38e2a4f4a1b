#include "collector/analysis/tree/tree.h"
#include "cli/commands/command.h"
#include "cli/commands/report_flags.h"

#include <unistd.h>

#include "cli/commands/commands.h"
#include "cli/text/json.h"
#include "cli/text/style.h"
#include "cli/text/tree_text.h"
#include "collector/trace/import/open_trace.h"

namespace brick::cli {
namespace {

struct TreeOptions {
  std::string file = "run.pb";
  TreeRequest request;
  bool ascii = false;
  bool json = false;
  bool dot = false;
};

int Tree(const TreeOptions& options) {
  absl::StatusOr<RunReader> run = OpenJob({options.file});
  if (!run.ok()) return Fail(run.status());
  if (const std::optional<int64_t> step = options.request.step)
    run = std::move(*run).ForSteps(static_cast<uint64_t>(*step), static_cast<uint64_t>(*step));
  const absl::StatusOr<v1::Tree> tree = BuildTree(*run, options.request);
  if (!tree.ok()) return Fail(tree.status());
  WarnOfLosses(*run);
  return Print(options.json  ? ToJson(*tree)
               : options.dot ? TreeDot(*tree)
                             : TreeText(*tree, options.ascii, OutputWidth(STDOUT_FILENO)),
               STDOUT_FILENO);
}

}  // namespace

void AddTree(const Command::Group& group) {
  Command command(group, "tree", "Show layers, bricks, kernels and their PTX",
                  "run.pb --focus layer_0 --step 3");
  auto options = std::make_shared<TreeOptions>();
  TreeRequest& request = options->request;
  const CLI::Option* file = command.Argument("file", options->file, kOneJob);
  command.Option("--depth", "N", request.depth, "Only this many levels, from the top or the focus")
      ->check(Command::AtLeast(1));
  command.Option("--focus", "NAME", request.focus, kFocus);
  AddStep(command, request.step_name, [&request](int64_t step) { request.step = step; });
  command.Flag(
      "--critical-path", request.critical_path,
      "Mark the work that sets the step's length. Without --step, the median step is used");
  command.Ascii(options->ascii);
  CLI::Option* json = command.Json(options->json);
  command.Flag("--dot", options->dot, kDot)->excludes(json);
  command.Does(Reading(file, [options] { return Tree(*options); }));
}

}  // namespace brick::cli
