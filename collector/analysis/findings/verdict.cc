#include "collector/analysis/findings/verdict.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <algorithm>
#include <array>

#include "collector/analysis/findings/issue.h"
#include "collector/analysis/names/category.h"
#include "collector/analysis/names/vocabulary.h"
#include "collector/analysis/summary/rows/hotspots.h"
#include "collector/analysis/summary/rows/places.h"
#include "collector/base/figures.h"
#include "collector/trace/model/events.h"

namespace brick {
namespace {

using Report = v1::Report;

constexpr double kWorthSayingPercent = 20;
constexpr double kMostPercent = 50;

std::string Share(int64_t part, int64_t whole) {
  return absl::StrFormat("%.0f%%", Percent(part, whole));
}

// Where most of the idle time is, if it is in one place.
struct IdleSource {
  std::string clause;
  bool is_the_hosts = true;
};

IdleSource FindIdleSource(const Report& report, const Report::Device& budget) {
  const std::vector<Place> places =
      IdlePlaces(report, [](const Report::Idle& row) { return row.ns(); });
  if (places.empty() || Percent(places[0].ns, budget.idle_ns()) < kMostPercent) return {};
  const auto row = std::ranges::find(report.idle(), places[0].name, &Report::Idle::name);
  const std::string cause = row != report.idle().end() ? row->cause() : WordFor(Cause::kRange);
  const std::string share = Share(places[0].ns, budget.idle_ns());
  if (cause == Cause::kQueued) {
    return {
        absl::StrCat(". For ", share, " of the idle time, the next work had already been launched",
                     report.has_cost() ? " (tracing lengthens such gaps)" : ""),
        false};
  }
  return {absl::StrCat(", and ", share, " of that idle time is ",
                       cause == Cause::kUnknown ? "before " : "in ", places[0].Label())};
}

// "convolution (67% of GPU time)", with the runner-up if it is near.
std::string WorkText(const Report& report) {
  std::vector<const Report::Share*> shares;
  for (const Report::Share& share : report.kinds()) {
    if (share.name() != NameOf(Category::kTransfer) &&
        share.name() != NameOf(Category::kCommunication))
      shares.push_back(&share);
  }
  const auto longest =
      std::ranges::max_element(report.kernels(), {}, &Report::Kernel::exclusive_ns);
  if (longest != report.kernels().end() &&
      Percent(longest->exclusive_ns(), SummedGpuNs(report)) >= kMostPercent) {
    return absl::StrCat(
        " One kernel, ", longest->short_name(),
        longest->kind() == NameOf(Category::kOther) ? "" : " (" + longest->kind() + ")", ", takes ",
        Share(longest->exclusive_ns(), SummedGpuNs(report)), " of GPU time.");
  }
  if (shares.empty() || shares[0]->name() == NameOf(Category::kOther)) return "";
  std::string text = absl::StrFormat(" The largest kind of kernel is %s (%.0f%% of GPU time)",
                                     shares[0]->name(), shares[0]->percent());
  if (shares.size() > 1 && shares[1]->percent() >= kWorthSayingPercent) {
    absl::StrAppendFormat(&text, ", then %s (%.0f%%)", shares[1]->name(), shares[1]->percent());
  }
  return text + ".";
}

// What most kernel time is bound by, where the roofline knows that.
std::string RoofText(const Report& report) {
  constexpr auto kLimits = std::to_array<std::pair<const char*, const char*>>(
      {{WordFor(Limit::kMemory), "kernels limited by memory bandwidth"},
       {WordFor(Limit::kCompute), "kernels limited by arithmetic"},
       {WordFor(Limit::kLatency), "kernels that are too small to fill the GPU"}});
  for (const auto& [bound, words] : kLimits) {
    Tally sum;
    for (const Report::Intensity& row : report.intensity()) {
      if (row.bound() == bound) sum += {1, row.known_ns()};
    }
    if (Percent(sum.gpu_ns, SummedGpuNs(report)) >= kMostPercent)
      return absl::StrCat(" By the roofline, ", Share(sum.gpu_ns, SummedGpuNs(report)),
                          " of GPU time is in ", words, ".");
  }
  return "";
}

void WriteText(const Report::Device& budget, Report& report) {
  struct Bound {
    RunBound kind;
    int64_t ns;
    const char* text;
  };
  const IdleSource idle = FindIdleSource(report, budget);
  const std::array bounds = {
      Bound{RunBound::kCompute, budget.compute_ns(), "GPU-bound: the GPU runs kernels for "},
      Bound{RunBound::kCommunication, budget.communication_ns(),
            "Communication-bound: the GPU runs only communication for "},
      Bound{RunBound::kTransfer, budget.transfer_ns(),
            "Transfer-bound: the GPU runs only copies for "},
      Bound{RunBound::kHost, budget.idle_ns(),
            idle.is_the_hosts ? "Host-bound: the GPU is idle for " : "The GPU is idle for "}};
  const Bound& bound = *std::ranges::max_element(bounds, {}, &Bound::ns);
  const bool is_idle = bound.kind == RunBound::kHost;
  std::string text = absl::StrCat(bound.text, Share(bound.ns, budget.span_ns()), " of ",
                                  JudgedStretch(report), is_idle ? idle.clause : "", ".");
  if (!is_idle && Percent(budget.idle_ns(), budget.span_ns()) >= kWorthSayingPercent) {
    absl::StrAppend(&text, " It is also idle for ", Share(budget.idle_ns(), budget.span_ns()),
                    idle.clause, ".");
  }
  if (bound.kind == RunBound::kCompute) text += WorkText(report) + RoofText(report);
  report.mutable_verdict()->set_bound(WordFor(bound.kind));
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

int64_t LongestSpanNs(const google::protobuf::RepeatedPtrField<Report::Device>& devices) {
  int64_t ns = 0;
  for (const Report::Device& device : devices) ns = std::max(ns, device.span_ns());
  return ns;
}

std::string JudgedStretch(const Report& report) {
  const Report::Steady& steady = report.steady();
  if (!report.has_steady()) return report.is_time_window() ? "the chosen time" : "the run";
  if (report.has_duty() && steady.step_count() > 1)
    return FormatCount(steady.step_count()) + " traced steps";
  return steady.step_count() == 1 ? absl::StrCat("step ", steady.first_step())
                                  : absl::StrCat("steps ", steady.first_step(), " to ",
                                                 steady.first_step() + steady.step_count() - 1);
}

int64_t CountBusyDevices(const Report& report) {
  return std::max<int64_t>(
      1, std::ranges::count_if(report.devices(),
                               [](const Report::Device& device) { return device.span_ns() > 0; }));
}

void AddVerdict(Report& report) {
  const Report::Device budget = SummedBudget(report);
  Report::Verdict& verdict = *report.mutable_verdict() = {};
  if (report.has_hang()) {
    verdict.set_text("There is no verdict, as the job hangs.");
  } else if (budget.span_ns() == 0) {
    verdict.set_text(report.totals().kernel_ns() > 0
                         ? "There is no verdict, as the file has lost which GPU did the work."
                         : "There is no verdict, as there is no timed GPU work.");
  } else if (Invalidating(report, figure::kShares) != nullptr) {
    verdict.set_text("There is no verdict, as the GPU's times are wrong: see the warnings.");
    report.clear_hotspots();
    if (report.has_steady()) report.mutable_steady()->clear_hotspots();
  } else {
    verdict.set_trusted(Invalidating(report, figure::kVerdict) == nullptr);
    WriteText(budget, report);
  }
}

}  // namespace brick
