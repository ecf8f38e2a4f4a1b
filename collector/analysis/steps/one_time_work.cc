#include "collector/analysis/steps/one_time_work.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "collector/analysis/names/transfers.h"
#include "collector/analysis/steps/thresholds.h"
#include "collector/base/order_statistics.h"

namespace brick {
namespace {

// Warm-up comes first, so later spans are not needed.
constexpr size_t kMostSpans = 1 << 16;

// The lengths that a step is compared with.
class Peers {
 public:
  explicit Peers(std::vector<double> lengths) : lengths_(std::move(lengths)) {
    if (lengths_.empty()) return;
    median_ = PercentileOf(50, lengths_.size(), [&](size_t i) { return lengths_[i]; });
    const double deviation = PercentileOf(
        50, lengths_.size(), [&](size_t i) { return std::abs(lengths_[i] - median_); });
    noise_ = std::max(threshold::kSlowShare * median_, threshold::kSlowDeviations * deviation);
  }

  // Whether a step is slower than these, for a reason that does not recur.
  bool IsWarmUp(int64_t length_ns, int64_t one_time_ns) const {
    const double excess = static_cast<double>(length_ns) - median_;
    if (excess <= noise_ || static_cast<double>(one_time_ns) < threshold::kExplainedShare * excess)
      return false;
    const auto as_slow = std::ranges::count_if(lengths_, [&](double length) {
      return length >= median_ + (1 - threshold::kSlowShare) * excess;
    });
    return as_slow == 0 || static_cast<double>(as_slow) <
                               threshold::kRecurringShare * static_cast<double>(lengths_.size());
  }

 private:
  std::vector<double> lengths_;
  double median_ = 0;
  double noise_ = 0;
};

std::vector<double> LengthsOf(std::span<const Step> steps, uint16_t kind) {
  std::vector<double> lengths;
  for (const Step& step : steps) {
    if (step.kind == kind) lengths.push_back(static_cast<double>(step.length_ns));
  }
  return lengths;
}

double TotalNs(std::span<const Step> steps) {
  double ns = 0;
  for (const Step& step : steps) ns += static_cast<double>(step.length_ns);
  return ns;
}

}  // namespace

[[gnu::noinline]] void OneTimeWork::AddOnHost(int64_t start_ns, int64_t end_ns) {
  if (start_ns < end_ns && spans_.size() < kMostSpans) spans_.push_back({start_ns, end_ns});
}

void OneTimeWork::AddSite(const WorkRow& first) {
  const bool is_new = seen_.Add(*first.site->shape);
  if (busy_until_ns_ == INT64_MIN) {
    first_work_ns_ = first.start_ns;
  } else if (is_new) {
    AddOnHost(busy_until_ns_, first.start_ns);
  }
}

void OneTimeWork::AddWork(const WorkRow& work) {
  if (work.site->shape->shape.migration() == v1::Shape::MIGRATION_ON_DEMAND) [[unlikely]] {
    // The time between two migrations of a burst goes to the page faults.
    const bool is_in_burst = WrappingSub(work.start_ns, kLongestPageFaultNs) < migrated_until_ns_;
    AddOnHost(is_in_burst ? migrated_until_ns_ : work.start_ns, work.end_ns);
    migrated_until_ns_ = std::max(migrated_until_ns_, work.end_ns);
  }
  busy_until_ns_ = std::max(busy_until_ns_, work.end_ns);
}

int64_t OneTimeWork::NsBetween(int64_t start_ns, int64_t end_ns) const {
  int64_t ns = 0;
  for (const Selection::Window& span : spans_) {
    const int64_t from_ns = std::max(span.start_ns, start_ns);
    const int64_t to_ns = std::min(span.end_ns, end_ns);
    if (from_ns < to_ns) ns = WrappingAdd(ns, WrappingSub(to_ns, from_ns));
  }
  return ns;
}

size_t OneTimeWork::MarkLeading(std::span<Step> steps, std::span<const Step> later) const {
  std::map<uint16_t, Peers> peers;
  // An inferred first step starts with its first launch, after the one-time work that it needed.
  const bool starts_cold =
      !steps.empty() && NsBetween(INT64_MIN, steps[0].start_ns) > steps[0].length_ns;
  size_t count = 0;
  for (size_t i = 0; i < steps.size(); ++i) {
    if (i > count + (count > 0 || starts_cold ? threshold::kMostStepsWithinWarmUp : 0)) break;
    const Step& step = steps[i];
    auto own = peers.find(step.kind);
    if (own == peers.end()) own = peers.emplace(step.kind, LengthsOf(later, step.kind)).first;
    const int64_t from_ns = step.counted_from_ns();
    const int64_t running_ns =
        std::clamp(first_work_ns_, from_ns, std::max(from_ns, step.finish_ns()));
    if (own->second.IsWarmUp(step.length_ns, WrappingAdd(WrappingSub(running_ns, from_ns),
                                                         NsBetween(running_ns, step.finish_ns()))))
      count = i + 1;
  }
  for (Step& step : steps.first(count)) step.is_warm_up = true;
  return count;
}

void OneTimeWork::MarkWarmUp(Steps& steps) const {
  const auto whole = std::span(steps.list).first(steps.WholeCount());
  if (whole.size() < 2) return;
  // A program may open with steps of a class that never comes back, such as prefills. The steps
  // after those have a warm-up of their own.
  const auto is_opening = [&](const Step& step) { return step.kind == whole.front().kind; };
  const auto opening =
      whole.first(static_cast<size_t>(std::ranges::find_if_not(whole, is_opening) - whole.begin()));
  std::span<Step> rest = whole.subspan(opening.size());
  if (rest.empty() || std::ranges::any_of(rest, is_opening)) {
    MarkLeading(whole.first(whole.size() / 2), whole.subspan(whole.size() / 2));
    return;
  }
  const size_t half = (opening.size() + 1) / 2;
  const size_t cold = MarkLeading(opening.first(half), opening.subspan(half));
  // All that precedes warm-up is left out of the steady steps, so that must be the lesser part.
  if (TotalNs(opening.subspan(cold)) < TotalNs(rest))
    MarkLeading(rest.first(rest.size() / 2), rest.subspan(rest.size() / 2));
}

}  // namespace brick
