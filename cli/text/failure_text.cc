#include "cli/text/failure_text.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "cli/text/format.h"
#include "cli/text/stack_text.h"
#include "cli/text/table.h"
#include "collector/analysis/names/kernel_names.h"
#include "collector/analysis/names/vocabulary.h"
#include "collector/analysis/summary/failure_harm.h"

namespace brick::cli {
namespace {

using Report = v1::Report;

constexpr int kTracebacks = 3;
constexpr size_t kFrames = 8;
constexpr int kUnfinishedRows = 8;
constexpr size_t kPlaceColumns = 30;

std::string ShortName(const std::string& kernel) {
  return Printable(KernelName::Parse(kernel).Short());
}

std::string Headline(const Report::Failure& failure, bool names_process) {
  const std::string error = absl::StrCat(failure.error(), " (", failure.code(), ")");
  const std::string kernel = ShortName(failure.kernel());
  std::string text;
  if (!failure.found_by_added_sync()) {
    text = absl::StrCat(Printable(failure.call()), failure.has_kernel() ? " of " + kernel : "",
                        " failed with ", error);
  } else if (failure.has_kernel()) {
    text = absl::StrCat(error, " in ", kernel, ", found by the sync after its launch");
  } else {
    text = error + ", found by the sync that BRICK_SYNC added";
  }
  if (failure.count() > 1) absl::StrAppend(&text, ", ", FormatCount(failure.count()), " times");
  return names_process ? absl::StrCat(text, ", in pid ", failure.pid()) : text;
}

std::string LaunchSite(const Report::Unfinished& launch) {
  const auto own = std::ranges::find_if(launch.stack(), &v1::Location::has_line);
  if (launch.stack().empty()) return "";
  const std::string place = PlaceText(own != launch.stack().end() ? *own : launch.stack(0));
  return Truncate(place.substr(place.rfind('/') + 1), kPlaceColumns) +
         (launch.stack_is_borrowed() ? "?" : "");
}

}  // namespace

std::string FailureText(const Report& report, const Style& style) {
  int64_t unshown = report.totals().failed_call_count() -
                    (style.in_full ? 0 : report.totals().expected_failure_count());
  if (unshown == 0 || report.failures().empty()) return "";
  const size_t width = style.width;
  std::string text;
  for (int i = 0; i < std::min(kTracebacks, report.failures_size()); ++i) {
    const Report::Failure& failure = report.failures(i);
    const bool is_expected = HarmOf(failure) == Harm::kExpected;
    if (is_expected && !style.in_full) break;
    text += (i > 0 ? "\n" : "") +
            Wrap("  ",
                 (is_expected ? "Expected: " : "") + Headline(failure, report.processes_size() > 1),
                 width);
    if (!failure.path().empty()) text += "  in " + PathText(failure.path(), width - 5) + "\n";
    text += StackText(failure.stack(), kFrames, width);
    unshown -= failure.count();
  }
  if (unshown > 0) text += "\n  and " + Counted(unshown, "more", "more") + ": see --json\n";
  if (HarmOf(report.failures(0)) == Harm::kFatal && !report.failures(0).found_by_added_sync()) {
    text += Wrap(
        "  ",
        "This error comes from an earlier kernel. Run with BRICK_SYNC=immediate to find which.",
        width);
  }
  return style.Heading("FAILED CALLS (most harmful first)") + style.Verbatim(text);
}

std::string UnfinishedText(const Report& report, const Style& style) {
  // A running process always has unfinished launches that are younger than this.
  constexpr int64_t kOverdueNs = 2'000'000'000;
  const bool is_running = std::ranges::all_of(
      report.processes(),
      [](const Report::Process& process) { return process.state() == ProcessState::kRunning; });
  if (report.unfinished().empty() || (is_running && report.unfinished(0).age_ns() < kOverdueNs))
    return "";
  Table table("UNFINISHED LAUNCHES (oldest first)",
              {{"brick", Table::kLeft}, {"from", Table::kLeft}, {"age"}});
  const int shown = std::min(kUnfinishedRows, report.unfinished_size());
  for (int i = 0; i < shown; ++i) {
    const Report::Unfinished& launch = report.unfinished(i);
    std::string name = launch.has_kernel() ? ShortName(launch.kernel())
                       : launch.is_graph() ? "(a graph)"
                                           : "(a kernel)";
    if (report.processes_size() > 1) name = absl::StrCat("pid ", launch.pid(), ": ", name);
    table.AddRow({name, PathText(launch.path(), (style.width - 40) / 2), LaunchSite(launch),
                  FormatDuration(launch.age_ns())});
  }
  if (report.unfinished_count() > shown)
    table.AddRow({FormatCount(report.unfinished_count() - shown) + " others"});
  const bool has_borrowed =
      std::any_of(report.unfinished().begin(), report.unfinished().begin() + shown,
                  [](const Report::Unfinished& launch) { return launch.stack_is_borrowed(); });
  return table.Render(style) +
         style.Paragraph(
             "  ",
             absl::StrCat("These are candidates. Any of them may have finished: CUPTI withholds "
                          "the records that "
                          "share a buffer with an unfinished one, and those of a killed process's "
                          "last moments.",
                          has_borrowed
                              ? " A place with a ? is that of an earlier launch in the same brick."
                              : ""));
}

}  // namespace brick::cli
