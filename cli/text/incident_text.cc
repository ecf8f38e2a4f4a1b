// The slow steps, the long waits between steps, and the lasting changes of their time.
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <cstdlib>
#include <vector>

#include "cli/text/format.h"
#include "cli/text/sections.h"
#include "cli/text/stack_text.h"
#include "collector/analysis/report/moment.h"
#include "collector/analysis/summary/rows/site_sums.h"
#include "collector/trace/model/events.h"

namespace brick::cli {
namespace {

using IncidentRow = v1::Report::Steps::Incident;

// The first screen has only those that nobody would take for noise.
constexpr size_t kMostIncidents = 5;
constexpr int64_t kStallFactor = 2;
constexpr int64_t kLeastStallNs = 5'000'000;
// In a shorter run a time of day helps nobody.
constexpr double kShortestTimedRunNs = 1e9;

bool IsAStall(const IncidentRow& row) {
  return row.ns() / kStallFactor >= row.usual_ns() &&
         WrappingSub(row.ns(), row.usual_ns()) >= kLeastStallNs;
}

class IncidentWriter {
 public:
  IncidentWriter(const v1::Report& report, const Style& style)
      : steps_(report.steps()),
        style_(style),
        has_peers_(report.processes_size() > 1),
        has_times_(report.has_earlier() ||
                   static_cast<double>(steps_.period_ns()) * static_cast<double>(steps_.count()) >=
                       kShortestTimedRunNs) {}

  std::string Slow() const {
    std::vector<std::string> lines;
    for (const IncidentRow& row : steps_.slow()) {
      const bool is_the_slowest = steps_.has_slowest() && &row == &steps_.slow(0) &&
                                  row.has_index() && row.index() == steps_.slowest().index();
      if (style_.in_full || is_the_slowest || IsAStall(row)) lines.push_back(SlowStep(row));
    }
    if (lines.empty() && steps_.has_slowest() && steps_.changes().empty()) {
      IncidentRow row;
      row.set_index(steps_.slowest().index());
      row.set_ns(steps_.slowest().ns());
      row.set_usual_ns(steps_.slowest().median_ns());
      *row.mutable_differences() = steps_.slowest().differences();
      *row.mutable_sites() = steps_.slowest().sites();
      lines.push_back(SlowStep(row));
    }
    return Paragraphs("SLOWEST  ", lines);
  }

  std::string Waits() const {
    std::vector<std::string> lines;
    for (const IncidentRow& row : steps_.waits()) {
      if (!style_.in_full && !IsAStall(row)) continue;
      lines.push_back(absl::StrCat("Step ", row.index(), " began after a wait of ",
                                   FormatDuration(row.ns()), When(row, " from "),
                                   ", against the usual ", FormatDuration(row.usual_ns()),
                                   Causes(row)));
    }
    return Paragraphs("WAITS    ", lines);
  }

  std::string Changes() const {
    std::vector<std::string> lines;
    for (const IncidentRow& row : steps_.changes()) {
      lines.push_back(absl::StrCat(
          "From step ", row.index(), When(row, " at "),
          row.is_between_steps() ? " on, the wait before a step takes " : " on, a step takes ",
          FormatDuration(row.ns()), " instead of ", FormatDuration(row.usual_ns()), Causes(row)));
    }
    return Paragraphs("CHANGE   ", lines);
  }

 private:
  std::string SlowStep(const IncidentRow& row) const {
    return absl::StrCat(row.has_index() ? absl::StrCat("Step ", row.index()) : "An untraced step",
                        When(row, " at "), " took ", FormatDuration(row.ns()),
                        " against a median of ", FormatDuration(row.usual_ns()),
                        row.has_index() ? Causes(row) : ".");
  }

  std::string When(const IncidentRow& row, const char* word) const {
    return has_times_ && row.has_start_unix_ns() ? word + FormatTimeOfDay(row.start_unix_ns()) : "";
  }

  std::string Causes(const IncidentRow& row) const {
    return Differences(row) + (row.is_deleted() ? " Its events are deleted." : "");
  }

  std::string Differences(const IncidentRow& row) const {
    std::vector<std::string> parts;
    for (const v1::Report::Steps::Difference& difference : row.differences()) {
      const int64_t ns = difference.extra_ns();
      const bool is_work = difference.count() > 0 || difference.median_count() > 0;
      parts.push_back(absl::StrCat(FormatDuration(ns < 0 ? WrappingSub(0, ns) : ns),
                                   ns < 0 ? " less " : " more ", is_work ? "in " : "",
                                   difference.name()));
      if (difference.count() != difference.median_count()) {
        absl::StrAppend(&parts.back(), " (", Counted(difference.count(), "call", "calls"),
                        " against ", difference.median_count(), ")");
      }
    }
    if (parts.empty()) return ". No kernel, copy or idle cause explains much of the difference.";
    const std::string owner = !has_peers_      ? ""
                              : row.has_rank() ? absl::StrCat("rank ", row.rank(), " has ")
                              : row.has_pid()  ? absl::StrCat("pid ", row.pid(), " has ")
                                               : "";
    std::string lines;
    for (const v1::Site& site : row.sites()) {
      const std::string states = StatesText(site);
      absl::StrAppend(&lines, lines.empty() ? " The GPU waits " : ", and ",
                      FormatDuration(site.idle_ns()), " longer ",
                      site.is_next_launch() ? "" : "for ", SiteText(site),
                      states.empty() ? "" : " (" + states + ")");
    }
    return absl::StrCat(": ", owner, absl::StrJoin(parts, "; "), ".", lines,
                        lines.empty() ? "" : ".");
  }

  std::string Paragraphs(const std::string& label, std::vector<std::string> lines) const {
    if (const size_t count = lines.size(); !style_.in_full && count > kMostIncidents) {
      lines.resize(kMostIncidents);
      absl::StrAppend(&lines.back(), " --section steps has ", count - kMostIncidents, " more.");
    }
    std::string text;
    for (const std::string& line : lines) text += style_.Paragraph(label, line);
    return text;
  }

  const v1::Report::Steps& steps_;
  const Style& style_;
  bool has_peers_;
  bool has_times_;
};

}  // namespace

std::string IncidentsText(const v1::Report& report, const Style& style) {
  const IncidentWriter writer(report, style);
  return writer.Changes() + writer.Slow() + writer.Waits();
}

}  // namespace brick::cli
