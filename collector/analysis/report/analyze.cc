#include "collector/analysis/report/analyze.h"

#include "collector/analysis/report/earlier.h"
#include "collector/analysis/report/job_summary.h"
#include "collector/analysis/report/long_run.h"
#include "collector/analysis/report/render.h"
#include "collector/analysis/report/stored_part.h"
#include "collector/analysis/report/stored_summary.h"

namespace brick {
namespace {

absl::StatusOr<RunSummary> SummaryOf(const RunReader& run, const ReportRequest& request) {
  if (std::optional<RunSummary> stored = ReadStoredSummary(run, request)) return *std::move(stored);
  if (auto part = SummariseStoredPart(run, request)) return *std::move(part);
  if (!run.index().IsLong() || !IsOfAllEvents(run.index(), request)) return Summarise(run, request);
  RunSummary summary = SummariseLongRun(run, request);
  if (!request.step_name.empty() && summary.whole.steps.processes.empty())
    return NoRangeNamed(request.step_name);
  return summary;
}

absl::StatusOr<v1::Report> ReportOn(const RunReader& run, const ReportRequest& request,
                                    PtxResults& results, ReplayPlan* plan = nullptr) {
  const absl::StatusOr<RunSummary> summary = plan == nullptr && GoesByInput(run, request)
                                                 ? SummariseByInput(run, request, SummaryOf)
                                                 : SummaryOf(run, request);
  if (!summary.ok()) return summary.status();
  const auto has_work = [](const auto& entry) { return entry.second.facts.work > 0; };
  v1::Report report = Render(run, *summary, request, results, plan);
  if (request.ChoosesATime() && !request.subset.is_set() && !report.has_hang() &&
      std::ranges::none_of(summary->whole.summary.processes, has_work))
    return absl::InvalidArgumentError("no GPU work starts in the chosen time");
  AddEarlier(run, request, report);
  return report;
}

}  // namespace

absl::StatusOr<v1::Report> Analyze(const RunReader& run, const ReportRequest& request,
                                   ReplayPlan* plan) {
  if (std::optional<v1::Report> deleted =
          plan == nullptr ? ReportOnDeletedTime(run, request) : std::nullopt)
    return *std::move(deleted);
  PtxResults results;
  absl::StatusOr<v1::Report> report = ReportOn(run, request, results, plan);
  if (!report.ok() || !request.subset.is_set()) return report;
  // What judges the run needs the tables of all its work.
  ReportRequest whole = request;
  whole.subset = {};
  absl::StatusOr<v1::Report> judged = ReportOn(run, whole, results);
  if (!judged.ok()) return judged;
  *report->mutable_verdict() = judged->verdict();
  *report->mutable_findings() = judged->findings();
  if (judged->has_no_prediction()) report->set_no_prediction(judged->no_prediction());
  *report->mutable_steps() = judged->steps();
  *report->mutable_phases() = judged->phases();
  report->set_allocated_steady(judged->release_steady());
  report->set_allocated_utilization(judged->release_utilization());
  *report->mutable_quality() = judged->quality();
  *report->mutable_peer_groups() = judged->peer_groups();
  *report->mutable_stragglers() = judged->stragglers();
  return report;
}

absl::StatusOr<v1::Report> AnalyzeSteps(const RunReader& run, ReportRequest request, size_t first,
                                        size_t count, const RunSummary* whole) {
  request.from = request.to = std::nullopt;
  request.steps.reset();
  request.predicts = false;
  const std::optional<RunSummary> stored = ReadStoredSummary(run, request);
  if (stored) whole = &*stored;
  for (const auto member : {&RunSummary::steady, &RunSummary::whole_steps}) {
    if (whole == nullptr) break;
    const std::optional<RunSummary::Part>& part = whole->*member;
    if (!part || !part->steps.extent ||
        std::cmp_not_equal(part->steps.extent->first_step(), first) ||
        std::cmp_not_equal(part->steps.extent->step_count(), count))
      continue;
    PtxResults results;
    return Render(run, {*part}, request, results);
  }
  request.steps = {first, first + count - 1};
  return Analyze(run, request);
}

v1::Report Analyze(const RunReader& run) { return *Analyze(run, {}); }

}  // namespace brick
