// The sections that say why a job is slow, and what to do.
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "cli/text/format.h"
#include "cli/text/sections.h"
#include "cli/text/stack_text.h"
#include "cli/text/table.h"
#include "collector/analysis/findings/issue.h"
#include "collector/analysis/findings/verdict.h"
#include "collector/analysis/names/category.h"
#include "collector/analysis/names/vocabulary.h"
#include "collector/analysis/ranks/ranks.h"
#include "collector/analysis/summary/rows/places.h"
#include "collector/analysis/summary/rows/site_sums.h"
#include "collector/trace/model/events.h"

namespace brick::cli {
namespace {

using Report = v1::Report;

constexpr size_t kBarColumns = 40;
constexpr size_t kIdleRows = 3;
constexpr size_t kHostSiteRows = 3;
constexpr double kGapsWorthShowingPercent = 110;  // Of the time between starts, in a step's length.
constexpr double kWaitWorthNamingPercent = 10;    // Of the start-up, or of a step.
constexpr double kKnownWorthShowingPercent = 25;  // Of kernel time.
constexpr double kLeastShownPercent = 0.05;       // Less is printed as 0.0%.
// Less idle time than this needs no table on the first screen, unless it is asked for.
constexpr double kIdleWorthShowingPercent = 1;

std::string Describe(const Report::Device& device, bool with_host = false) {
  std::string text = absl::StrCat("GPU ", device.id());
  if (with_host && device.has_host()) absl::StrAppend(&text, " on ", device.host());
  if (device.has_name()) absl::StrAppend(&text, " | ", device.name());
  if (device.has_sm_count()) absl::StrAppend(&text, " | ", device.sm_count(), " SMs");
  if (!device.has_memory_total_bytes()) return text;
  return absl::StrCat(text, " | ",
                      device.has_memory() ? FormatBytes(device.memory().peak_bytes()) + " of " : "",
                      FormatBytes(device.memory_total_bytes()));
}

// The budgets of the stretch that is judged.
Report Judged(const Report& report) {
  Report judged;
  *judged.mutable_devices() = report.has_steady() ? report.steady().devices() : report.devices();
  return judged;
}

std::string Bars(const Report::Device& device, const std::string& title, const Style& style) {
  std::string bars;
  for (const auto& [name, ns] : {std::pair{"compute", device.compute_ns()},
                                 {"communication", device.communication_ns()},
                                 {"transfer", device.transfer_ns()},
                                 {"idle", device.idle_ns()}}) {
    const double percent = Percent(ns, device.span_ns());
    if (ns == 0) continue;
    absl::StrAppendFormat(&bars, "  %-13s %-*s %6s %8s\n", name, kBarColumns, Bar(percent),
                          FormatPercent(percent), FormatDuration(ns));
  }
  return style.Paragraph("", absl::StrCat(title, " ", FormatDuration(device.span_ns()))) +
         style.Verbatim(bars);
}

// The longest few, and the rest in one row.
void AddIdleRows(std::vector<Place> rows, int64_t idle_ns, const Style& style, Table& table) {
  const size_t top = style.top_is_exact || style.in_full ? style.top : kIdleRows;
  if (rows.size() > top + (style.top_is_exact ? 0 : 1)) {
    Tally rest;
    for (size_t i = top; i < rows.size(); ++i) rest += {1, rows[i].ns};
    rows.resize(top);
    rows.push_back({Counted(rest.count, "other", "others"), rest.gpu_ns});
  }
  for (const Place& row : rows)
    table.AddRow({row.Label(), FormatDuration(row.ns), FormatPercent(Percent(row.ns, idle_ns))});
}

std::string Variation(double cv) { return absl::StrFormat("varies %.1f%% (CV)", 100 * cv); }

// Where the host was, for the few lines that have much of the idle time.
std::string HostSitesText(const Report& whole, int64_t idle_ns, const Style& style) {
  constexpr double kLeastPercent = 5;
  const bool is_brief = !style.top_is_exact && !style.in_full;
  // With fewer, a share of a half may be off by over five points.
  constexpr int64_t kManySamples = 400;
  const int64_t samples =
      whole.has_steady() ? whole.steady().host_sample_count() : whole.host_sample_count();
  const bool is_rough = samples > 0 && samples < kManySamples;
  Table table(is_rough ? "HOST CODE (idle time by your line, estimated from " +
                             Counted(samples, "stack sample", "stack samples") + ")"
                       : "HOST CODE (idle time by your line)",
              {{"time"}, {"of idle"}});
  size_t rows = 0;
  for (const v1::Site& site :
       whole.has_steady() ? whole.steady().host_sites() : whole.host_sites()) {
    const double percent = Percent(site.idle_ns(), idle_ns);
    if (rows == (is_brief ? kHostSiteRows : style.top) || (is_brief && percent < kLeastPercent))
      break;
    const std::string states = StatesText(site);
    table.AddRow({SiteText(site) + (states.empty() ? "" : ": " + states),
                  FormatDuration(site.idle_ns()), FormatPercent(percent)});
    ++rows;
  }
  return rows > 0 ? table.Render(style) : "";
}

// From the start of one steady step to the next. 0 if it is not known.
int64_t SteadyPeriodNs(const Report& report) {
  const Report::Steady& steady = report.steady();
  if (report.has_duty() || steady.step_count() < 2) return 0;
  return LongestSpanNs(steady.devices()) / steady.step_count();
}

std::string StepsLine(const Report& report) {
  const Report::Steps& steps = report.steps();
  const bool is_part = steps.first_steady() > 0;
  const std::string part =
      steps.first_steady() == steps.warm_up_count()
          ? " | after " + Counted(steps.warm_up_count(), "warm-up step", "warm-up steps") +
                ": mean "
          : absl::StrCat(" | from step ", steps.first_index() + steps.first_steady(), " on: mean ");
  std::string line =
      absl::StrCat(FormatCount(steps.count()),
                   steps.has_untraced_count()
                       ? " (" + FormatCount(steps.count() - steps.untraced_count()) + " traced)"
                       : "",
                   ", from ",
                   steps.has_name()                           ? "the range '" + steps.name() + "'"
                   : steps.source() == StepSource::kGraphs    ? "graph launches"
                   : steps.source() == StepSource::kOptimizer ? "the optimizer's updates"
                                                              : "the kernel sequence",
                   is_part ? part : " | mean ", FormatDuration(steps.steady_mean_ns()));
  if (!steps.has_steady_cv()) return line;
  if (!is_part || report.has_steady()) {
    absl::StrAppend(&line, " | p50 ",
                    FormatDuration(is_part ? report.steady().p50_ns() : steps.p50_ns()), " | p99 ",
                    FormatDuration(is_part ? report.steady().p99_ns() : steps.p99_ns()));
  }
  absl::StrAppend(&line, " | ", Variation(steps.steady_cv()));
  const int64_t period_ns = is_part ? SteadyPeriodNs(report) : steps.period_ns();
  if (Percent(period_ns, is_part ? steps.steady_mean_ns() : steps.mean_ns()) >
      kGapsWorthShowingPercent)
    absl::StrAppend(&line, " | one starts every ", FormatDuration(period_ns));
  return line;
}

// The first step's range may open while the GPU still runs work from before the recording.
std::string BacklogRemark(const Report& report) {
  const Report::Steady& steady = report.steady();
  if (Percent(steady.backlog_ns(), report.steps().steady_mean_ns()) < kWaitWorthNamingPercent)
    return "";
  return absl::StrCat(" | step ", steady.first_step(), " includes a wait of ",
                      FormatDuration(steady.backlog_ns()),
                      " for work from before the recording, which the verdict leaves out");
}

std::string CutShortRemark(const Report::Steps& steps) {
  if (steps.has_incomplete_count()) {
    if (steps.incomplete_count() == steps.count() - steps.untraced_count())
      return " | the true times may be longer, as no step's GPU work is all on record";
    return absl::StrCat(" | these leave out the last ",
                        Counted(steps.incomplete_count(), "step", "steps"),
                        ", whose GPU work may not all be on record");
  }
  if (!steps.has_cut_short_ns() ||
      Percent(steps.cut_short_ns(), steps.steady_mean_ns()) > 100 - kWaitWorthNamingPercent)
    return "";
  return absl::StrCat(" | these leave out the last, which ends with the run after ",
                      FormatDuration(steps.cut_short_ns()));
}

std::string StartUpText(const Report& report, const Style& style) {
  const Report::Steady& steady = report.steady();
  const int64_t span_ns = SummedBudget(report).span_ns() / CountBusyDevices(report);
  if (Percent(steady.outside_ns(), span_ns) < kIdleWorthShowingPercent) return "";
  std::string line = absl::StrCat(FormatDuration(steady.outside_ns()), " before or after ",
                                  JudgedStretch(report), " is left out of the figures above.");
  for (const Report::Steps::Class& row : report.steps().classes()) {
    if (row.unjudged_count() == 0) continue;
    absl::StrAppend(&line, " Besides warm-up, that time holds ",
                    Counted(row.unjudged_count(), "step", "steps"), " of ", row.name(),
                    ", which --steps can choose.");
  }
  const std::vector<Place> waits =
      IdlePlaces(report, [](const Report::Idle& row) { return row.warm_up_ns(); });
  const bool has_waited =
      !waits.empty() && Percent(waits[0].ns, steady.outside_ns()) >= kWaitWorthNamingPercent;
  if (has_waited)
    absl::StrAppend(&line, " At the start, the GPU is idle while the host is in ",
                    ListPlaces(waits), ".");
  return style.Paragraph(
      has_waited || report.steps().warm_up_count() > 0 ? "START-UP " : "OUTSIDE  ", line);
}

std::string ClassesLine(const Report::Steps& steps, const Style& style) {
  std::vector<std::string> parts;
  for (const Report::Steps::Class& row : steps.classes()) {
    parts.push_back(absl::StrCat(row.name(), ": ", Counted(row.count(), "step", "steps"),
                                 row.count() > 1 ? ", p50 " : " of ", FormatDuration(row.p50_ns()),
                                 row.count() > 1 ? ", p99 " + FormatDuration(row.p99_ns()) : ""));
  }
  const size_t count = parts.size();
  parts.resize(style.RowsShown(count));
  if (parts.size() < count) parts.push_back(absl::StrCat(count - parts.size(), " others"));
  return absl::StrJoin(parts, " | ");
}

std::string PhasesLine(const Report& report) {
  Tally all;
  for (const Report::Phase& phase : report.phases()) all += {1, phase.gpu_ns()};
  std::vector<std::string> parts;
  for (const Report::Phase& phase : report.phases()) {
    if (Percent(phase.gpu_ns(), all.gpu_ns) >= kLeastShownPercent)
      parts.push_back(
          absl::StrCat(phase.name(), " ", FormatPercent(Percent(phase.gpu_ns(), all.gpu_ns))));
  }
  return absl::StrCat(absl::StrJoin(parts, " | "), ", of ", FormatDuration(all.gpu_ns),
                      " of GPU time");
}

std::string UtilizationLine(const Report::Utilization& use) {
  const bool is_all = use.known_percent() > 99;
  return absl::StrFormat(
      "%s%s of peak FLOP/s and %s of peak bandwidth. FLOPs and bytes are known for %.0f%% of "
      "kernel time",
      is_all ? "" : "At least ", FormatPercent(use.flops_percent()),
      FormatPercent(use.bandwidth_percent()), use.known_percent());
}

std::string ProblemText(const Report::Finding& finding) {
  // The advice on a rank opens with its place.
  const bool has_place =
      finding.has_place() && !finding.fix().starts_with(Capitalised(finding.place()) + ":");
  return finding.evidence() + (has_place ? " Where: " + finding.place() + "." : "");
}

// The prediction, or else the bound.
std::string GainText(const Report::Finding& finding, int64_t span_ns) {
  if (finding.has_effect()) return finding.effect();
  const int64_t ns = finding.saves_at_most_ns();
  return ns > 0 ? absl::StrFormat("saves at most %s (%.0f%%)", FormatDuration(ns),
                                  Percent(ns, span_ns))
                : "";
}

}  // namespace

std::string Bar(double percent) {
  const auto filled = std::lround(std::clamp(percent, 0.0, 100.0) / 100 * kBarColumns);
  return filled == 0 && percent > 0 ? "." : std::string(static_cast<size_t>(filled), '#');
}

std::string VerdictText(const Report& report, const Style& style) {
  std::string text;
  const Report::Issue* running = FindIssue(report, Issue::kRunning);
  if (running != nullptr) text += style.Paragraph("RUNNING  ", running->text());
  // Each of many ranks may have its own count of one fault.
  constexpr int kMostOfACode = 2;
  std::map<std::string, int> counts;
  int64_t unshown = 0;
  for (const Report::Issue& issue : report.quality().issues()) {
    if (&issue == running) continue;
    const bool is_shown =
        ++counts[issue.code()] <= kMostOfACode || style.in_full || !HasManyRanks(report);
    is_shown ? void(text += style.Warning(issue.text())) : void(++unshown);
  }
  if (unshown > 0)
    text += style.Warning(absl::StrCat("--section verdict has ", unshown, " more like these."));
  if (const Report::Duty& duty = report.duty(); duty.has_estimated_gpu_ns()) {
    text += style.Paragraph(
        "IN ALL   ",
        absl::StrCat("With the untraced ", FormatDuration(duty.untraced_ns()), ", about ",
                     report.totals().kernel_count() > 0
                         ? Counted(duty.estimated_kernel_count(), "kernel", "kernels") + " and "
                         : "",
                     FormatDuration(duty.estimated_gpu_ns()), " of GPU time."));
  }
  return text + style.Paragraph("VERDICT  ", report.verdict().text());
}

std::string BudgetText(const Report& whole, const Style& style) {
  const Report report = Judged(whole);
  if (report.devices().empty()) return "";
  const std::string stretch = whole.has_steady() ? JudgedStretch(whole) + ":" : "span";
  if (report.devices_size() == 1)
    return Bars(report.devices(0), Describe(report.devices(0)) + " | " + stretch, style);
  if (HasManyRanks(report) && !style.in_full) {
    const Report::Device sum = SummedBudget(report);
    const int64_t gpus = CountBusyDevices(report);
    Report::Device mean;
    mean.set_span_ns(sum.span_ns() / gpus);
    mean.set_compute_ns(sum.compute_ns() / gpus);
    mean.set_communication_ns(sum.communication_ns() / gpus);
    mean.set_transfer_ns(sum.transfer_ns() / gpus);
    mean.set_idle_ns(sum.idle_ns() / gpus);
    return Bars(mean, absl::StrCat("The mean of ", FormatCount(gpus), " GPUs | ", stretch), style);
  }
  std::vector<Report::Device> devices(report.devices().begin(), report.devices().end());
  std::sort(devices.begin(), devices.end(), [](auto& a, auto& b) { return a.id() < b.id(); });
  const bool has_several_hosts = std::ranges::any_of(
      devices, [&](const Report::Device& device) { return device.host() != devices[0].host(); });
  Table table(whole.has_steady() ? "GPUS (" + JudgedStretch(whole) + ")" : "GPUS",
              {{"elapsed"}, {"compute"}, {"comm"}, {"transfer"}, {"idle"}});
  for (const Report::Device& device : devices) {
    const auto share = [&](int64_t ns) { return FormatPercent(Percent(ns, device.span_ns())); };
    table.AddRow({Describe(device, has_several_hosts), FormatDuration(device.span_ns()),
                  share(device.compute_ns()), share(device.communication_ns()),
                  share(device.transfer_ns()), share(device.idle_ns())});
  }
  return table.Render(style);
}

std::string IdleText(const Report& whole, const Style& style) {
  const auto& rows = whole.has_steady() ? whole.steady().idle() : whole.idle();
  const Report::Device budget = SummedBudget(Judged(whole));
  if (rows.empty() || (Percent(budget.idle_ns(), budget.span_ns()) < kIdleWorthShowingPercent &&
                       !style.top_is_exact && !style.in_full))
    return "";
  const std::map<std::string, std::string> words = {
      {WordFor(Cause::kRange), "host code inside named ranges"},
      {WordFor(Cause::kUntraced), "untraced host code"},
      {WordFor(Cause::kLaunch), "launch calls"},
      {WordFor(Cause::kSync), "returning from syncs"},
      {WordFor(Cause::kCopy), "copy calls"},
      {WordFor(Cause::kAllocation), "allocating and freeing"},
      {WordFor(Cause::kJit), "JIT compilation and module loading"},
      {WordFor(Cause::kQueueFull), "waiting for room in the launch queue"},
      {WordFor(Cause::kProfiler), "the profiler's own overhead"},
      {WordFor(Cause::kHostFunction), "host functions on a stream"},
      {WordFor(Cause::kCall), "other CUDA calls"},
      {WordFor(Cause::kQueued), "the next work was already launched (queued)"},
      {WordFor(Cause::kUnknown), "work with no launch on record"}};
  std::map<std::string, int64_t> causes;
  const auto has_a_name = [](const Report::Idle& row) {
    return row.cause() != Cause::kUntraced && row.cause() != Cause::kQueued &&
           row.cause() != Cause::kUnknown;
  };
  for (const Report::Idle& row : rows)
    causes[words.at(row.cause())] = WrappingAdd(causes[words.at(row.cause())], row.ns());
  Table why("WHY IDLE (by cause)", {{"time"}, {"of idle"}});
  AddIdleRows(Ranked(causes), budget.idle_ns(), style, why);
  if (std::ranges::none_of(rows, has_a_name))
    return why.Render(style) + HostSitesText(whole, budget.idle_ns(), style);
  Table where("WHERE (the same time, by range or call)", {{"time"}, {"of idle"}});
  AddIdleRows(IdlePlaces(rows, whole.steps().name(), &Report::Idle::ns), budget.idle_ns(), style,
              where);
  return why.Render(style) + where.Render(style) + HostSitesText(whole, budget.idle_ns(), style);
}

std::string FindingsText(const Report& report, const Style& style) {
  if (report.findings().empty()) {
    return report.verdict().trusted()
               ? style.Paragraph("DO THIS  ",
                                 "Nothing: no fix that brick knows would save 5% of the time in " +
                                     JudgedStretch(report) + ".")
               : "";
  }
  const Report judged = Judged(report);
  const int64_t span_ns = SummedBudget(judged).span_ns() / CountBusyDevices(judged);
  std::string text = style.Heading("DO THIS");
  int number = 0;
  for (const Report::Finding& finding : report.findings()) {
    // The section on a hang has its evidence.
    const bool is_known = report.has_hang() && !style.in_full;
    const std::string gain = GainText(finding, span_ns);
    text += style.Paragraph(
        absl::StrFormat("%3d. ", ++number),
        absl::StrCat(gain, gain.empty() ? "" : ". ",
                     is_known ? finding.fix() : ProblemText(finding), " [", finding.id(), "]"));
    for (const v1::Site& site : finding.sites()) {
      if (!IsWorthNaming(site, finding)) continue;
      const bool has_all = site.percent() >= 99.5;
      text += style.Verbatim(SiteLine(
          "     > ", site, has_all ? "" : absl::StrFormat("%.0f%%", site.percent()), style.width));
    }
    if (!is_known) text += style.Paragraph("     Fix: ", finding.fix());
  }
  if (report.has_no_prediction())
    text += style.Aside("  ", "There is no prediction: " + report.no_prediction() + ".");
  return text;
}

std::string StepsText(const Report& report, const Style& style) {
  const Report::Steps& steps = report.steps();
  std::string text;
  if (steps.has_count())
    text += style.Paragraph("STEPS    ",
                            StepsLine(report) + CutShortRemark(steps) + BacklogRemark(report));
  text += StartUpText(report, style);
  if (!steps.classes().empty()) text += style.Paragraph("BY TYPE  ", ClassesLine(steps, style));
  text += IncidentsText(report, style);
  const std::string kernels = Counted(steps.kernels_per_repeat(), "kernel", "kernels");
  if (steps.has_layers()) {
    text += style.Paragraph(
        "LAYERS   ",
        FormatCount(steps.layers()) +
            (steps.has_kernels_per_repeat()
                 ? ", with " + kernels + " each, inferred from the order of the kernels"
                 : ", found by the names of their ranges"));
  }
  if (steps.has_repeats()) {
    text += style.Paragraph(
        "REPEATS  ", absl::StrCat("A sequence of ", kernels, " runs ", FormatCount(steps.repeats()),
                                  " times in a row", steps.has_count() ? " in a step" : ""));
  }
  if (!report.phases().empty()) text += style.Paragraph("PHASES   ", PhasesLine(report));
  if (report.utilization().known_percent() >= kKnownWorthShowingPercent)
    text += style.Paragraph("OF PEAK  ", UtilizationLine(report.utilization()));
  return text;
}

}  // namespace brick::cli
