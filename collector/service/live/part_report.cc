#include "collector/service/live/part_report.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "collector/analysis/report/render.h"
#include "collector/analysis/summary/rows/profiler_rows.h"

namespace brick {
namespace {

double MeanNs(const StepTimes& steps) { return steps.sum_ns / static_cast<double>(steps.whole); }

// What is known of the steps of several pieces is their histogram.
StepFigures MergedSteps(const RunSummary::Part& part) {
  StepFigures figures{
      .row = {}, .processes = {}, .names = part.steps.names, .extent = {}, .sites = {}};
  for (const auto& [stream, process] : part.summary.processes) {
    if (process.steps.whole > 0)
      figures.processes[stream] = {process.steps.count, std::llround(MeanNs(process.steps))};
  }
  const v1::Report::Steps& lead = part.steps.row;
  v1::Report::Steps& row = figures.row;
  if (lead.has_source()) row.set_source(lead.source());
  if (lead.has_name()) row.set_name(lead.name());
  if (lead.has_layers()) row.set_layers(lead.layers());
  if (lead.has_layers_source()) row.set_layers_source(lead.layers_source());
  if (lead.has_kernels_per_repeat()) row.set_kernels_per_repeat(lead.kernels_per_repeat());
  const auto [stream, steps] = MainSteps(part.summary);
  if (steps == nullptr) return figures;
  if (const int64_t open = part.summary.processes.Find(stream)->seams.CountOpen(); open > 0)
    row.set_incomplete_count(open);
  const double mean_ns = MeanNs(*steps);
  row.set_count(steps->count);
  row.set_mean_ns(std::llround(mean_ns));
  row.set_p50_ns(steps->lengths.Percentile(50));
  row.set_p99_ns(steps->lengths.Percentile(99));
  const double variance = steps->squares / static_cast<double>(steps->whole) - mean_ns * mean_ns;
  if (steps->whole > 1 && mean_ns > 0) row.set_cv(std::sqrt(std::max(0.0, variance)) / mean_ns);
  if (steps->count > 1) {
    row.set_period_ns(WrappingSub(steps->last_start_ns.value, steps->first_start_ns.value) /
                      (steps->count - 1));
  }
  return figures;
}

// The steady steps began in the first piece, and all later steps count among them.
void MergeSteadySteps(RunSummary::Part& steady, v1::Report::Steps& whole) {
  std::optional<v1::Report::Steady> extent = steady.steps.extent;
  steady.steps = MergedSteps(steady);
  if (!extent) return;
  extent->set_step_count(whole.count() - whole.incomplete_count() - extent->first_step());
  whole.set_first_steady(extent->first_step());
  whole.set_steady_mean_ns(steady.steps.row.mean_ns());
  steady.steps.extent = std::move(extent);
}

// A piece does not see what was allocated before it, but the processes keep count.
void TakeMemoryFromProgress(const RunIndex& index, Summary& summary) {
  summary.brick_memory = {};
  summary.pinned_memory = {};
  std::map<std::string, int64_t> running_bytes;  // By device.
  for (const IndexedStream& stream : index.streams) {
    Summary::Process& own = summary.processes[stream.id];
    for (const v1::DeviceMemory& memory : stream.progress.memory()) {
      const std::string key = DeviceTable::KeyOf(stream, memory.device());
      if (own.memory.Find(memory.device()) == nullptr &&
          own.devices.Find(memory.device()) == nullptr)
        continue;
      if (stream.progress.state() == v1::Progress::STATE_RUNNING)
        Merge(running_bytes[key], memory.live_bytes());
      Summary::Memory& sums = own.memory[memory.device()];
      sums.leaked_bytes = memory.live_bytes();
      sums.peak_bytes = {std::max(running_bytes[key], memory.peak_bytes())};
    }
  }
}

// A gap may begin further back than a piece's context reaches.
void AddGapsBetweenPieces(const RunIndex& index, LivePart& part) {
  Summary& summary = part.run.whole.summary;
  std::map<std::string, int64_t> missing_ns;
  for (const auto& [key, device] : part.activity.devices) {
    if (device.has_work()) missing_ns[key] = device.last_ns() - device.first_ns.value;
  }
  std::map<std::string, std::pair<uint64_t, uint32_t>> users;
  for (const IndexedStream& stream : index.streams) {
    for (const auto& [number, time] : summary.processes[stream.id].devices) {
      const std::string key = DeviceTable::KeyOf(stream, number);
      missing_ns[key] = WrappingSub(missing_ns[key], WrappingAdd(time.busy_ns, time.idle_ns));
      users[key] = {stream.id, number};
    }
  }
  for (const auto& [key, user] : users) {
    if (missing_ns[key] <= 0) continue;
    const auto add_to = [&](Summary& sums) {
      Summary::Process& own = sums.processes[user.first];
      Merge(own.devices[user.second].idle_ns, missing_ns[key]);
      Merge(own.idle[{BrickTree::kRoot, CallTable::kBetweenParts, 0, {}}].ns, missing_ns[key]);
    };
    add_to(summary);
    if (part.run.steady) add_to(part.run.steady->summary);
  }
}

}  // namespace

std::pair<uint64_t, const StepTimes*> MainSteps(const Summary& summary) {
  const auto most = std::ranges::max_element(
      summary.processes, {}, [](const auto& entry) { return entry.second.steps.count; });
  if (most == summary.processes.end() || most->second.steps.whole == 0) return {0, nullptr};
  return {most->first, &most->second.steps};
}

v1::Report ReportOf(LivePart part, const RunReader& processes, const DeviceTable& devices,
                    bool has_holes, PtxCache* ptx_cache) {
  const RunIndex& index = processes.index();
  RunSummary::Part& whole = part.run.whole;
  // The collector forgets the oldest of very many processes that have ended.
  const auto is_forgotten = [&](const auto& entry) {
    return entry.second.facts.work > 0 &&
           std::ranges::count(index.streams, entry.first, &IndexedStream::id) == 0;
  };
  has_holes = has_holes || whole.summary.facts.is_partial_view ||
              std::ranges::any_of(whole.summary.processes, is_forgotten);
  whole.summary.facts.is_partial_view = has_holes;
  // An epoch whose steps all lack work has measured only the host.
  const v1::Report::Steps& row = whole.steps.row;
  if (part.parts > 1 ||
      (index.is_epoch && row.has_incomplete_count() && row.incomplete_count() == row.count()))
    whole.steps = MergedSteps(whole);
  if (part.parts > 1 && part.run.steady) {
    MergeSteadySteps(*part.run.steady, whole.steps.row);
    TakeMemoryFromProgress(index, part.run.steady->summary);
  }
  if (part.parts > 1 || part.lacks_start) TakeMemoryFromProgress(index, whole.summary);
  const auto has_paused = [](const IndexedStream& stream) { return stream.process.has_paused(); };
  if (part.parts > 1 && !has_holes && !DutyOf(index) &&
      std::ranges::none_of(index.streams, has_paused))
    AddGapsBetweenPieces(index, part);
  part.run.devices.Include(devices);
  ReportRequest request;
  request.ptx_cache = ptx_cache;
  request.predicts = !index.batches.empty();
  PtxResults results;
  return Render(processes, part.run, request, results);
}

v1::Report QualityOf(const LivePart& part, const RunReader& processes) {
  return RenderQuality(processes, part.run.whole.summary, MergedSteps(part.run.whole));
}

}  // namespace brick
