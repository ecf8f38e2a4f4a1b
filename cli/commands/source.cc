#include <unistd.h>

#include <utility>

#include "cli/commands/command.h"
#include "cli/commands/commands.h"
#include "cli/commands/report_flags.h"
#include "cli/text/json.h"
#include "cli/text/source_text.h"
#include "cli/text/style.h"
#include "collector/analysis/report/source_lines.h"
#include "collector/analysis/tree/kernel_source.h"
#include "collector/analysis/tree/module_sources.h"
#include "collector/trace/import/open_trace.h"

namespace brick::cli {
namespace {

struct SourceOptions {
  std::string kernel;
  std::string file = "run.pb";
  bool has_file = false;
  bool ptx = false;
  bool all = false;
  bool json = false;
};

int Source(SourceOptions options) {
  // The other commands take their file first.
  if (access(options.file.c_str(), F_OK) != 0 && access(options.kernel.c_str(), F_OK) == 0 &&
      options.has_file) {
    std::swap(options.kernel, options.file);
  }
  const absl::StatusOr<RunReader> run = OpenTrace(options.file);
  if (!run.ok()) return Fail(run.status());
  absl::StatusOr<v1::Source> source = FindSource(*run, options.kernel, options.ptx);
  if (!source.ok()) {
    if (const v1::ModuleSources modules = FindModules(*run, options.kernel);
        !modules.modules().empty()) {
      return Print(
          options.json ? ToJson(modules) : ModulesText(modules, OutputWidth(STDOUT_FILENO)),
          STDOUT_FILENO);
    }
    std::optional<v1::Source> lines = FindSourceLines(*run, options.kernel);
    if (!lines) return Fail(source.status());
    source = *std::move(lines);
  }
  WarnOfLosses(*run);
  return Print(
      options.json ? ToJson(*source) : SourceText(*source, options.all, OutputWidth(STDOUT_FILENO)),
      STDOUT_FILENO);
}

}  // namespace

void AddSource(const Command::Group& group) {
  Command command(group, "source",
                  "Show the lines behind a kernel, a CUDA call, a brick or a finding",
                  "rmsnorm run.pb --ptx");
  auto options = std::make_shared<SourceOptions>();
  command
      .Argument("name", options->kernel,
                "A kernel's name, part of its name or hash; or a module's path, a finding's id, a "
                "CUDA call or a brick")
      ->required();
  const CLI::Option* file = command.Argument("file", options->file, kOneInput);
  command.Flag("--ptx", options->ptx, "Add a kernel's PTX, with its wasteful accesses marked");
  command.Flag("--all", options->all, "Show every match, stack, frame and set of arguments");
  command.Json(options->json);
  command.Does(Reading(file, [options, file] {
    options->has_file = !file->empty();
    return Source(*options);
  }));
}

}  // namespace brick::cli
