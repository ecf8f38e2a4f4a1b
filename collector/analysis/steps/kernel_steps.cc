#include "collector/analysis/steps/kernel_steps.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <numeric>
#include <span>

#include "collector/analysis/steps/anchors.h"
#include "collector/analysis/steps/first_step.h"
#include "collector/analysis/steps/layers.h"
#include "collector/analysis/steps/repeats.h"
#include "collector/analysis/steps/thresholds.h"

namespace brick {
namespace {

// A repeat is a layer if it holds few of a network's kernels, has no repeats of its own, and the
// host does not wait for it. A layer of experts may wait for its router.
bool IsALayer(const Sequence& sequence, const Repeat& repeat, const KernelRoles& roles) {
  const NetworkContent content =
      NetworkContent::Of(sequence.Kernels(repeat.start, repeat.start + repeat.period), roles);
  if (content.MayBeOneLayer() && content.has_experts && content.attentions == 1) return true;
  const size_t waits = sequence.WaitsBetween(repeat.start, repeat.start + repeat.length - 1);
  return content.MayBeOneLayer() && waits + 1 < repeat.count() &&
         !FindRepeat(std::span(sequence.serials).subspan(repeat.start, repeat.period));
}

// Steps that start with the work at `first`, and hold that work `per_step` times.
Loop LoopFrom(const Sequence& sequence, size_t first, size_t end, size_t per_step) {
  const auto work = std::span(sequence.serials).subspan(first, end - first);
  const auto marks = static_cast<size_t>(std::ranges::count(work, work.front()));
  const bool goes_on = sequence.is_cut && end == sequence.size();
  return {.marks = {.device = sequence.device,
                    .stream = sequence.stream,
                    .serial = work.front(),
                    .per_step = per_step,
                    .first_ns = sequence.launches_ns[first],
                    .last_ns = goes_on ? Loop::kNoEndNs : sequence.launches_ns[end - 1]},
          .count = (marks + per_step - 1) / per_step};
}

// A simulation may write output or rebuild a table once in many steps, and its exact repeat then
// holds all of those steps. Work around an inner solver looks the same, so the extra work must
// either be an output, or be neither the first nor the last that the loop does.
std::optional<Loop> FindStepsBetweenExtras(const Sequence& sequence, const Repeat& repeat,
                                           const KernelRoles& roles) {
  const size_t end = repeat.start + repeat.length;
  const size_t unit_end = repeat.start + repeat.period;
  absl::flat_hash_map<uint32_t, size_t> counts;
  for (size_t i = repeat.start; i < unit_end; ++i) ++counts[sequence.serials[i]];
  const auto count_at = [&](size_t i) { return counts[sequence.serials[i]]; };
  size_t steps = 0;
  std::vector<size_t> extras;
  for (size_t i = repeat.start; i < unit_end; ++i)
    count_at(i) > 1 ? void(steps = std::gcd(steps, count_at(i))) : extras.push_back(i);
  if (steps < threshold::kFewestStepsBetweenExtras || extras.empty() || extras.size() >= steps ||
      NetworkContent::Of(sequence.Kernels(repeat.start, unit_end), roles).is_network)
    return std::nullopt;
  const bool is_output = !sequence.is_kernel[extras.back()] &&
                         extras.size() <= threshold::kMostKernelsOfAnOutput + 1 &&
                         extras.back() - extras.front() < extras.size();
  const bool has_ended = !sequence.is_cut && repeat.length % repeat.period == 0;
  const bool is_framed_by_steps = has_ended && count_at(repeat.start) > 1 && count_at(end - 1) > 1;
  if (!is_output && !is_framed_by_steps) return std::nullopt;
  size_t first = repeat.start;
  while (count_at(first) == 1) ++first;
  return LoopFrom(sequence, first, end, count_at(first) / steps);
}

std::optional<Loop> FindExactLoop(const Sequence& sequence, const KernelRoles& roles) {
  const std::optional<Repeat> repeat = FindRepeat(sequence.serials);
  if (!repeat || IsALayer(sequence, *repeat, roles)) return std::nullopt;
  if (std::optional<Loop> inner = FindStepsBetweenExtras(sequence, *repeat, roles)) return inner;
  const auto loop_from = [&](size_t first, size_t end) {
    const auto unit = std::span(sequence.serials).subspan(first, repeat->period);
    return LoopFrom(sequence, first, end, static_cast<size_t>(std::ranges::count(unit, unit[0])));
  };
  const size_t end = repeat->start + repeat->length;
  if (sequence.is_cut && end == sequence.size()) return loop_from(repeat->start, end);
  // A repeat starts inside a first step that differs, so the steps are counted from the end.
  const size_t second = repeat->start + repeat->length % repeat->period;
  if (const std::optional<size_t> first =
          FindFirstStep(sequence, second, second, second + repeat->period, roles)) {
    Loop loop = loop_from(second, end);
    loop.marks.lead_ns = sequence.launches_ns[*first];
    ++loop.count;
    return loop;
  }
  return loop_from(repeat->start, std::min(end, repeat->start + repeat->count() * repeat->period));
}

// An anchor may add steps at the ends of an exact repeat, such as a prefill. It divides the
// repeat's period only if each part is sure to be an iteration: a period may be two steps that
// differ slightly, but also one step that runs the network twice.
bool Improves(const AnchoredLoop& anchored, const Loop& exact) {
  return anchored.loop.count > exact.count + (exact.marks.last_ns == Loop::kNoEndNs ? 1 : 0) &&
         (anchored.is_sure || anchored.loop.count < 2 * exact.count - 1);
}

}  // namespace

void KernelSteps::OnRange(const NamedRange& named) {
  if (!named.is_layer) return;
  ++layer_ranges_;
  layer_bricks_.insert(named.range.brick);
}

void KernelSteps::OnCall(const HostRow& call) {
  if (call.kind == CallKind::kSynchronize) [[unlikely]]
    sequences_.AddWait(call.start_ns);
}

// In a slice of one step, what repeats is the layers, each of which has a range of its own name.
bool KernelSteps::AreNamedLayers(const Loop& loop) const {
  return layer_ranges_ > 1 && layer_ranges_ == layer_bricks_.size() &&
         (loop.count == layer_ranges_ || loop.count + 1 == layer_ranges_);
}

Proposal KernelSteps::Propose() {
  std::optional<Loop> loop = FindExactLoop(sequences_.OfBusiestStream(), roles_);
  const Sequence device = sequences_.OfItsDevice();
  // A step of an anchor has at least two operations, so it could not add to these.
  const bool is_finest = loop && 2 * loop->count >= device.size();
  const std::optional<AnchoredLoop> anchored =
      is_finest ? std::nullopt : FindAnchoredLoop(device, roles_);
  if (anchored && (!loop || Improves(*anchored, *loop))) loop = anchored->loop;
  if (!loop || AreNamedLayers(*loop)) return {};
  loop->host_waits = device.waits_ns.size();
  if (loop->marks.last_ns == Loop::kNoEndNs) loop->count = Loop::kUncounted;
  return {{.source = StepSource::kKernels}, loop};
}

}  // namespace brick
