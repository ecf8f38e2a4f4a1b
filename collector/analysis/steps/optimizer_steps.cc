#include "collector/analysis/steps/optimizer_steps.h"

#include <algorithm>
#include <span>
#include <utility>

#include "collector/analysis/steps/repeats.h"
#include "collector/analysis/steps/thresholds.h"

namespace brick {
namespace {

constexpr size_t kMostLaunchesOfAStep = 1 << 18;

}  // namespace

void OptimizerSteps::OnRange(const NamedRange& named) {
  if (named.is_input) may_extend_ = false;
  if (named.is_optimizer) AddOptimizer(named.range);
}

void OptimizerSteps::OnCall(const HostRow& call) {
  if (call.kind == CallKind::kKernelLaunch && !call.is_nested) AddLaunch(call.start_ns);
  if (call.kind == CallKind::kSynchronize) [[unlikely]]
    AddSync(call);
}

void OptimizerSteps::AddLaunch(int64_t start_ns) {
  if (!updates_.empty()) {
    if (start_ns < updates_.back().end_ns) return;
    if (launches_ == 0 && leads_ns_.size() < threshold::kMostUpdatesOfAStep)
      leads_ns_.push_back(WrappingSub(start_ns, updates_.back().end_ns));
  }
  if (launches_ns_.size() == 2 * kMostLaunchesOfAStep) [[unlikely]]
    launches_ns_.erase(launches_ns_.begin(), launches_ns_.end() - kMostLaunchesOfAStep);
  launches_ns_.push_back(start_ns);
  ++launches_;
}

// Where a step of the last `count` launches starts, if it works `lead_ns` before its first.
int64_t OptimizerSteps::StartOfLast(size_t count, const std::vector<int64_t>& launches_ns,
                                    int64_t lead_ns) {
  const size_t first = launches_ns.size() - std::min(count, launches_ns.size());
  const int64_t start_ns = WrappingSub(launches_ns[first], lead_ns);
  return first > 0 ? std::max(start_ns, WrappingAdd(launches_ns[first - 1], 1)) : start_ns;
}

// Several optimizers in a row are one update.
void OptimizerSteps::AddOptimizer(const HostRow& range) {
  may_extend_ = true;
  if (launches_ == 0) {
    if (!updates_.empty()) updates_.back().end_ns = std::max(updates_.back().end_ns, range.end_ns);
    return;
  }
  Update update{range.end_ns, range.thread->id, std::exchange(launches_, 0), std::nullopt};
  if (updates_.empty()) early_launches_ns_ = launches_ns_;
  // After steps with equal launches, many more of them mean that an evaluation ran first.
  if (const size_t count = updates_.size();
      count > 2 && updates_[count - 1].launches == updates_[count - 2].launches &&
      update.launches > threshold::kLongestEvenStep * updates_.back().launches)
    update.usual_start_ns = StartOfLast(updates_.back().launches, launches_ns_, leads_ns_.front());
  updates_.push_back(update);
  launches_ns_.clear();
}

// A step goes on to the sync that reads its loss, unless the next batch is fetched first.
void OptimizerSteps::AddSync(const HostRow& call) {
  if (!may_extend_ || updates_.empty() || launches_ > 0 || call.start_ns < updates_.back().end_ns)
    return;
  may_extend_ = false;
  updates_.back().end_ns = call.end_ns;
}

Proposal OptimizerSteps::Propose() {
  if (updates_.size() < threshold::kFewestUpdates) return {};
  std::vector<uint32_t> sizes;
  for (const Update& update : std::span(updates_).subspan(1))
    sizes.push_back(static_cast<uint32_t>(update.launches));
  const std::optional<Repeat> repeat = FindRepeat(sizes);
  const size_t period =
      repeat && repeat->period <= threshold::kMostUpdatesOfAStep ? repeat->period : 1;
  // The first is taken to begin as the second does, so that the set-up is no part of it.
  int64_t start_ns =
      StartOfLast(updates_[period].launches, early_launches_ns_, leads_ns_[period - 1]);
  Steps steps{.source = StepSource::kOptimizer};
  for (size_t last = period - 1; last < updates_.size(); last += period) {
    if (period == 1)
      start_ns = std::max(start_ns, updates_[last].usual_start_ns.value_or(start_ns));
    steps.list.push_back({start_ns, updates_[last].end_ns, updates_[last].thread});
    start_ns = updates_[last].end_ns;
  }
  return {std::move(steps)};
}

}  // namespace brick
