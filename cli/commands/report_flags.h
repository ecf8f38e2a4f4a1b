// The flags that the commands which read runs have in common.
#pragma once

#include "cli/commands/command.h"
#include "cli/commands/commands.h"

namespace brick::cli {

inline constexpr const char* kOneInput = "A run, a PyTorch trace or an nsys export (run.pb)";
inline constexpr const char* kOneJob = "A run, a trace, or a folder of them (run.pb)";
inline constexpr const char* kStepName =
    "The name of the range that marks a step, which is one turn of the main loop";
inline constexpr const char* kCategoryRules =
    "A file of extra rules that group kernels and ranges by their names";
inline constexpr const char* kFocus = "Only the bricks or kernels of this name";
inline constexpr const char* kDot = "Print the result for Graphviz";

// For a command whose `file` is run.pb unless it is given.
Action Reading(const CLI::Option* file, Action action);

// With digits --step picks one step, and with other text it names their ranges.
CLI::Option* AddStep(Command& command, std::string& name, const std::function<void(int64_t)>& pick);

void AddPart(Command& command, ReportOptions& options);

void AddFormat(Command& command, const std::vector<Format>& formats, ReportOptions& options);

// Returns the option of the files.
CLI::Option* AddReportOptions(Command& command, ReportOptions& options);

}  // namespace brick::cli
