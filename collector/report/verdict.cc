#include "collector/report/verdict.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <algorithm>
#include <array>

#include "collector/analysis/brick_rules.h"
#include "collector/analysis/category.h"
#include "collector/analysis/figures.h"
#include "collector/report/places.h"
#include "proto/events.h"

namespace brick {
namespace {

using Report = v1::Report;

constexpr int64_t kFewestOperations = 10;
constexpr int64_t kTinyNs = 1'000'000;
// Work looks missing if this much of the idle time, and of the span, precedes launched work.
constexpr double kUnexplainedIdlePercent = 30;
constexpr double kUnexplainedSpanPercent = 10;
// Of the launches: fewer kernels than this go missing at the end of any trace.
constexpr double kUnansweredPercent = 10;
constexpr double kShortSpanPercent = 25;  // Of the steps' time.
constexpr double kLongStepsNs = 1e8;
constexpr double kWorthSayingPercent = 20;

std::string Share(int64_t part, int64_t whole) {
  return absl::StrFormat("%.0f%%", Percent(part, whole));
}

std::string LongestWait(const Report& report, int64_t unexplained_ns) {
  if (report.syncs().empty() || report.syncs(0).host_ns() < unexplained_ns / 2) return "";
  const Report::Sync& sync = report.syncs(0);
  const auto owner =
      std::find_if_not(sync.path().rbegin(), sync.path().rend(),
                       [](const std::string& name) { return NamesAnOperator(name); });
  const bool is_copy = sync.name().find("Memcpy") != std::string::npos;
  const bool is_pageable = is_copy && sync.name().find("Async") != std::string::npos;
  return absl::StrCat(" The host itself waits ", FormatDuration(sync.host_ns()),
                      " for the GPU, in ", sync.name(),
                      is_pageable ? " (a blocking pageable copy)" : "",
                      owner != sync.path().rend() ? " in " + *owner : "", ".");
}

std::string IdleText(const Report& report, const Report::Device& budget) {
  const std::vector<Place> places =
      IdlePlaces(report, [](const Report::Idle& row) { return row.ns(); });
  if (places.empty() || Percent(places[0].ns, budget.idle_ns()) < 50) return "";
  const auto is_named = [&](const Report::Idle& row) { return row.name() == places[0].name; };
  const auto row = std::ranges::find_if(report.idle(), is_named);
  const std::string cause = row != report.idle().end() ? row->cause() : "range";
  return absl::StrCat(", and ", Share(places[0].ns, budget.idle_ns()), " of that is ",
                      cause == "queued" || cause == "unknown" ? "before " : "in ",
                      places[0].Label());
}

// "convolution (67% of GPU time)", with the runner-up if it is near.
std::string WorkText(const Report& report) {
  std::vector<const Report::Share*> shares;
  for (const Report::Share& share : report.kinds()) {
    if (share.name() != "transfer" && share.name() != "communication") shares.push_back(&share);
  }
  if (shares.empty() || shares[0]->name() == "other") return "";
  std::string text = absl::StrFormat(" Its longest work is %s (%.0f%% of GPU time)",
                                     shares[0]->name(), shares[0]->percent());
  if (shares.size() > 1 && shares[1]->percent() >= kWorthSayingPercent) {
    absl::StrAppendFormat(&text, ", then %s (%.0f%%)", shares[1]->name(), shares[1]->percent());
  }
  return text + ".";
}

void WarnAboutShortSpan(const Report::Device& budget, Report& report) {
  const double steps_ns =
      static_cast<double>(report.steps().mean_ns()) * static_cast<double>(report.steps().count());
  if (steps_ns < kLongStepsNs ||
      100 * static_cast<double>(budget.span_ns()) >= kShortSpanPercent * steps_ns)
    return;
  report.mutable_quality()->add_warnings(
      absl::StrCat("The GPU's work spans only ", FormatDuration(budget.span_ns()), ", in steps of ",
                   FormatDuration(report.steps().mean_ns()),
                   ". The budget leaves out the rest of them, in which nothing ran."));
}

void WriteText(const Report::Device& budget, Report& report) {
  struct Bound {
    const char* name;
    int64_t ns;
    const char* text;
  };
  const std::array bounds = {
      Bound{"compute", budget.compute_ns(), "Compute-bound: the GPU runs kernels for "},
      Bound{"communication", budget.communication_ns(),
            "Communication-bound: the GPU only communicates for "},
      Bound{"transfer", budget.transfer_ns(), "Transfer-bound: the GPU only copies for "},
      Bound{"host", budget.idle_ns(), "Host-bound: the GPU is idle for "}};
  const Bound& bound = *std::ranges::max_element(bounds, {}, &Bound::ns);
  const bool is_idle = &bound == &bounds.back();
  std::string text = absl::StrCat(bound.text, Share(bound.ns, budget.span_ns()), " of the run",
                                  is_idle ? IdleText(report, budget) : "", ".");
  if (!is_idle && Percent(budget.idle_ns(), budget.span_ns()) >= kWorthSayingPercent) {
    absl::StrAppend(&text, " It is also idle for ", Share(budget.idle_ns(), budget.span_ns()),
                    IdleText(report, budget), ".");
  }
  if (&bound == &bounds.front()) text += WorkText(report);
  report.mutable_verdict()->set_bound(bound.name);
  report.mutable_verdict()->set_text(
      report.verdict().trusted() ? text : "Unreliable: see the warnings. " + text);
}

}  // namespace

Report::Device SummedBudget(const Report& report) {
  Report::Device sum;
  for (const Report::Device& device : report.devices()) {
    sum.set_span_ns(WrappingAdd(sum.span_ns(), device.span_ns()));
    sum.set_busy_ns(WrappingAdd(sum.busy_ns(), device.busy_ns()));
    sum.set_compute_ns(WrappingAdd(sum.compute_ns(), device.compute_ns()));
    sum.set_communication_ns(WrappingAdd(sum.communication_ns(), device.communication_ns()));
    sum.set_transfer_ns(WrappingAdd(sum.transfer_ns(), device.transfer_ns()));
    sum.set_idle_ns(WrappingAdd(sum.idle_ns(), device.idle_ns()));
  }
  return sum;
}

int64_t CountBusyDevices(const Report& report) {
  return std::max<int64_t>(
      1, std::ranges::count_if(report.devices(),
                               [](const Report::Device& device) { return device.span_ns() > 0; }));
}

Trust AddVerdict(int64_t operations, int64_t unexplained_ns, bool is_damaged, Report& report) {
  const Report::Device budget = SummedBudget(report);
  if (budget.span_ns() == 0) {
    report.mutable_verdict()->set_text(
        report.totals().kernel_ns() > 0
            ? "There is no verdict, as the file has lost which GPU did the work."
            : "There is no verdict, as there is no timed GPU work.");
    return {.is_tiny = true};
  }
  Report::Quality& quality = *report.mutable_quality();
  const bool is_little = operations < kFewestOperations;
  if (is_little) {
    quality.add_warnings(absl::StrCat(
        "This is too little to judge: ", Counted(operations, "GPU operation", "GPU operations"),
        " with ", FormatDuration(budget.busy_ns()), " of work. The shares describe only those."));
  }
  const bool looks_sampled = Percent(unexplained_ns, budget.idle_ns()) >= kUnexplainedIdlePercent &&
                             Percent(unexplained_ns, budget.span_ns()) >= kUnexplainedSpanPercent;
  if (looks_sampled) {
    quality.add_warnings(absl::StrCat(
        "The trace looks sampled or incomplete, so do not trust its idle time: ",
        FormatDuration(unexplained_ns), " of ", FormatDuration(budget.idle_ns()),
        " precedes work that was already launched. Kernels are missing, or the GPU was "
        "shared or waited for another.",
        LongestWait(report, unexplained_ns)));
  }
  // Work that has no record can only have run in what looks idle.
  const bool lacks_work =
      looks_sampled || quality.dropped() > 0 ||
      (Percent(quality.no_record() + quality.untimed(), operations) >= kUnansweredPercent &&
       Percent(budget.idle_ns(), budget.span_ns()) >= kUnexplainedSpanPercent);
  WarnAboutShortSpan(budget, report);
  if (quality.no_launch() == operations &&
      Percent(budget.idle_ns(), budget.span_ns()) >= kWorthSayingPercent)
    quality.add_warnings(
        "With no CUDA calls on record, the idle time cannot be explained, and may not be the "
        "host's fault.");
  report.mutable_verdict()->set_trusted(!is_little && !lacks_work && !is_damaged);
  WriteText(budget, report);
  return {.lacks_work = lacks_work || is_damaged,
          .is_tiny = is_little && budget.busy_ns() < kTinyNs};
}

}  // namespace brick
