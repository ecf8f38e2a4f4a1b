#include "collector/analysis/one_time_work.h"

#include <algorithm>
#include <cmath>
#include <span>

namespace brick {
namespace {

// A step is slow if it is this far above the median: by a share of it, and by a multiple of the
// median deviation, so that a noisy run has no warm-up by chance.
constexpr double kSlowShare = 0.25;
constexpr double kSlowDeviations = 5;
// Of its excess. The rest may be host code that runs for the first time, which leaves no trace.
constexpr double kExplainedShare = 0.25;
// What this many of the later steps do too does not happen only once.
constexpr double kRecurringShare = 0.1;
// Warm-up comes first, so later ones are not needed.
constexpr size_t kMostSpans = 1 << 16;

double ValueAt(size_t rank, std::vector<double> values) {
  const auto place = values.begin() + static_cast<ptrdiff_t>(rank);
  std::ranges::nth_element(values, place);
  return *place;
}

}  // namespace

void OneTimeWork::AddOnHost(int64_t start_ns, int64_t end_ns) {
  if (start_ns < end_ns && spans_.size() < kMostSpans) spans_.push_back({start_ns, end_ns});
}

void OneTimeWork::AddWork(const Work& work, uint32_t serial) {
  if (serials_.insert(serial).second) AddOnHost(busy_until_ns_, work.start_ns);
  busy_until_ns_ = std::max(busy_until_ns_, work.end_ns);
}

int64_t OneTimeWork::NsWithin(const Step& step) const {
  int64_t ns = 0;
  for (const Selection::Window& span : spans_) {
    const int64_t from_ns = std::max(span.start_ns, step.counted_from_ns());
    const int64_t to_ns = std::min(span.end_ns, step.finish_ns());
    if (from_ns < to_ns) ns = WrappingAdd(ns, WrappingSub(to_ns, from_ns));
  }
  return ns;
}

void OneTimeWork::MarkWarmUp(Steps& steps) const {
  const std::vector<int64_t> lengths = steps.Lengths();
  if (lengths.size() < 2) return;
  std::vector<double> later(lengths.begin() + std::ssize(lengths) / 2, lengths.end());
  const double median = ValueAt((later.size() - 1) / 2, later);
  for (double& length : later) length = std::abs(length - median);
  const double noise =
      std::max(kSlowShare * median, kSlowDeviations * ValueAt(later.size() / 2, later));
  for (size_t i = 0; i < lengths.size() / 2; ++i) {
    const double excess = static_cast<double>(lengths[i]) - median;
    if (excess <= noise || static_cast<double>(NsWithin(steps.list[i])) < kExplainedShare * excess)
      return;
    const auto is_as_slow = [&](int64_t ns) {
      return static_cast<double>(ns) >= median + (1 - kSlowShare) * excess;
    };
    const auto rest = std::span(lengths).last(later.size());
    if (static_cast<double>(std::ranges::count_if(rest, is_as_slow)) >=
        kRecurringShare * static_cast<double>(rest.size()))
      return;
    steps.list[i].is_warm_up = true;
  }
}

}  // namespace brick
