// The tabs that say why a job is slow, and what to do.
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <array>
#include <map>
#include <ranges>
#include <set>

#include "cli/text/format.h"
#include "cli/text/stack_text.h"
#include "cli/top/pane.h"
#include "cli/top/tabs.h"
#include "collector/analysis/findings/verdict.h"
#include "collector/analysis/names/category.h"
#include "collector/analysis/names/kernel_names.h"
#include "collector/analysis/names/vocabulary.h"
#include "collector/analysis/summary/failure_harm.h"
#include "collector/analysis/summary/rows/site_sums.h"

namespace brick::cli::top {
namespace {

using Report = v1::Report;

struct CauseText {
  const char* name;
  const char* title;
  const char* meaning;
};

constexpr auto kCauses = std::to_array<CauseText>({
    {WordFor(Cause::kRange), "host code inside named ranges",
     "The launching thread was in a range, and in no CUDA call."},
    {WordFor(Cause::kUntraced), "untraced host code",
     "The launching thread was in no range but the step's, and in no CUDA call. Add NVTX ranges to "
     "see where."},
    {WordFor(Cause::kLaunch), "launch calls", "The launching thread was inside a launch call."},
    {WordFor(Cause::kSync), "returning from syncs",
     "The launching thread was still inside a synchronize call."},
    {WordFor(Cause::kCopy), "copy calls", "The launching thread was inside a copy call."},
    {WordFor(Cause::kAllocation), "allocating and freeing",
     "The launching thread was allocating or freeing memory."},
    {WordFor(Cause::kJit), "JIT and module loading",
     "The launching thread was compiling or loading a module."},
    {WordFor(Cause::kQueueFull), "a full launch queue",
     "The launching thread was waiting for room in the driver's command buffer."},
    {WordFor(Cause::kProfiler), "profiler overhead",
     "The launching thread was doing CUPTI's own work."},
    {WordFor(Cause::kHostFunction), "host functions",
     "The next work had been launched, and waited for a host function on its stream."},
    {WordFor(Cause::kCall), "other CUDA calls",
     "The launching thread was inside another CUDA call."},
    {WordFor(Cause::kQueued), "work already queued",
     "The next work had been launched, so this is no fault of the host."},
    {WordFor(Cause::kUnknown), "no launch on record",
     "The work that ended the gap has no launch on record."},
});

const CauseText& CauseOf(const std::string& name) {
  const auto* cause = std::ranges::find(kCauses, name, &CauseText::name);
  return cause == kCauses.end() ? kCauses.back() : *cause;
}

// A range's name is the end of its path, and some causes have no name of their own.
std::string PlaceOf(const Report::Idle& row) {
  const bool is_call = row.cause() != Cause::kRange && row.cause() != Cause::kUntraced &&
                       row.cause() != Cause::kQueued && row.cause() != Cause::kUnknown;
  auto path = row.path();
  if (is_call) *path.Add() = row.name();
  return path.empty() ? "in no brick" : WholePath(path);
}

void AddLines(const Report& report, const Report::Idle& row, std::vector<Pane::Part>& lines) {
  for (const Report::Idle::Part& part : row.parts()) {
    if (part.has_site() && std::cmp_less(part.site(), report.host_sites_size()))
      lines.push_back({SiteText(report.host_sites(static_cast<int>(part.site()))), part.ns()});
  }
}

void Describe(const v1::Site& site, Pane& pane) {
  pane.Text(site.is_next_launch()
                ? "The host was in code that could not be sampled, on its way to this launch."
                : "The host was at this line, or in a call that it makes, while the GPU waited.");
  pane.Field("Line", site.has_line() ? absl::StrCat(site.file(), ":", site.line()) : site.file());
  pane.Field("Source", site.source());
  pane.Field("Host was", StatesText(site));
}

void Describe(const Report& report, const Report::Idle& row, Pane& pane) {
  pane.Text(CauseOf(row.cause()).meaning);
  pane.Field("Host in", row.name());
  pane.Field("Bricks", WholePath(row.path()));
  pane.Field("Idle",
             {FormatDuration(row.ns()),
              If(row.stall_ns() > 0, FormatDuration(row.stall_ns()) + " in gaps of 1 ms or more"),
              If(row.warm_up_ns() > 0, FormatDuration(row.warm_up_ns()) + " in warm-up")});
  std::vector<Pane::Part> lines;
  AddLines(report, row, lines);
  pane.Parts("By line", lines, row.ns());
}

// Layers repeat, so the innermost brick says more than the whole path.
void Describe(const Report& report, const CauseText& cause, int64_t idle_ns, Pane& pane) {
  pane.Text(cause.meaning);
  std::vector<Pane::Part> bricks;
  for (const Report::Idle& row : report.idle()) {
    if (&CauseOf(row.cause()) == &cause)
      bricks.push_back({row.path().empty() ? "no brick" : *row.path().rbegin(), row.ns()});
  }
  pane.Parts("By innermost brick", bricks, idle_ns);
}

void DescribeVerdict(const Report& report, Pane& pane) {
  pane.Field("Verdict", report.verdict().text());
  const Report::Steps& steps = report.steps();
  if (steps.has_count()) {
    pane.Field("Steps",
               {FormatCount(steps.count()), "mean " + FormatDuration(steps.mean_ns()),
                If(steps.has_cv(), "CV " + FormatPercent(100 * steps.cv())),
                If(steps.has_slowest(), "slowest " + FormatDuration(steps.slowest().ns()))});
  }
  std::set<std::string> explained;
  for (const Report::Hotspot& hotspot : report.hotspots()) {
    if (hotspot.expected() || !explained.insert(hotspot.explanation()).second) continue;
    pane.Field("Hotspot", absl::StrCat(hotspot.scope() == HotspotScope::kKernel
                                           ? KernelName::Parse(hotspot.name()).Short()
                                           : hotspot.name(),
                                       " has ", FormatPercent(hotspot.percent()), ". ",
                                       hotspot.explanation()));
  }
}

void Describe(const Report::Failure& failure, Pane& pane) {
  pane.Field("Error", absl::StrCat(failure.error(), " (", failure.code(), ")"));
  pane.Field("Call", {failure.call(), Counted(failure.count(), "time", "times"),
                      absl::StrCat("pid ", failure.pid())});
  pane.Field("Kernel", If(failure.has_kernel(), KernelName::Parse(failure.kernel()).Short()));
  pane.Field("Bricks", WholePath(failure.path()));
  pane.Frames("Stack", failure.stack());
}

}  // namespace

Sheet IdleSheet(const v1::View& view) {
  const Report& report = view.report();
  Sheet sheet{.columns = {{"WHY THE GPU WAITED"},
                          {"GAPS>1ms", Unit::kNs, 3},
                          {"IDLE", Unit::kNs},
                          {"OF TIME", Unit::kPercent, 1},
                          {"OF IDLE", Unit::kPercent}},
              .sort_column = 2,
              .bar_column = 4};
  // The header's bars also count the time at the window's ends, which no work has explained.
  Tally open;
  for (const v1::View::Device& device : view.devices()) {
    if (const Report::Device* budget = BudgetOf(view, device))
      open += {1, std::max<int64_t>(device.elapsed_ns() - budget->span_ns(), 0)};
  }
  const Report::Device summed = SummedBudget(report);
  const int64_t idle_ns = (Tally{0, summed.idle_ns()} += open).gpu_ns;
  const int64_t all_ns = (Tally{0, summed.span_ns()} += open).gpu_ns;
  const auto cells = [&](Cell name, int64_t stall_ns, int64_t ns) -> std::vector<Cell> {
    return {std::move(name), Known(stall_ns > 0, stall_ns), ns, Percent(ns, all_ns),
            Percent(ns, idle_ns)};
  };

  struct Sums {
    Tally idle;
    Tally stalls;
    std::vector<const Report::Idle*> rows;
  };
  std::map<const CauseText*, Sums> causes;
  for (const Report::Idle& row : report.idle()) {
    Sums& sums = causes[&CauseOf(row.cause())];
    sums.idle += {1, row.ns()};
    sums.stalls += {1, row.stall_ns()};
    sums.rows.push_back(&row);
  }
  for (const auto& [cause, sums] : causes) {
    const size_t parent = sheet.Add(
        {cause->name, cells({cause->title, Tone::kStrong}, sums.stalls.gpu_ns, sums.idle.gpu_ns),
         [&report, cause = cause, ns = sums.idle.gpu_ns](Pane& pane) {
           Describe(report, *cause, ns, pane);
         }});
    for (const Report::Idle* row : sums.rows) {
      sheet.Add({absl::StrCat(row->cause(), "\n", row->name(), "\n", WholePath(row->path())),
                 cells(PlaceCell(PlaceOf(*row)), row->stall_ns(), row->ns()),
                 [&report, row](Pane& pane) { Describe(report, *row, pane); }, parent});
    }
  }
  if (!report.host_sites().empty()) {
    Tally all;
    for (const v1::Site& site : report.host_sites()) all += {1, site.idle_ns()};
    const size_t parent =
        sheet.Add({"lines", cells({"(idle time by line of code)", Tone::kStrong}, 0, all.gpu_ns),
                   [](Pane& pane) { pane.Text("Where the host was while the GPU waited."); }});
    // The causes must stay in sight, and each of their rows has its own lines.
    constexpr int kMostLines = 5;
    for (const v1::Site& site : report.host_sites() | std::views::take(kMostLines)) {
      sheet.Add({absl::StrCat("line\n", site.file(), "\n", SiteText(site)),
                 cells({SiteText(site)}, 0, site.idle_ns()),
                 [&site](Pane& pane) { Describe(site, pane); }, parent});
    }
  }
  if (open.gpu_ns > 0) {
    sheet.Add(
        {"open", cells({"(at the window's ends)", Tone::kFaint}, 0, open.gpu_ns), [](Pane& pane) {
           pane.Text(
               "The time before the window's first work and after its last. A gap gets its "
               "cause from the work that ends it.");
         }});
  }
  return sheet;
}

Sheet FindingsSheet(const v1::View& view) {
  const Report& report = view.report();
  Sheet sheet{.columns = {{"WHAT TO KNOW"}, {"SAVES UP TO", Unit::kNs}}};
  if (report.verdict().has_bound()) {
    sheet.Add({"verdict", {{report.verdict().text(), Tone::kStrong}}, [&](Pane& pane) {
                 DescribeVerdict(report, pane);
               }});
  }
  for (const Report::Failure& failure : report.failures()) {
    if (HarmOf(failure) == Harm::kExpected) break;
    sheet.Add(
        {absl::StrCat(failure.call(), failure.code(), " ", failure.pid(), failure.kernel(),
                      WholePath(failure.path())),
         {{absl::StrCat("Failed: ", failure.call(), ", with ", failure.error()), Tone::kError}},
         [&](Pane& pane) { Describe(failure, pane); }});
  }
  for (const std::string& warning : report.quality().warnings()) {
    // Its figures change from view to view.
    std::string key = warning;
    std::erase_if(key, [](char c) { return !absl::ascii_isalpha(static_cast<unsigned char>(c)); });
    sheet.Add({key, {{"Warning: " + warning, Tone::kWarning}}, [&](Pane& pane) {
                 pane.Field("Warning", warning);
               }});
  }
  for (const Report::Finding& finding : report.findings()) {
    sheet.Add(
        {finding.id(),
         {finding.evidence(), Known(finding.saves_at_most_ns() > 0, finding.saves_at_most_ns())},
         [&](Pane& pane) {
           pane.Field("Do this", finding.fix());
           for (const v1::Site& site : finding.sites()) {
             if (IsWorthNaming(site, finding))
               pane.Field("Code", {SiteText(site), FormatPercent(site.percent()), site.source()});
           }
           pane.Field("Because", finding.evidence());
           pane.Field("Where", finding.place());
           pane.Field("Predicted",
                      absl::StrReplaceAll(finding.effect(), {{"→", Symbols::Get().arrow}}));
           pane.Field("Saves", If(finding.saves_at_most_ns() > 0,
                                  "At most " + FormatDuration(finding.saves_at_most_ns())));
         }});
  }
  if (report.findings().empty() && report.verdict().trusted())
    sheet.note = "No fix that brick knows would save 5% of this time.";
  return sheet;
}

}  // namespace brick::cli::top
