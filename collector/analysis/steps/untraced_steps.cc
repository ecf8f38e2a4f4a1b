#include "collector/analysis/steps/untraced_steps.h"

#include <algorithm>
#include <map>
#include <utility>

#include "collector/trace/model/own_marks.h"

namespace brick {
namespace {

// Of `times_ns`, those from the start on and before the end.
std::span<const int64_t> Within(const std::vector<int64_t>& times_ns, int64_t start_ns,
                                int64_t end_ns) {
  const auto first = std::ranges::lower_bound(times_ns, start_ns);
  return {first, std::lower_bound(first, times_ns.end(), end_ns)};
}

// How many of the beats each step has, or 0 if that varies.
size_t BeatsPerStep(const std::vector<int64_t>& beats_ns, const std::vector<Step>& steps) {
  constexpr double kRegularPercent = 80;
  std::map<size_t, int64_t> counts;
  for (const Step& step : steps) ++counts[Within(beats_ns, step.start_ns, step.end_ns).size()];
  for (const auto& [beats, count] : counts) {
    if (Percent(count, std::ssize(steps)) >= kRegularPercent) return beats;
  }
  return 0;
}

}  // namespace

void UntracedSteps::OnCall(const HostRow& call) {
  if (call.is_nested || call.is_added) return;
  if (call.kind == CallKind::kGraphLaunch) replays_.traced_ns.push_back(call.start_ns);
  if (call.kind == CallKind::kSynchronize) syncs_.traced_ns.push_back(call.end_ns);
}

void UntracedSteps::OnMark(const MarkRow& mark) {
  const int64_t time_ns = mark.mark.start_ns;
  if (mark.name == kUntracedReplayMark) replays_.untraced_ns.push_back(time_ns);
  if (mark.name == kUntracedSyncMark) syncs_.untraced_ns.push_back(time_ns);
  if (mark.name == kRestMark) rests_.push_back({time_ns, INT64_MAX});
  if (mark.name != kWindowMark) return;
  if (rests_.empty()) rests_.emplace_back();
  rests_.back().end_ns = time_ns;
}

// A range that holds no synchronization has only launched its work, which ends with the next one.
int64_t UntracedSteps::LengthOf(const Step& step, int64_t next_ns) const {
  const std::span<const int64_t> syncs_ns = Within(syncs_.untraced_ns, step.start_ns, next_ns);
  return WrappingSub(std::max(step.end_ns, syncs_ns.empty() ? step.end_ns : syncs_ns.front()),
                     step.start_ns);
}

void UntracedSteps::CarryOn(const Beats& beats, Steps& steps) const {
  const size_t count = BeatsPerStep(beats.traced_ns, steps.list);
  for (const Rest& rest : rests_) {
    if (count == 0 || rest.start_ns == INT64_MIN) continue;
    const std::span<const int64_t> inside_ns =
        Within(beats.untraced_ns, WrappingAdd(rest.start_ns, 1), rest.end_ns);
    // With no beat at its end either, it lies outside the loop, as in a long set-up.
    if (inside_ns.empty() && !std::ranges::binary_search(beats.untraced_ns, rest.end_ns) &&
        !std::ranges::binary_search(beats.traced_ns, rest.end_ns))
      continue;
    int64_t start_ns = rest.start_ns;
    // The beat that follows the last is the rest's end.
    for (size_t i = count; i <= inside_ns.size() + (rest.end_ns != INT64_MAX ? 1 : 0); i += count) {
      const int64_t end_ns = i <= inside_ns.size() ? inside_ns[i - 1] : rest.end_ns;
      steps.untraced.push_back(
          {.start_ns = start_ns, .end_ns = end_ns, .length_ns = WrappingSub(end_ns, start_ns)});
      start_ns = end_ns;
    }
  }
}

void UntracedSteps::Separate(Steps& steps) {
  std::ranges::sort(syncs_.traced_ns);
  const bool is_inferred =
      steps.source == StepSource::kGraphs || steps.source == StepSource::kKernels;
  const std::vector<Step> all = std::exchange(steps.list, {});
  for (size_t i = 0; i < all.size(); ++i) {
    Step step = all[i];
    const auto rest = std::ranges::upper_bound(rests_, step.start_ns, {}, &Rest::end_ns);
    const bool meets_rest = rest != rests_.end() && rest->start_ns < step.end_ns;
    if (step.work_count > 0 && !meets_rest) {
      steps.list.push_back(step);
      continue;
    }
    if (!steps.list.empty())
      steps.list.back().until_ns = std::min(steps.list.back().until_ns, step.start_ns);
    // An inferred step runs up to the next that was traced.
    if (is_inferred && meets_rest) step.end_ns = std::max(step.start_ns, rest->start_ns);
    step.length_ns = is_inferred
                         ? DurationNs(step)
                         : LengthOf(step, i + 1 < all.size() ? all[i + 1].start_ns : step.end_ns);
    if (step.length_ns > 0) steps.untraced.push_back(step);
  }
  if (!is_inferred) return;
  CarryOn(steps.source == StepSource::kGraphs ? replays_ : syncs_, steps);
  std::ranges::sort(steps.untraced, {}, &Step::start_ns);
}

}  // namespace brick
