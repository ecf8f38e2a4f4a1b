#include "collector/analysis/report/render.h"

#include <algorithm>
#include <cmath>
#include <deque>

#include "collector/analysis/findings/findings.h"
#include "collector/analysis/findings/issue.h"
#include "collector/analysis/ranks/ranks.h"
#include "collector/analysis/summary/rows/folded_rows.h"
#include "collector/analysis/summary/rows/hotspots.h"
#include "collector/analysis/summary/rows/profiler_rows.h"
#include "collector/analysis/summary/rows/rows.h"
#include "collector/base/turns.h"
#include "collector/trace/model/versions.h"

namespace brick {
namespace {

// One or two steps that lose this much of the span to start-up have no steady state.
constexpr double kColdPercent = 5;

// The reports on a run share what has been evaluated of PTX, so they take turns at that.
v1::Report TablesOf(const SummarisedRun& run, const StepFigures& steps,
                    const ReportRequest& request, PtxSource ptx, Turn& turn) {
  v1::Report report;
  report.set_schema_version(kSchemaVersion);
  report.set_is_time_window(request.ChoosesATime());
  AddBrickRows(run, AddTotalRows(run, report), report);
  const bool is_subset = request.subset.is_set();
  if (is_subset) {
    // They are sorted by GPU time.
    auto& bricks = *report.mutable_bricks();
    bricks.erase(std::ranges::find(bricks, 0, &v1::Report::Brick::gpu_ns), bricks.end());
  }
  AddBreakdownRows(run, report);
  AddLayersAndFusions(report);
  turn.Stage([&] { AddRooflineRows(run, request.peaks, ptx, report); });
  AddAnnotationRows(run, report);
  AddTensorMemoryRows(run, report);
  AddFailureRows(run, report);
  AddProcessRows(run, steps, report);
  AddStepRow(steps, report);
  AddProfilerRows(run.run().index(), report);
  // Launch overhead is no part of a subset, so its hotspots come before the idle time is there.
  if (is_subset) AddHotspots(report);
  AddIdleRows(run, steps, report);
  if (!is_subset) AddHotspots(report);
  return report;
}

// A part of the run, on its way to a report.
struct Draft {
  Draft(const RunSummary::Part& own, const RunReader& run, const DeviceTable& devices)
      : part(own), source(run, own.summary, devices) {}

  const RunSummary::Part& part;
  SummarisedRun source;
  v1::Report report;
};

void FillTables(std::deque<Draft>& drafts, const ReportRequest& request, PtxSource ptx) {
  size_t taken = 0;
  Turn::TakeAll(CoresUpTo(drafts.size()), [&](Turn& turn) {
    size_t next = 0;
    turn.Stage([&] { next = taken++; });
    if (next >= drafts.size()) return false;
    drafts[next].report =
        TablesOf(drafts[next].source, drafts[next].part.steps, request, ptx, turn);
    return true;
  });
}

Evidence EvidenceOf(const Draft& draft, const ReportRequest& request) {
  const SummarisedRun& run = draft.source;
  const RunSummary::Part& part = draft.part;
  return {.source = run,
          .patterns = run.summary().patterns,
          .processes = run.facts().processes,
          .dataflow_steps = part.dataflow_steps.empty() ? nullptr : &part.dataflow_steps,
          .grounds = request.grounds};
}

void Judge(Draft& draft, const std::string& why_not_replayed, const ReportRequest& request,
           PtxSource ptx, ReplayPlan* plan) {
  const SummarisedRun& run = draft.source;
  const RunSummary::Part& part = draft.part;
  v1::Report& report = draft.report;
  if (part.steps.extent) {
    const v1::Report::Device budget = SummedBudget(report);
    v1::Report::Steady& steady = *report.mutable_steady() = *part.steps.extent;
    steady.set_compute_ns(budget.compute_ns());
    steady.set_communication_ns(budget.communication_ns());
    steady.set_transfer_ns(budget.transfer_ns());
    steady.set_idle_ns(budget.idle_ns());
    steady.set_p50_ns(report.steps().p50_ns());
    steady.set_p99_ns(report.steps().p99_ns());
    *steady.mutable_devices() = report.devices();
    *steady.mutable_host_sites() = report.host_sites();
    if (report.has_host_sample_count()) steady.set_host_sample_count(report.host_sample_count());
    *steady.mutable_hotspots() = report.hotspots();
  }
  AddVerdict(report);
  // Merged epochs count the untraced steps of a duty cycle among a process's.
  if (Invalidating(report, figure::kShares) == nullptr && !report.has_hang() &&
      !(run.run().index().is_epoch && report.has_duty())) {
    CompareRanks(run,
                 Invalidating(report, figure::kIdle) == nullptr ? RankTrust::kAll
                                                                : RankTrust::kKernelTimesOnly,
                 report);
  }
  Evidence evidence = EvidenceOf(draft, request);
  if (request.predicts && !part.replayed.list.empty()) evidence.replayed = &part.replayed;
  evidence.rules = request.rules;
  evidence.ptx = ptx;
  Fixes fixes = AddFindings(evidence, report);
  if (request.predicts && !report.has_hang() && part.replayed.list.empty() &&
      !why_not_replayed.empty() && !report.findings().empty())
    report.set_no_prediction(why_not_replayed);
  if (plan != nullptr)
    *plan = {part.replayed, std::move(fixes),
             NameTables::WithKernelsOf(run.names().kernels, request.rules)};
}

bool StepsStandFor(const RunSummary& summary, const v1::Report& whole) {
  const int64_t span_ns = SummedBudget(whole).span_ns();
  if (span_ns == 0 || whole.has_hang() || FindIssue(whole, Issue::kTooLittle) != nullptr ||
      Invalidating(whole, figure::kShares) != nullptr)
    return false;
  if (summary.has_steady_state || Invalidating(whole, figure::kIdle) != nullptr) return true;
  Tally start_up;
  for (const v1::Report::Idle& row : whole.idle()) start_up += {1, row.warm_up_ns()};
  return Percent(start_up.gpu_ns, span_ns) < kColdPercent;
}

// The findings that `whole` has already come last.
void AdoptJudgement(v1::Report& steady, v1::Report& whole) {
  // Device 0 has the longest span. A span starts with the first GPU work, and a warm-up step may
  // start before that, so the time outside the steady steps is at least that of the warm-up.
  const v1::Report::Steps& steps = whole.steps();
  const int64_t count = steps.count() - steps.incomplete_count();
  const double warm_up_ns = static_cast<double>(steps.mean_ns()) * static_cast<double>(count) -
                            static_cast<double>(steps.steady_mean_ns()) *
                                static_cast<double>(count - steps.first_steady());
  steady.mutable_steady()->set_outside_ns(
      std::max<int64_t>(std::llround(std::max(0.0, warm_up_ns)),
                        WrappingSub(whole.devices(0).span_ns(),
                                    steady.devices().empty() ? 0 : steady.devices(0).span_ns())));
  steady.mutable_steady()->mutable_idle()->Swap(steady.mutable_idle());
  // What was allocated before the steps is still held in them.
  for (v1::Report::Device& device : *steady.mutable_steady()->mutable_devices()) {
    const auto same = std::ranges::find(whole.devices(), device.id(), &v1::Report::Device::id);
    if (same != whole.devices().end() && same->has_memory())
      *device.mutable_memory() = same->memory();
  }
  for (const v1::Report::Finding& finding : whole.findings()) {
    if (std::ranges::count(steady.findings(), finding.id(), &v1::Report::Finding::id) == 0)
      *steady.add_findings() = finding;
  }
  whole.mutable_findings()->Swap(steady.mutable_findings());
  if (steady.has_no_prediction()) whole.set_no_prediction(steady.no_prediction());
  whole.mutable_peer_groups()->Swap(steady.mutable_peer_groups());
  whole.mutable_stragglers()->Swap(steady.mutable_stragglers());
  for (int i = 0; i < whole.processes_size(); ++i) {
    if (steady.processes(i).has_peer_group())
      whole.mutable_processes(i)->set_peer_group(steady.processes(i).peer_group());
  }
  whole.mutable_phases()->Swap(steady.mutable_phases());
  whole.mutable_verdict()->Swap(steady.mutable_verdict());
  whole.set_allocated_steady(steady.release_steady());
  whole.set_allocated_utilization(steady.release_utilization());
}

}  // namespace

v1::Report Render(const RunReader& run, const RunSummary& summary, const ReportRequest& request,
                  PtxResults& results, ReplayPlan* plan) {
  const PtxSource ptx = request.ptx_cache != nullptr ? PtxSource{.cache = request.ptx_cache}
                        : request.needs_ptx          ? PtxSource{.results = &results}
                                                     : PtxSource{};
  std::deque<Draft> drafts;
  Draft& whole = drafts.emplace_back(summary.whole, run, summary.devices);
  if (summary.steady && request.judges_steps && !request.subset.is_set())
    drafts.emplace_back(*summary.steady, run, whole.source.devices());
  FillTables(drafts, request, ptx);

  v1::Report& report = whole.report;
  if (!request.to && !request.steps) AddHang(whole.source, report);
  *report.mutable_quality() = JudgeQuality(run, whole.source.facts(), report);
  if (request.subset.is_set()) return std::move(report);
  const bool can_scale =
      !request.ChoosesAPart() && !run.index().is_epoch && !run.index().lacks_start &&
      std::ranges::all_of(run.index().streams, [](const IndexedStream& stream) {
        return stream.process.duty_period_ns() > 0 || stream.process.cupti_version() == 0;
      });
  Draft& judged = drafts.size() > 1 && StepsStandFor(summary, report) ? drafts.back() : whole;
  if (&judged != &whole) {
    AddFindingsOfTheWholeRun(EvidenceOf(whole, request), report);
    *judged.report.mutable_quality() = report.quality();
  }
  if (can_scale) EstimateUntraced(judged.report, report);
  Judge(judged, summary.why_not_replayed, request, ptx, plan);
  if (&judged != &whole) {
    AdoptJudgement(judged.report, report);
  } else if (report.has_steady()) {
    *report.mutable_steady()->mutable_idle() = report.idle();
  }
  return std::move(report);
}

v1::Report RenderQuality(const RunReader& run, const Summary& summary, const StepFigures& steps) {
  const SummarisedRun summarised(run, summary, {});
  v1::Report report;
  AddTotalRows(summarised, report);
  AddFailureRows(summarised, report);
  AddStepRow(steps, report);
  *report.mutable_quality() = JudgeQuality(run, summarised.facts(), report);
  return report;
}

}  // namespace brick
