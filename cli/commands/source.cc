#include <unistd.h>

#include <utility>

#include "cli/commands/commands.h"
#include "cli/text/json.h"
#include "cli/text/source_text.h"
#include "cli/text/style.h"
#include "collector/import/open_trace.h"
#include "collector/tree/kernel_source.h"
#include "collector/tree/module_sources.h"

namespace brick::cli {

int Source(SourceOptions options) {
  // The other commands take their file first.
  if (access(options.file.c_str(), F_OK) != 0 && access(options.kernel.c_str(), F_OK) == 0 &&
      options.has_file) {
    std::swap(options.kernel, options.file);
  }
  const absl::StatusOr<RunReader> run = OpenTrace(options.file);
  if (!run.ok()) return Fail(run.status());
  const absl::StatusOr<v1::Source> source = FindSource(*run, options.kernel, options.ptx);
  if (!source.ok()) {
    const v1::ModuleSources modules = FindModules(*run, options.kernel);
    if (modules.modules().empty()) return Fail(source.status());
    return Print(options.json ? ToJson(modules) : ModulesText(modules, OutputWidth(STDOUT_FILENO)),
                 STDOUT_FILENO);
  }
  WarnOfLosses(*run);
  return Print(
      options.json ? ToJson(*source) : SourceText(*source, options.all, OutputWidth(STDOUT_FILENO)),
      STDOUT_FILENO);
}

}  // namespace brick::cli
