#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "cli/commands/command.h"
#include "cli/commands/commands.h"
#include "cli/commands/inputs.h"
#include "cli/commands/report_flags.h"
#include "cli/text/check_text.h"
#include "cli/text/json.h"
#include "collector/analysis/diff/gate.h"
#include "collector/analysis/diff/gate_rules.h"
#include "collector/base/utf8.h"
#include "collector/trace/import/open_trace.h"

namespace brick::cli {
namespace {

struct CheckOptions {
  std::string file = "run.pb";
  std::vector<std::pair<std::string, std::string>> rules;  // Each flag's name and value.
  std::vector<std::string> rule_files;
  std::string junit;
  ReportOptions report;
};

constexpr int kFailed = 1;

absl::StatusOr<Gate> GateOf(const CheckOptions& options) {
  Gate gate;
  for (const std::string& path : options.rule_files) {
    const absl::StatusOr<std::string> text = ReadRuleFile(path);
    if (!text.ok()) return text.status();
    if (const absl::Status status = gate.AddLines(*text, std::filesystem::path(path).parent_path());
        !status.ok())
      return absl::InvalidArgumentError(path + ":" + std::string(status.message()));
  }
  for (const auto& [rule, value] : options.rules) {
    if (absl::Status status = gate.Add(rule, value); !status.ok()) return status;
  }
  if (absl::Status status = gate.Validate(); !status.ok()) return status;
  std::vector<std::string> inputs = options.rule_files;
  inputs.push_back(options.file);
  for (const Gate::Baseline& baseline : gate.baselines) inputs.push_back(baseline.file);
  for (const std::string& input : inputs) {
    if (std::error_code ignored; std::filesystem::equivalent(input, options.junit, ignored))
      return absl::InvalidArgumentError("--junit would overwrite the input " + input);
  }
  return gate;
}

absl::StatusOr<Profile> ReadBaseline(const std::string& path, ReportRequest request) {
  request.judges_steps = false;
  const absl::StatusOr<RunReader> run = OpenJob({path}, {}, StoredPart::kProfile);
  return run.ok() ? Profile::Of(*run, request, Profile::Counting::kStepsIfNamed) : run.status();
}

absl::StatusOr<v1::Check> CheckOf(const CheckOptions& options) {
  const absl::StatusOr<Gate> gate = GateOf(options);
  if (!gate.ok()) return gate.status();
  absl::StatusOr<ReportRequest> request = RequestOf(options.report);
  if (!request.ok()) return request.status();
  request->needs_ptx = false;
  const absl::StatusOr<RunReader> run = OpenJob({options.file}, {}, StoredPart::kProfile);
  if (!run.ok()) return run.status();
  std::vector<std::optional<Profile>> baselines(gate->baselines.size());
  for (size_t i = 0; i < baselines.size(); ++i) {
    if (gate->baselines[i].rate) continue;
    absl::StatusOr<Profile> baseline = ReadBaseline(gate->baselines[i].file, *request);
    if (!baseline.ok()) return baseline.status();
    baselines[i] = *std::move(baseline);
  }
  return CheckRun(*run, *request, *gate, baselines);
}

// An error must not leave an earlier result for CI to read. Any other file may be an input.
void RemoveEarlierJunit(const std::string& path) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return;
  const std::string empty = CheckJunit(v1::Check());
  const std::string ours = empty.substr(0, empty.find("\" tests="));
  std::string start(ours.size(), '\0');
  std::ifstream(path).read(start.data(), std::ssize(start));
  if (start == ours) std::filesystem::remove(path, ignored);
}

int Check(const CheckOptions& options) {
  absl::StatusOr<v1::Check> check = CheckOf(options);
  if (!check.ok()) {
    RemoveEarlierJunit(options.junit);
    return Fail(check.status());
  }
  check->set_file(ValidUtf8(options.file));
  if (const int status =
          Print(options.report.json ? ToJson(*check) : CheckText(*check, Style::For(STDOUT_FILENO)),
                STDOUT_FILENO))
    return status;
  if (!options.junit.empty() && !(std::ofstream(options.junit) << CheckJunit(*check) << std::flush))
    return Fail(SystemError("cannot write " + options.junit));
  return check->passed() ? 0 : kFailed;
}

}  // namespace

void AddCheck(const Command::Group& group) {
  Command command(group, "check", "Fail if a run breaks the limits that you give, as a gate for CI",
                  "run.pb --baseline main.pb --max-regression 5% --max-syncs 2");
  auto options = std::make_shared<CheckOptions>();
  const CLI::Option* file = command.Argument("file", options->file, kOneJob);
  for (const auto& [name, placeholder, help] : GateRule::kSyntax) {
    const std::string rule = name;
    if (*placeholder == '\0') {
      command.app().add_flag_callback(
          "--" + rule, [options, rule] { options->rules.emplace_back(rule, ""); }, help);
      continue;
    }
    const auto add = [options, rule](const std::vector<std::string>& values) {
      for (const std::string& value : values) options->rules.emplace_back(rule, value);
    };
    command.app()
        .add_option_function<std::vector<std::string>>("--" + rule, add, help)
        ->type_name(placeholder)
        ->allow_extra_args(false);
  }
  command.Option("--rules", "FILE", options->rule_files, "A file of these rules, one a line");
  AddPart(command, options->report);
  command.Option("--category-rules", "FILE", options->report.rules, kCategoryRules);
  command.Option("--junit", "FILE", options->junit, "Also write JUnit XML");
  command.Json(options->report.json);
  command.Does(Reading(file, [options] { return Check(*options); }));
}

}  // namespace brick::cli
