#include "collector/analysis/diff/diff.h"
#include "cli/commands/command.h"
#include "cli/commands/commands.h"
#include "cli/commands/report_flags.h"

#include <unistd.h>

#include "cli/commands/inputs.h"
#include "cli/text/diff_text.h"
#include "cli/text/json.h"
#include "collector/analysis/diff/code_diff.h"
#include "collector/analysis/diff/gate_rules.h"
#include "collector/base/turns.h"
#include "collector/base/utf8.h"
#include "collector/trace/import/open_trace.h"

namespace brick::cli {
namespace {

struct DiffOptions {
  std::string before;
  std::string after;
  std::string min_change = "1%";
  std::string ptx;
  ReportOptions report;
};

absl::StatusOr<Profile> ProfileOf(const std::string& file, const RunReader& run,
                                  const ReportRequest& request, Profile::Counting counting) {
  absl::StatusOr<Profile> profile = Profile::Of(run, request, counting);
  if (!profile.ok())
    return absl::InvalidArgumentError(file + ": " + std::string(profile.status().message()));
  return profile;
}

absl::StatusOr<v1::Diff> DiffOf(const DiffOptions& options) {
  const std::optional<double> min_change = ParseShare(options.min_change);
  if (!min_change)
    return absl::InvalidArgumentError("--min-change needs a share such as 1% or 0.01");
  absl::StatusOr<ReportRequest> request = RequestOf(options.report);
  if (!request.ok()) return request.status();
  request->judges_steps = false;
  const absl::StatusOr<RunReader> before = OpenJob({options.before}, {}, StoredPart::kProfile);
  if (!before.ok()) return before.status();
  const absl::StatusOr<RunReader> after = OpenJob({options.after}, {}, StoredPart::kProfile);
  if (!after.ok()) return after.status();

  using enum Profile::Counting;
  absl::StatusOr<Profile> old_profile;
  absl::StatusOr<Profile> new_profile;
  OnHalvesOfTheCores([&] { old_profile = ProfileOf(options.before, *before, *request, kSteps); },
                     [&] { new_profile = ProfileOf(options.after, *after, *request, kSteps); });
  if (!old_profile.ok()) return old_profile.status();
  if (old_profile->is_whole && !(new_profile.ok() && new_profile->is_whole))
    new_profile = ProfileOf(options.after, *after, *request, kWhole);
  if (!new_profile.ok()) return new_profile.status();
  if (request->to && new_profile->is_whole)
    return absl::InvalidArgumentError(
        "there is nothing to compare, as a run has no whole step before --to");
  if (new_profile->is_whole && !old_profile->is_whole)
    old_profile = ProfileOf(options.before, *before, *request, kWhole);
  if (!old_profile.ok()) return old_profile.status();

  v1::Diff diff = DiffProfiles(*old_profile, ValidUtf8(options.before), *new_profile,
                               ValidUtf8(options.after), *min_change);
  if (options.ptx.empty()) return diff;
  if (absl::Status status = AddCodeDiffs(*before, *after, options.ptx, diff); !status.ok())
    return status;
  return diff;
}

int Diff(const DiffOptions& options) {
  const absl::StatusOr<v1::Diff> diff = DiffOf(options);
  if (!diff.ok()) return Fail(diff.status());
  return Print(options.report.IsJson() ? ToJson(*diff)
                                       : DiffText(*diff, StyleOf(options.report, STDOUT_FILENO)),
               STDOUT_FILENO);
}

}  // namespace

void AddDiff(const Command::Group& group) {
  Command command(group, "diff", "Say whether a run got faster, and why",
                  "main.pb branch.pb --format markdown");
  auto options = std::make_shared<DiffOptions>();
  command.Argument("before", options->before, "A run, a trace, or a folder of them")->required();
  command.Argument("after", options->after, "The one to compare it with, in any format")
      ->required();
  AddPart(command, options->report);
  command.Option("--min-change", "SHARE", options->min_change, "A smaller change is noise (1%)");
  command.Option("--ptx", "KERNEL", options->ptx, "Also show how this kernel's PTX differs");
  command.Option("--category-rules,--rules", "FILE", options->report.rules, kCategoryRules);
  command.Top(options->report.top);
  AddFormat(command, {Format::kText, Format::kJson, Format::kMarkdown}, options->report);
  command.Does([options] { return Diff(*options); });
}

}  // namespace brick::cli
