#include "collector/analysis/optimizer_steps.h"

#include <algorithm>
#include <span>
#include <utility>

#include "collector/analysis/repeats.h"

namespace brick {
namespace {

constexpr size_t kFewestUpdates = 2;
constexpr size_t kMostLaunchesOfAStep = 1 << 18;
// A GAN has two updates in a step, or six.
constexpr size_t kMostUpdatesOfAStep = 8;

}  // namespace

void OptimizerSteps::AddLaunch(int64_t start_ns) {
  if (updates_.empty()) {
    if (early_launches_ns_.size() == 2 * kMostLaunchesOfAStep)
      early_launches_ns_.erase(early_launches_ns_.begin(),
                               early_launches_ns_.begin() + kMostLaunchesOfAStep);
    early_launches_ns_.push_back(start_ns);
  } else if (start_ns < updates_.back().end_ns) {
    return;
  } else if (launches_ == 0 && leads_ns_.size() < kMostUpdatesOfAStep) {
    leads_ns_.push_back(WrappingSub(start_ns, updates_.back().end_ns));
  }
  ++launches_;
}

// Several optimizers in a row are one update.
void OptimizerSteps::AddOptimizer(const Range& range) {
  may_extend_ = true;
  if (launches_ > 0) {
    updates_.push_back({range.end_ns, range.thread, std::exchange(launches_, 0)});
  } else if (!updates_.empty()) {
    updates_.back().end_ns = std::max(updates_.back().end_ns, range.end_ns);
  }
}

void OptimizerSteps::AddSync(const Call& call) {
  if (!may_extend_ || updates_.empty() || launches_ > 0 || call.start_ns < updates_.back().end_ns)
    return;
  may_extend_ = false;
  updates_.back().end_ns = call.end_ns;
}

std::vector<Step> OptimizerSteps::Find() const {
  if (updates_.size() < kFewestUpdates) return {};
  std::vector<uint32_t> sizes;
  for (const Update& update : std::span(updates_).subspan(1)) sizes.push_back(update.launches);
  const std::optional<Repeat> repeat = FindRepeat(sizes);
  const size_t period = repeat && repeat->period <= kMostUpdatesOfAStep ? repeat->period : 1;
  // The first is taken to begin as the second does, so that the set-up is no part of it.
  const size_t launches = std::min<size_t>(updates_[period].launches, early_launches_ns_.size());
  const size_t first = early_launches_ns_.size() - launches;
  int64_t start_ns = WrappingSub(early_launches_ns_[first], leads_ns_[period - 1]);
  if (first > 0) start_ns = std::max(start_ns, WrappingAdd(early_launches_ns_[first - 1], 1));
  std::vector<Step> steps;
  for (size_t last = period - 1; last < updates_.size(); last += period) {
    steps.push_back({start_ns, updates_[last].end_ns, updates_[last].thread});
    start_ns = updates_[last].end_ns;
  }
  return steps;
}

}  // namespace brick
