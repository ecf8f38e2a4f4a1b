#include "collector/report/warm_up.h"

#include <algorithm>
#include <cmath>

namespace brick {
namespace {

constexpr size_t kFewestSteps = 3;
// A step is slow if it is this far above the median: by a share of it, and by a multiple of the
// median deviation, so that a noisy run has no warm-up by chance.
constexpr double kSlowShare = 0.25;
constexpr double kSlowDeviations = 5;

double Median(std::vector<double> values) {
  const auto middle = values.begin() + static_cast<ptrdiff_t>((values.size() - 1) / 2);
  std::nth_element(values.begin(), middle, values.end());
  return *middle;
}

}  // namespace

size_t CountWarmUpSteps(const Steps& steps) {
  const std::vector<int64_t> lengths = steps.Lengths();
  const size_t count = lengths.size();
  if (count < 2) return 0;
  std::vector<double> later(lengths.begin() + std::ssize(lengths) / 2, lengths.end());
  const double median = Median(later);
  for (double& length : later) length = std::abs(length - median);
  const double limit = median + std::max(kSlowShare * median, kSlowDeviations * Median(later));
  size_t warm_up = 0;
  while (warm_up < count / 2 && static_cast<double>(lengths[warm_up]) > limit) ++warm_up;
  return warm_up;
}

WarmUp::WarmUp(const std::vector<Steps>& steps) {
  for (const Steps& own : steps) {
    const size_t first = CountWarmUpSteps(own);
    // The first step may be an ordinary one and still follow a set-up.
    ends_ns_.push_back(own.hold_most_work && (own.list.size() >= kFewestSteps || first > 0)
                           ? own.list[first].start_ns
                           : INT64_MIN);
  }
}

}  // namespace brick
