#include "collector/analysis/summary/step_bounds.h"

#include <algorithm>
#include <span>
#include <utility>

#include "collector/analysis/names/brick_rules.h"
#include "collector/analysis/summary/fact_finder.h"
#include "collector/base/order_statistics.h"

namespace brick {
namespace {

constexpr size_t kFewestSteps = 3;

// The longest time between two steps, if it is far above the usual and could hide half a step.
int64_t UnusualGapNs(std::span<const Step> steps) {
  constexpr double kTimesUsual = 3;
  std::vector<double> gaps;
  std::vector<double> lengths;
  int64_t longest_ns = 0;
  for (size_t i = 1; i < steps.size(); ++i) {
    const int64_t next_ns = std::min(steps[i - 1].until_ns, steps[i].counted_from_ns());
    const int64_t gap_ns = WrappingSub(next_ns, steps[i - 1].finish_ns());
    longest_ns = std::max(longest_ns, gap_ns);
    gaps.push_back(std::max(0.0, static_cast<double>(gap_ns)));
    lengths.push_back(static_cast<double>(steps[i].length_ns));
  }
  return !gaps.empty() && static_cast<double>(longest_ns) >
                              kTimesUsual * MedianOf(gaps) + MedianOf(lengths) / 2
             ? longest_ns
             : 0;
}

void AddFacts(const IndexedStream& stream, const Steps& steps, ProcessFacts& facts) {
  if (steps.list.empty()) {
    facts.steady_work = facts.steady_no_record = facts.steady_empty_graphs = 0;
    return;
  }
  for (const Step& step : steps.list) {
    if (DurationNs(step) > kLongestPossibleNs)
      facts.overruns.Count(DurationNs(step), DurationNs(step), "a step");
  }
  if (stream.process.has_paused())
    facts.paused_ns = {UnusualGapNs(std::span(steps.list).subspan(steps.FirstSteady()))};
}

StepTimes TimesOf(const Steps& steps) {
  StepTimes times;
  if (steps.Count() == 0) return times;
  times.count = steps.Count();
  times.first_start_ns = {steps.Starts().start_ns};
  times.last_start_ns = {steps.Starts().end_ns};
  for (const Step& step : std::span(steps.list).first(steps.WholeCount())) {
    const bool is_open = steps.seams && steps.seams->IsOpen(step.start_ns);
    if (!is_open && (!step.is_cut_short || &step == steps.list.data()))
      times.AddLength(step.length_ns);
  }
  for (const Step& step : steps.untraced) times.AddLength(step.length_ns);
  return times;
}

// In a profile of one step all work is new, so there only CUDA's calls and compiling are start-up.
bool IsStartUp(const BrickTree& bricks, BrickId innermost, CallId call, bool is_in_a_step) {
  bool compiles = false;
  for (uint32_t brick = innermost; brick != BrickTree::kRoot; brick = bricks.parent(brick)) {
    if (NamesTheInput(bricks.name(brick))) return false;
    compiles = compiles || NamesCompilation(bricks.name(brick));
  }
  return !is_in_a_step || call != CallTable::kNoCall || compiles;
}

void AddFirstWaits(const BrickTree& bricks, const Steps& steps, Summary::Process& own) {
  const auto waits = std::exchange(own.first_waits, {});
  if (HasSteadyState(steps)) {
    own.first_waits_end_ns = {};
    return;
  }
  for (const auto& [when, wait] : waits) {
    const auto& [launch_ns, key] = when;
    Merge(own.idle[key],
          FirstWaitCorrection(bricks, steps, launch_ns, get<BrickId>(key), get<CallId>(key), wait));
  }
}

void Narrow(int64_t time_ns, std::initializer_list<int64_t> bounds_ns, Selection::Window& window) {
  for (const int64_t bound_ns : bounds_ns) {
    if (bound_ns <= time_ns) window.start_ns = std::max(window.start_ns, bound_ns);
    if (bound_ns > time_ns) window.end_ns = std::min(window.end_ns, bound_ns);
  }
}

}  // namespace

void StepBounds::NarrowLaunches(int64_t launch_ns, Selection::Window& window) const {
  Narrow(launch_ns, {steady.start_ns, steady.end_ns, first_step_ns, warm_up_end_ns}, window);
}

void StepBounds::NarrowStarts(int64_t start_ns, Selection::Window& window) const {
  Narrow(start_ns, {judged.start_ns, judged.end_ns}, window);
}

// The first step may be an ordinary one and still follow a set-up.
bool HasSteadyState(const Steps& steps) {
  return steps.hold_most_work && (steps.list.size() >= kFewestSteps || steps.FirstSteady() > 0);
}

Summary::Idle FirstWaitCorrection(const BrickTree& bricks, const Steps& steps,
                                  std::optional<int64_t> launch_ns, BrickId brick, CallId call,
                                  const Summary::Idle& wait) {
  const int64_t start_up_ns =
      IsStartUp(bricks, brick, call, launch_ns && steps.At(*launch_ns)) ? wait.ns : 0;
  return {.stall_ns = WrappingSub(0, start_up_ns),
          .warm_up_ns = start_up_ns,
          .after_sync = {-wait.after_sync.count, WrappingSub(0, wait.after_sync.gpu_ns)}};
}

std::vector<StepBounds> StepBounds::Of(const std::vector<Steps>& steps) {
  std::vector<StepBounds> all;
  for (const Steps& own : steps) {
    StepBounds& bounds = all.emplace_back();
    bounds.name = own.name;
    if (own.list.empty()) continue;
    const Step& first = own.list[own.FirstSteady()];
    if (own.hold_most_work && own.source != StepSource::kRanges) bounds.inferred = &own;
    bounds.steady = {first.start_ns, own.list.back().end_ns};
    bounds.judged = {first.start_ns, own.list.back().finish_ns()};
    bounds.first_step_ns = own.list.front().start_ns;
    if (HasSteadyState(own)) bounds.warm_up_end_ns = first.start_ns;
  }
  return all;
}

void ApplySteps(const RunIndex& index, const std::vector<Steps>& steps, Summary& summary) {
  for (size_t i = 0; i < steps.size(); ++i) {
    Summary::Process& own = summary.processes[index.streams[i].id];
    AddFacts(index.streams[i], steps[i], own.facts);
    own.steps = TimesOf(steps[i]);
    own.seams = steps[i].seams.value_or(StepSeams());
    AddFirstWaits(summary.names->bricks, steps[i], own);
  }
}

}  // namespace brick
