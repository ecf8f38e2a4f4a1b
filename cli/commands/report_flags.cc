#include "cli/commands/report_flags.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <unistd.h>

#include <cerrno>

namespace brick::cli {

Action Reading(const CLI::Option* file, Action action) {
  return [file, action = std::move(action)] {
    if (!file->empty() || access("run.pb", F_OK) == 0 || errno != ENOENT) return action();
    return Fail(absl::NotFoundError(
        "there is no run.pb here: name a file, or record one with `brickctl run -- ./app`"));
  };
}

CLI::Option* AddStep(Command& command, std::string& name,
                     const std::function<void(int64_t)>& pick) {
  CLI::Option* by_name = command.Option("--step-name", "NAME", name, kStepName);
  const auto take = [&name, pick, by_name](const std::string& text) {
    int64_t number = 0;
    if (text.starts_with('-') && absl::SimpleAtoi(text, &number))
      throw CLI::ValidationError("--step", "steps are counted from 0");
    if (absl::SimpleAtoi(text, &number)) return pick(number);
    if (!by_name->empty())
      throw CLI::ValidationError("--step", "it needs a number beside --step-name");
    name = text;
  };
  return command.app()
      .add_option_function<std::string>(
          "--step", take, "Only this step, counted from 0. A name here acts as --step-name")
      ->type_name("N");
}

void AddPart(Command& command, ReportOptions& options) {
  AddStep(command, options.step_name,
          [&options](int64_t step) { options.steps = absl::StrCat(step); });
  command.Option("--steps", "A:B", options.steps, "Only these steps, counted from 0");
  CLI::Option* from =
      command.Option("--from", "TIME", options.from,
                     "Only from this time: 1.5s after the start, -6m before the end, or 10:43");
  command.Option("--to", "TIME", options.to, "Only up to this time");
  command.Option("--last", "TIME", options.last, "Only the end of the run, as in 5m")
      ->excludes(from);
}

void AddFormat(Command& command, const std::vector<Format>& formats, ReportOptions& options) {
  CLI::Option* format = command.Choice("--format", formats, options.format, "How to print (text)");
  command.Json(options.json)->excludes(format);
}

CLI::Option* AddReportOptions(Command& command, ReportOptions& options) {
  CLI::Option* files = command.Argument(
      "file", options.files, "Runs, PyTorch traces or nsys exports, or a folder of them (run.pb)");
  AddFormat(command, {Format::kText, Format::kJson, Format::kCsv, Format::kMarkdown}, options);
  command.Top(options.top);
  command.Option("--category-rules,--rules", "FILE", options.rules, kCategoryRules);
  AddPart(command, options);
  command.Option("--devices,--device", "LIST", options.devices, "Only these GPUs, as in 0,2")
      ->delimiter(',');
  command.Option("--brick", "TEXT", options.brick,
                 "Limit the tables to bricks (named ranges) whose name contains TEXT");
  command.Option("--kernel", "TEXT", options.kernel,
                 "Limit the tables to kernels whose name contains TEXT");
  command
      .Option("--min-us", "N", options.min_us,
              "Limit the tables to GPU operations of at least N microseconds")
      ->check(Command::Explained(CLI::Range(0.0, 1e12), "a number from 0 to 1e12"));
  command
      .Option("--peak-tflops", "N", options.peak_tflops,
              "The GPU's peak TFLOP/s for the roofline, for every precision")
      ->check(Command::Explained(CLI::Range(1e-6, 1e9), "a number from 1e-6 to 1e9"));
  command
      .Option("--peak-gbps", "N", options.peak_gb_per_s,
              "The GPU's peak memory bandwidth for the roofline, in GB/s")
      ->check(Command::Explained(CLI::Range(1e-6, 1e12), "a number from 1e-6 to 1e12"));
  return files;
}

}  // namespace brick::cli
