#include "collector/analysis/report/run_summary.h"

#include <algorithm>
#include <utility>

#include "collector/analysis/summary/summariser.h"

namespace brick {
namespace {

// Dataflow analysis is too slow for the live view, and needs all the work of a step.
bool CanFollowData(const RunIndex& index, const ReportRequest& request) {
  return request.needs_ptx && request.ptx_cache == nullptr && !request.ChoosesDevices() &&
         !request.ChoosesATime() && index.HasAddresses();
}

std::optional<v1::Report::Steady> ExtentOf(const Chosen& chosen) {
  const auto most =
      std::ranges::max_element(chosen.steps, {}, [](const Steps& own) { return own.list.size(); });
  if (most == chosen.steps.end() || most->list.empty()) return std::nullopt;
  const auto process = static_cast<size_t>(most - chosen.steps.begin());
  v1::Report::Steady extent;
  extent.set_backlog_ns(std::max<int64_t>(0, WrappingSub(chosen.selection.periods[process].start_ns,
                                                         most->list.front().counted_from_ns())));
  extent.set_first_step(static_cast<int64_t>(chosen.first_indexes[process]));
  extent.set_step_count(std::ssize(most->list));
  return extent;
}

}  // namespace

std::optional<size_t> FirstSteadyStep(const RunIndex& index, const std::vector<Steps>& steps,
                                      RunSummary& summary) {
  size_t first = 0;
  size_t fewest = SIZE_MAX;
  summary.has_steady_state = true;
  for (size_t i = 0; i < steps.size(); ++i) {
    const ProcessFacts& facts = summary.whole.summary.processes[index.streams[i].id].facts;
    Tally all;
    facts.kinds.ForEach([&](Category /*kind*/, const Tally& tally) { all += tally; });
    if (all.gpu_ns == 0) continue;
    if (steps[i].list.empty() || !steps[i].hold_most_work ||
        facts.judged_ns <= facts.beside_steps_ns)
      return std::nullopt;
    summary.has_steady_state = summary.has_steady_state && HasSteadyState(steps[i]);
    first = std::max(first, steps[i].FirstSteady());
    fewest = std::min(fewest, steps[i].CompleteCount());
  }
  return first < fewest && fewest != SIZE_MAX ? std::optional(first) : std::nullopt;
}

StepFigures FiguresOfChosen(const RunIndex& index, const Chosen& chosen) {
  StepFigures figures =
      StepMeasurer(index, chosen.steps, chosen.first_indexes, StepMeasurer::kLayers).Figures();
  figures.extent = ExtentOf(chosen);
  return figures;
}

RunSummary::Part SummariseChosen(const RunReader& run, const ReportRequest& request, Chosen& chosen,
                                 DeviceTable& devices, std::vector<ColumnReader*> readers) {
  // A step that is only context still tells where warm-up is over.
  std::vector<StepBounds> bounds = StepBounds::Of(chosen.steps);
  for (Steps& own : chosen.steps) own.EraseContext();
  StepMeasurer measurer(run.index(), chosen.steps, chosen.first_indexes);
  Walk walk(run, chosen.names, chosen.selection);
  Scan scan(walk, devices, std::move(bounds));
  Summariser summariser(scan, {request.peaks, request.subset, measurer.Listener()});
  readers.insert(readers.end(), {&measurer, &summariser});
  walk.Read(readers);

  RunSummary::Part part{std::move(scan.stretches.list.front().summary), measurer.Figures()};
  part.summary.Merge(scan.stretches.ending);
  ApplySteps(run.index(), chosen.steps, part.summary);
  if (!chosen.selection.periods.empty()) part.steps.extent = ExtentOf(chosen);
  // A prediction needs all that the chosen work waits for.
  if (!request.ChoosesDevices() && !run.index().is_epoch) {
    part.replayed = chosen.selection.periods.empty()
                        ? replay::ChosenSteps::OfSpan(run.index(), part.summary)
                        : replay::ChosenSteps::Among(chosen.steps, chosen.first_indexes);
  }
  if (CanFollowData(run.index(), request)) part.dataflow_steps = chosen.steps;
  return part;
}

absl::StatusOr<RunSummary> Summarise(const RunReader& run, const ReportRequest& request,
                                     std::vector<ColumnReader*> readers) {
  RunSummary summary;
  absl::StatusOr<Chosen> chosen = Choose(run, request, summary.devices);
  if (!chosen.ok()) return chosen.status();
  summary.whole = SummariseChosen(run, request, *chosen, summary.devices, std::move(readers));
  const bool judges_steps =
      request.judges_steps && !request.ChoosesAPart() && !request.subset.is_set();
  const std::optional<size_t> first =
      judges_steps ? FirstSteadyStep(run.index(), chosen->steps, summary) : std::nullopt;
  if (!first) return summary;
  DeviceTable devices;
  Chosen steady =
      Narrow(run, summary.whole.summary, *std::move(chosen), {.first = *first}, devices);
  summary.steady = SummariseChosen(run, request, steady, devices);
  return summary;
}

}  // namespace brick
