#include "collector/diff/diff.h"

#include <unistd.h>

#include "cli/commands/inputs.h"
#include "cli/text/diff_text.h"
#include "cli/text/json.h"
#include "collector/analysis/utf8.h"
#include "collector/diff/code_diff.h"
#include "collector/diff/gate_rules.h"
#include "collector/import/open_trace.h"

namespace brick::cli {
namespace {

absl::StatusOr<Profile> ProfileOf(const std::string& file, const RunReader& run,
                                  const absl::StatusOr<SteadySteps>& steps,
                                  const ReportRequest& request) {
  absl::StatusOr<Profile> profile = steps.ok() ? Profile::Of(run, *steps, request) : steps.status();
  if (!profile.ok())
    return absl::InvalidArgumentError(file + ": " + std::string(profile.status().message()));
  return profile;
}

absl::StatusOr<v1::Diff> DiffOf(const DiffOptions& options) {
  const std::optional<double> min_change = ParseShare(options.min_change);
  if (!min_change)
    return absl::InvalidArgumentError("--min-change needs a share such as 1% or 0.01");
  const absl::StatusOr<ReportRequest> request = RequestOf(options.report);
  if (!request.ok()) return request.status();
  const absl::StatusOr<RunReader> before = OpenJob({options.before});
  if (!before.ok()) return before.status();
  const absl::StatusOr<RunReader> after = OpenJob({options.after});
  if (!after.ok()) return after.status();

  absl::StatusOr<SteadySteps> old_steps = SteadySteps::Of(*before, *request);
  absl::StatusOr<SteadySteps> new_steps = SteadySteps::Of(*after, *request);
  if (old_steps.ok() && new_steps.ok() && old_steps->is_whole != new_steps->is_whole) {
    const bool is_after = old_steps->is_whole;
    (is_after ? new_steps : old_steps) = SteadySteps::Whole(is_after ? *after : *before, *request);
  }
  if (request->to_ns && old_steps.ok() && old_steps->is_whole)
    return absl::InvalidArgumentError(
        "there is nothing to compare, as a run has no whole step before --to");
  const absl::StatusOr<Profile> old_profile =
      ProfileOf(options.before, *before, old_steps, *request);
  if (!old_profile.ok()) return old_profile.status();
  const absl::StatusOr<Profile> new_profile = ProfileOf(options.after, *after, new_steps, *request);
  if (!new_profile.ok()) return new_profile.status();

  v1::Diff diff = DiffProfiles(*old_profile, ValidUtf8(options.before), *new_profile,
                               ValidUtf8(options.after), *min_change);
  if (options.ptx.empty()) return diff;
  if (absl::Status status = AddCodeDiffs(*before, *after, options.ptx, diff); !status.ok())
    return status;
  return diff;
}

}  // namespace

int Diff(const DiffOptions& options) {
  const absl::StatusOr<v1::Diff> diff = DiffOf(options);
  if (!diff.ok()) return Fail(diff.status());
  const bool json = options.report.json || options.report.format == "json";
  return Print(json ? ToJson(*diff) : DiffText(*diff, StyleOf(options.report, STDOUT_FILENO)),
               STDOUT_FILENO);
}

}  // namespace brick::cli
