#include "cli/commands/commands.h"

#include <unistd.h>

#include <cstdio>

#include "cli/text/format.h"
#include "collector/analysis/findings/trust.h"
#include "collector/base/file.h"

namespace brick::cli {

void Warn(const std::string& message) {
  std::fprintf(stderr, "brickctl: %s\n", Printable(message).c_str());
}

void WarnOfLosses(const RunReader& run) {
  // These are the issues that show without reading the events.
  v1::Report report;
  *report.mutable_quality() =
      JudgeQuality(run, {std::vector<ProcessFacts>(run.index().streams.size())}, report);
  for (const v1::Report::Issue& issue : report.quality().issues()) {
    if (issue.code() == Issue::kCodeNames[Issue::kLeftOut]) Warn(issue.text());
  }
  // No work has been counted.
  auto& issues = *report.mutable_quality()->mutable_issues();
  if (!issues.empty() && issues.rbegin()->code() == Issue::kCodeNames[Issue::kNoGpuWork])
    issues.RemoveLast();
  if (const auto running =
          std::ranges::find(issues, Issue::kCodeNames[Issue::kRunning], &v1::Report::Issue::code);
      running != issues.end()) {
    Warn("this run is still being recorded, so only its events so far are read");
    issues.erase(running);
  }
  if (Invalidating(report, figure::kCompleteness | figure::kTotals | figure::kBricks) != nullptr) {
    Warn("this run is incomplete, and `brickctl report` says what is missing");
  }
}

int Fail(const absl::Status& status) {
  Warn(std::string(status.message()));
  return kBadInput;
}

int Print(const std::string& text, int fd) {
  FILE* stream = fd == STDERR_FILENO ? stderr : stdout;
  if (std::fwrite(text.data(), 1, text.size(), stream) == text.size() && std::fflush(stream) == 0) {
    return 0;
  }
  return Fail(SystemError("cannot write the result"));
}

}  // namespace brick::cli
