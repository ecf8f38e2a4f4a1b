#include "cli/commands/inputs.h"

#include "cli/text/report_text.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <cmath>
#include <fstream>

namespace brick::cli {
namespace {

constexpr size_t kMaxRuleBytes = 1 << 20;

absl::StatusOr<UserRules> ReadRules(const std::string& path) {
  const absl::StatusOr<std::string> text = ReadRuleFile(path);
  if (!text.ok()) return text.status();
  absl::StatusOr<UserRules> rules = UserRules::Parse(*text);
  if (!rules.ok())
    return absl::InvalidArgumentError(absl::StrCat(path, ":", rules.status().message()));
  return rules;
}

absl::Status ParseTime(const char* flag, const std::string& text, std::optional<Moment>& moment) {
  if (text.empty()) return absl::OkStatus();
  moment = Moment::Parse(text);
  return moment ? absl::OkStatus()
                : absl::InvalidArgumentError(absl::StrCat(
                      flag, " needs a time such as 1.5s, -6m or 10:43, not '", text, "'"));
}

absl::Status ParseLast(const std::string& text, std::optional<Moment>& from) {
  if (text.empty()) return absl::OkStatus();
  from = Moment::Parse("-" + text);
  return from && from->base == Moment::kLastEvent && from->ns < 0
             ? absl::OkStatus()
             : absl::InvalidArgumentError("--last needs a length such as 5m, not '" + text + "'");
}

// "3", "3:7", "3:" or ":7". A dash or two dots do as well as the colon.
absl::Status ParseSteps(std::string text, std::optional<ReportRequest::StepRange>& steps) {
  if (text.empty()) return absl::OkStatus();
  if (const size_t dots = text.find(".."); dots != std::string::npos) text.replace(dots, 2, ":");
  const std::vector<std::string> ends = absl::StrSplit(text, absl::ByAnyChar(":-"));
  ReportRequest::StepRange& range = steps.emplace(ReportRequest::StepRange{});
  if (ends.size() > 2 || (!ends.front().empty() && !absl::SimpleAtoi(ends.front(), &range.first)) ||
      (!ends.back().empty() && !absl::SimpleAtoi(ends.back(), &range.last)) ||
      range.last < range.first) {
    return absl::InvalidArgumentError("--steps needs a step or a range such as 2:5, not '" + text +
                                      "'");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::string> ReadRuleFile(const std::string& path) {
  std::ifstream file(path);
  std::string text(kMaxRuleBytes, '\0');
  if (!file.is_open() || file.read(text.data(), std::ssize(text)).bad())
    return SystemError("cannot read " + path);
  if (!file.eof()) return absl::InvalidArgumentError(path + " is too large for a file of rules");
  text.resize(static_cast<size_t>(file.gcount()));
  return text;
}

absl::StatusOr<ReportRequest> RequestOf(const ReportOptions& options) {
  ReportRequest request;
  if (!options.rules.empty()) {
    absl::StatusOr<UserRules> rules = ReadRules(options.rules);
    if (!rules.ok()) return rules.status();
    request.rules = *std::move(rules);
  }
  for (const absl::Status& status :
       {ParseTime("--from", options.from, request.from), ParseLast(options.last, request.from),
        ParseTime("--to", options.to, request.to), ParseSteps(options.steps, request.steps)}) {
    if (!status.ok()) return status;
  }
  if (const Moment from = request.from.value_or(Moment());
      request.to && request.to->base == Moment::kFirstEvent && from.base == Moment::kFirstEvent &&
      request.to->ns <= from.ns)
    return absl::InvalidArgumentError("--to must be after --from");
  if (std::isnan(options.peak_tflops.value_or(0) + options.peak_gb_per_s.value_or(0) +
                 options.min_us))
    return absl::InvalidArgumentError("--peak-tflops, --peak-gbps and --min-us need numbers");
  request.peaks = {options.peak_tflops, options.peak_gb_per_s};
  request.needs_ptx = NeedPtx(options.sections);
  request.predicts =
      options.sections.empty() || std::ranges::count(options.sections, "findings") > 0;
  request.step_name = options.step_name;
  request.devices = options.devices;
  request.subset = {options.brick, options.kernel, std::llround(options.min_us * 1000)};
  return request;
}

}  // namespace brick::cli
