#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <absl/time/time.h>
#include <unistd.h>

#include <cmath>
#include <fstream>

#include "cli/commands/commands.h"
#include "cli/commands/progress_line.h"
#include "cli/text/report_text.h"
#include "collector/import/open_trace.h"
#include "collector/report/analyze.h"

namespace brick::cli {
namespace {

constexpr size_t kMaxRuleBytes = 1 << 20;
constexpr absl::Duration kLatest = absl::Hours(24 * 365 * 100);

absl::StatusOr<UserRules> ReadRules(const std::string& path) {
  std::ifstream file(path);
  std::string text(kMaxRuleBytes, '\0');
  if (!file.is_open() || file.read(text.data(), std::ssize(text)).bad())
    return SystemError("cannot read " + path);
  if (!file.eof()) return absl::InvalidArgumentError(path + " is too large for a file of rules");
  text.resize(static_cast<size_t>(file.gcount()));
  absl::StatusOr<UserRules> rules = UserRules::Parse(text);
  if (!rules.ok())
    return absl::InvalidArgumentError(absl::StrCat(path, ":", rules.status().message()));
  return rules;
}

// A bare number is seconds.
absl::Status ParseTime(const char* flag, const std::string& text, std::optional<int64_t>& time_ns) {
  absl::Duration time;
  if (text.empty()) return absl::OkStatus();
  if ((!absl::ParseDuration(text, &time) && !absl::ParseDuration(text + "s", &time)) ||
      time < absl::ZeroDuration() || time > kLatest) {
    return absl::InvalidArgumentError(
        absl::StrCat(flag, " needs a time such as 1.5s or 200ms, not '", text, "'"));
  }
  time_ns = absl::ToInt64Nanoseconds(time);
  return absl::OkStatus();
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

absl::StatusOr<ReportRequest> RequestOf(const ReportOptions& options) {
  ReportRequest request;
  if (!options.rules.empty()) {
    absl::StatusOr<UserRules> rules = ReadRules(options.rules);
    if (!rules.ok()) return rules.status();
    request.rules = *std::move(rules);
  }
  for (const absl::Status& status :
       {ParseTime("--from", options.from, request.from_ns),
        ParseTime("--to", options.to, request.to_ns), ParseSteps(options.steps, request.steps)}) {
    if (!status.ok()) return status;
  }
  if (request.to_ns && *request.to_ns <= request.from_ns.value_or(0))
    return absl::InvalidArgumentError("--to must be after --from");
  if (std::isnan(options.peak_tflops.value_or(0) + options.peak_gb_per_s.value_or(0) +
                 options.min_us))
    return absl::InvalidArgumentError("--peak-tflops, --peak-gbps and --min-us need numbers");
  request.peaks = {options.peak_tflops, options.peak_gb_per_s};
  request.step_name = options.step_name;
  request.devices = options.devices;
  request.brick = options.brick;
  request.kernel = options.kernel;
  request.min_ns = std::llround(options.min_us * 1000);
  return request;
}

// The files, and what was chosen of them.
std::string TitleOf(const ReportOptions& options) {
  std::string title = options.files.size() > 2 ? absl::StrCat(options.files[0], " and ",
                                                              options.files.size() - 1, " more")
                                               : absl::StrJoin(options.files, ", ");
  for (const auto& [words, value] :
       {std::pair{"from ", options.from},
        {"to ", options.to},
        {"steps ", options.steps},
        {"GPU ", absl::StrJoin(options.devices, ",")},
        {"only bricks with ", options.brick},
        {"only kernels with ", options.kernel},
        {"only work from ", options.min_us > 0 ? absl::StrCat(options.min_us, " us") : ""}}) {
    if (!value.empty()) absl::StrAppend(&title, " | ", words, value);
  }
  return title;
}

}  // namespace

absl::StatusOr<v1::Report> ReadReport(const ReportOptions& options) {
  const absl::StatusOr<ReportRequest> request = RequestOf(options);
  if (!request.ok()) return request.status();
  ProgressLine progress;
  absl::StatusOr<RunReader> run =
      OpenJob(options.files, progress.For("Reading"), [&](const absl::Status& status) {
        progress.Erase();
        Warn(absl::StrCat(status.message(), " (left out)"));
      });
  if (run.ok()) run->set_on_progress(progress.For("Analysing"));
  absl::StatusOr<v1::Report> report = run.ok() ? Analyze(*run, *request) : run.status();
  progress.Erase();
  return report;
}

int Report(const ReportOptions& options) {
  const absl::StatusOr<v1::Report> report = ReadReport(options);
  return report.ok() ? PrintReport(*report, options, STDOUT_FILENO) : Fail(report.status());
}

int PrintReport(const v1::Report& report, const ReportOptions& options, int fd) {
  if (options.json || options.format == "json")
    return Print(ReportJson(report, options.sections), fd);
  if (options.format == "csv") return Print(ReportCsv(report, options.sections), fd);
  return Print(ReportText(report, TitleOf(options), StyleOf(options, fd), options.sections), fd);
}

Style StyleOf(const ReportOptions& options, int fd) {
  Style style = options.format == "markdown" ? Style{.markdown = true} : Style::For(fd);
  style.in_full = !options.sections.empty();
  style.top_is_exact = options.top.has_value();
  style.top = options.top.value_or(style.top);
  return style;
}

}  // namespace brick::cli
