#include "cli/text/whatif_text.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <functional>
#include <map>

#include "cli/text/format.h"
#include "cli/text/table.h"
#include "collector/analysis/names/brick_rules.h"
#include "collector/analysis/replay/forecaster.h"
#include "collector/analysis/summary/rows/places.h"

namespace brick::cli {
namespace {

using PathPart = v1::WhatIf::Part;

constexpr size_t kBrickRows = 6;

int64_t LengthOf(const v1::WhatIf& result) {
  int64_t ns = 0;
  for (const PathPart& part : result.critical_path()) ns += part.ns();
  return ns;
}

std::string TimeLines(const v1::WhatIf& result, const Style& style) {
  const char* what = result.has_step() ? "step" : "span";
  std::string text = style.Paragraph(
      "RECORDED    ",
      FormatDuration(result.step_ns()) +
          (result.has_step()
               ? absl::StrCat(" for step ", result.step(),
                              ", the median of the steps that are not warm-up")
               : " from the first GPU work to the last, as the run has no steady steps"));
  text += style.Paragraph(
      "REPLAYED    ",
      absl::StrFormat("%s when brick replays it with no change (%+.1f%%)",
                      FormatDuration(result.replayed_step_ns()),
                      Percent(result.replayed_step_ns() - result.step_ns(), result.step_ns())));
  for (const std::string& change : result.changes())
    text += style.Paragraph("CHANGE      ", change);
  if (result.has_no_prediction())
    return text + style.Paragraph("PREDICTED   ", "Nothing: " + result.no_prediction() + ".");
  if (result.changes().empty()) return text;
  const std::string low = FormatDuration(result.predicted_low_ns());
  const std::string high = FormatDuration(result.predicted_high_ns());
  std::string line = absl::StrFormat(
      "%s (%+.0f%%)%s", replay::DescribeEffect(what, result.step_ns(), result.predicted_step_ns()),
      Percent(result.predicted_step_ns() - result.step_ns(), result.step_ns()),
      low == high ? "" : absl::StrCat(", likely between ", low, " and ", high));
  if (result.has_mean_step_ns()) {
    absl::StrAppend(&line, ". The slow steps gain more: ",
                    replay::DescribeEffect("mean step", result.mean_step_ns(),
                                           result.predicted_mean_step_ns()));
  }
  return text + style.Paragraph("PREDICTED   ", line);
}

// The longest few, and the rest in one row, so that they add up.
std::string Sums(const std::string& title, std::vector<Place> rows, size_t top, int64_t all_ns,
                 const Style& style) {
  if (rows.size() > top + (style.top_is_exact ? 0 : 1)) {
    Tally rest;
    for (size_t i = top; i < rows.size(); ++i) rest += {1, rows[i].ns};
    rows.resize(top);
    rows.push_back({Counted(rest.count, "other", "others"), rest.gpu_ns});
  }
  Table table(title, {{"time"}, {"share"}});
  for (const Place& row : rows)
    table.AddRow({row.Label(), FormatDuration(row.ns), FormatPercent(Percent(row.ns, all_ns))});
  return table.Render(style);
}

std::vector<Place> Grouped(const v1::WhatIf& result,
                           const std::function<std::string(const PathPart&)>& name_of) {
  std::map<std::string, int64_t> sums_ns;
  for (const PathPart& part : result.critical_path()) sums_ns[name_of(part)] += part.ns();
  return Ranked(sums_ns);
}

// The parts are grouped as the report groups idle time.
std::vector<Place> ByBrick(const v1::WhatIf& result) {
  v1::Report report;
  for (const PathPart& part : result.critical_path()) {
    v1::Report::Idle& row = *report.add_idle();
    row.set_cause(WordFor(Cause::kUntraced));
    row.set_name("in no brick");
    *row.mutable_path() = part.path();
    row.set_ns(part.ns());
  }
  return IdlePlaces(report, [](const v1::Report::Idle& row) { return row.ns(); });
}

std::string PathTables(const v1::WhatIf& result, const Style& style) {
  const int64_t ns = LengthOf(result);
  const auto label = [](const PathPart& part) {
    return absl::StrFormat(
        "%-11s %s", part.kind(),
        part.kind() == PathKind::kHost ? WithoutIndexes(part.name()) : part.name());
  };
  std::string text =
      Sums(absl::StrCat("CRITICAL PATH", result.changes().empty() ? "" : " AFTERWARDS", " (",
                        FormatDuration(ns), ")"),
           Grouped(result, label), style.top, ns, style);
  const size_t top = style.top_is_exact ? style.top : kBrickRows;
  if (const std::vector<Place> bricks = ByBrick(result); bricks.size() > 1)
    text += Sums("BY BRICK (named range)", bricks, top, ns, style);
  if (!result.critical_path().empty() && result.critical_path(0).has_rank()) {
    const auto rank = [](const PathPart& part) { return absl::StrCat("rank ", part.rank()); };
    text += Sums("BY RANK", Grouped(result, rank), top, ns, style);
  }
  return text;
}

}  // namespace

std::string WhatIfText(const v1::WhatIf& result, const Style& style) {
  std::string text = TimeLines(result, style);
  text += style.Paragraph(
      "BOTTLENECK  ",
      (result.changes().empty() ? "As recorded: " : "After the change: ") + result.bottleneck());
  text += "\n" + PathTables(result, style);
  if (!result.assumptions().empty())
    text += "\n" + style.Paragraph("ASSUMED     ", absl::StrJoin(result.assumptions(), " "));
  return text;
}

}  // namespace brick::cli
