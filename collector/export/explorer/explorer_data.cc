#include "collector/export/explorer/explorer_data.h"

#include <algorithm>
#include <utility>

#include "collector/analysis/dataflow/dataflow.h"
#include "collector/analysis/findings/ranking.h"
#include "collector/analysis/report/analyze.h"
#include "collector/export/explorer/path_track.h"
#include "collector/export/explorer/recount.h"
#include "collector/export/explorer/step_chart.h"
#include "collector/export/explorer/track_labels.h"

namespace brick::explorer {
namespace {

// By finding, with null for those that `is_meant` passes over.
std::vector<const Grounds*> GroundsWhere(const v1::Report& report, const GroundsById& all,
                                         absl::FunctionRef<bool(const Grounds&)> is_meant) {
  std::vector<const Grounds*> chosen;
  for (int i = 0; i < std::min(report.findings_size(), Tracks::kMostFindings); ++i) {
    const auto own = all.find(report.findings(i).id());
    chosen.push_back(own != all.end() && is_meant(own->second) ? &own->second : nullptr);
  }
  return chosen;
}

// Returns the summary of all that is chosen.
Summary MarkEvents(const Walk& walk, const ReportRequest& request, const Chosen& chosen,
                   DeviceTable& devices, const GroundsById& grounds, const Recount::Page& page) {
  const v1::Report& report = page.data.report();
  for (const v1::Report::Finding& finding : report.findings()) {
    v1::Explorer::Grounds& row = *page.data.add_grounds();
    if (const auto own = grounds.find(finding.id()); own != grounds.end())
      row.mutable_brick()->Add(own->second.brick.begin(), own->second.brick.end());
  }
  const std::optional<size_t> process = ProcessWithMostSteps(chosen);
  const bool judges_all = !report.has_steady() || request.steps || !process;
  Summary whole =
      Recount(
          walk.run(), walk.names(), chosen, devices,
          GroundsWhere(report, grounds,
                       [&](const Grounds& one) { return judges_all || one.is_of_the_whole_run; }),
          judges_all, page)
          .Run();
  if (judges_all) return whole;
  DeviceTable steady_devices;
  const Chosen steady = Narrow(
      walk.run(), whole, chosen,
      {.first = static_cast<size_t>(report.steady().first_step()) - chosen.first_indexes[*process]},
      steady_devices);
  Recount(
      walk.run(), walk.names(), steady, steady_devices,
      GroundsWhere(report, grounds, [](const Grounds& one) { return !one.is_of_the_whole_run; }),
      /*is_judged=*/true, page)
      .Run();
  return whole;
}

// Of a step whose events are in the page, if there is one.
void AddDataflow(const RunReader& run, const std::string& step_name, v1::Explorer& data) {
  // Looking for one would cost every other run a pass.
  if (std::ranges::none_of(run.index().streams,
                           [](const IndexedStream& stream) { return stream.process.dataflow(); }))
    return;
  DataflowRequest request;
  request.step_name = step_name;
  if (!data.is_whole() && !data.steps().empty()) {
    const auto median = std::ranges::find(data.steps(), "median", &v1::Explorer::Step::remark);
    request.step =
        (median != data.steps().end() ? *median : data.steps(data.steps_size() / 2)).index();
  }
  absl::StatusOr<v1::Dataflow> graph = BuildDataflow(run, request);
  if (graph.ok()) *data.mutable_dataflow() = *std::move(graph);
}

}  // namespace

absl::StatusOr<PageData> Gather(const RunReader& run, const ReportRequest& request,
                                int64_t max_events) {
  GroundsById grounds;
  ReportRequest whole = request;
  whole.from = whole.to = std::nullopt;
  whole.grounds = &grounds;
  absl::StatusOr<v1::Report> report = Analyze(run, whole);
  if (!report.ok()) return report.status();
  DeviceTable devices;
  const absl::StatusOr<Chosen> chosen = Choose(run, whole, devices);
  if (!chosen.ok()) return chosen.status();
  const absl::StatusOr<Selection::Window> time = TimeBetween(run.index(), request.from, request.to);
  if (!time.ok()) return time.status();

  PageData page;
  v1::Explorer& data = page.summary;
  *data.mutable_report() = *std::move(report);
  data.set_has_subset(request.subset.is_set());
  data.set_judged(JudgedStretch(data.report()));
  for (const IndexedStream& stream : run.index().streams) data.add_processes(NameOfProcess(stream));
  const Clock clock(run.index());
  replay::ChosenSteps replayed = replay::ChosenSteps::Among(chosen->steps, chosen->first_indexes);
  Windows windows(request, *time, data.report(), *chosen, clock,
                  replayed.list.empty() ? std::nullopt : replayed.list.front().index, max_events);
  Walk walk(run, request.rules, chosen->selection);
  Catalog catalog(walk, data);
  WorkSums sums(walk, request.subset, catalog, data);
  Tracks tracks;
  Timeline timeline(walk, devices, clock, windows, catalog, sums, tracks);
  StepChart chart(*chosen, data.report(), data);
  walk.Visit({&timeline, &chart});
  if (windows.are_empty() && request.ChoosesATime())
    return absl::InvalidArgumentError("nothing happens in the time that --from and --to choose");

  IdleTracks idle(windows);
  const Summary summary =
      MarkEvents(walk, request, *chosen, devices, grounds, {clock, catalog, timeline, idle, data});
  idle.WriteTo(tracks, catalog);
  if (!data.report().has_steady()) replayed = replay::ChosenSteps::OfSpan(run.index(), summary);
  // Pieces of a long run without steps are the path of nothing, and a path needs all that its work
  // waits for.
  const bool has_path = !replayed.list.empty() &&
                        (!replayed.list.front().is_span() || replayed.list.size() == 1) &&
                        !request.ChoosesDevices() && WhyNoReplay(data.report()).empty();
  if (has_path) AddCriticalPath(walk, replayed.list.front(), windows, catalog, tracks, data);

  LabelTracks(run.index(), devices, timeline, tracks);
  page.events = tracks.Encode(data);
  windows.Write(data);
  catalog.Finish();
  AddDataflow(run, request.step_name, data);
  return page;
}

}  // namespace brick::explorer
