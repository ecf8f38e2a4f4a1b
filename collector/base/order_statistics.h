// Medians and percentiles of values that are all at hand.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <vector>

namespace brick {

// The nearest rank, from 0, so the median of an even count is the lower of the middle two.
inline size_t RankOfPercentile(size_t percent, size_t count) {
  return std::max<size_t>(1, (percent * count + 99) / 100) - 1;
}

template <typename Value, typename Key = std::identity>
Value ValueOfRank(size_t rank, std::vector<Value> values, Key key = {}) {
  const auto place = values.begin() + static_cast<ptrdiff_t>(rank);
  std::ranges::nth_element(values, place, {}, key);
  return *place;
}

// `values` must not be empty.
template <typename Value, typename Key = std::identity>
Value PercentileOf(size_t percent, std::vector<Value> values, Key key = {}) {
  const size_t rank = RankOfPercentile(percent, values.size());
  return ValueOfRank(rank, std::move(values), key);
}

// The exact percentile of `count` values, which may be millions. It copies only those between two
// bounds that a sample suggests, or all of them if the bounds turn out to be wrong.
template <typename ValueAt>
auto PercentileOf(size_t percent, size_t count, ValueAt value_at) {
  constexpr size_t kSampled = 1 << 14;
  constexpr size_t kMarginPercent = 2;
  using Value = decltype(value_at(count));
  const auto every = [&](size_t stride) {
    std::vector<Value> values;
    for (size_t i = 0; i < count; i += stride) values.push_back(value_at(i));
    return values;
  };
  const size_t rank = RankOfPercentile(percent, count);
  if (count <= 2 * kSampled) return ValueOfRank(rank, every(1));
  const std::vector<Value> sample = every(count / kSampled);
  const Value low = PercentileOf(percent - std::min(percent, kMarginPercent), sample);
  const Value high = PercentileOf(std::min<size_t>(percent + kMarginPercent, 100), sample);
  std::vector<Value> between;
  size_t below = 0;
  for (size_t i = 0; i < count; ++i) {
    const Value value = value_at(i);
    below += value < low ? 1 : 0;
    if (low <= value && value <= high) between.push_back(value);
  }
  return below <= rank && rank < below + between.size()
             ? ValueOfRank(rank - below, std::move(between))
             : ValueOfRank(rank, every(1));
}

template <typename Value, typename Key = std::identity>
Value MedianOf(std::vector<Value> values, Key key = {}) {
  return PercentileOf(50, std::move(values), key);
}

}  // namespace brick
