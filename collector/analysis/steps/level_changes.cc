#include "collector/analysis/steps/level_changes.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <utility>

#include "collector/analysis/steps/thresholds.h"
#include "collector/base/order_statistics.h"

namespace brick {
namespace {

constexpr size_t kMostBlocks = 4096;
constexpr int kDepth = 4;
constexpr size_t kShortest = threshold::kStepsOfALevel;

using Block = std::pair<double, size_t>;  // The logarithm of its median length, and where that is.
using Blocks = std::span<const Block>;

double LevelOf(int64_t ns) { return std::log(static_cast<double>(std::max<int64_t>(1, ns))); }

Block Quantile(Blocks blocks, double share) {
  std::vector<Block> sorted(blocks.begin(), blocks.end());
  const auto place = sorted.begin() + std::lround(share * static_cast<double>(sorted.size() - 1));
  std::ranges::nth_element(sorted, place);
  return *place;
}

// Adds the places of its splits, in order. A running median keeps outliers from drawing them.
void Split(std::span<const double> smooth, size_t offset, int depth, std::vector<size_t>& cuts) {
  if (depth == 0 || smooth.size() < 2 * kShortest) return;
  const auto count = static_cast<double>(smooth.size());
  const double mean = std::accumulate(smooth.begin(), smooth.end(), 0.0) / count;
  std::pair<double, size_t> best{0, 0};
  double sum = 0;
  for (size_t i = 1; i + kShortest <= smooth.size(); ++i) {
    sum += smooth[i - 1] - mean;
    const auto left = static_cast<double>(i);
    if (i >= kShortest) best = std::max(best, {sum * sum / (left * (count - left)), i});
  }
  Split(smooth.first(best.second), offset, depth - 1, cuts);
  cuts.push_back(offset + best.second);
  Split(smooth.subspan(best.second), offset + best.second, depth - 1, cuts);
}

// How clear a change is. It counts from 1 on.
double Clarity(Blocks before, Blocks after) {
  constexpr double kTail = 0.1;
  const double rise = Quantile(after, 0.5).first - Quantile(before, 0.5).first;
  const auto level = [](Blocks blocks) { return Quantile(blocks, 0.5).first; };
  const auto trend = [&](Blocks blocks) {
    return level(blocks.last(kShortest / 2)) - level(blocks.first(kShortest / 2));
  };
  // Without what the slopes on its two sides would add by themselves.
  const double jump = level(after.first(kShortest)) - level(before.last(kShortest)) -
                      trend(after.first(kShortest)) - trend(before.last(kShortest));
  const auto [low, high] = rise > 0 ? std::pair(before, after) : std::pair(after, before);
  const double spread = Quantile(low, 1 - kTail).first - Quantile(low, 0.5).first +
                        Quantile(high, 0.5).first - Quantile(high, kTail).first;
  const double least = std::max(std::log1p(threshold::kLevelChangePercent / 100), 1.25 * spread);
  return std::min(std::abs(rise), 1.5 * (rise > 0 ? jump : -jump)) / least;
}

}  // namespace

size_t FirstAtNewLevel(size_t count, absl::FunctionRef<int64_t(size_t)> length_of, int64_t old_ns,
                       int64_t new_ns) {
  std::pair<int64_t, size_t> best{0, 0};
  int64_t score = 0;
  for (size_t i = 0; i < count; ++i) {
    const double level = LevelOf(length_of(i));
    score += std::abs(level - LevelOf(old_ns)) < std::abs(level - LevelOf(new_ns)) ? 1 : -1;
    best = std::max(best, {score, i + 1});
  }
  return best.second;
}

std::vector<LevelChange> FindLevelChanges(size_t count,
                                          absl::FunctionRef<int64_t(size_t)> length_of) {
  const size_t width = count / kMostBlocks + 1;
  std::vector<Block> all;
  for (size_t first = 0; first + width <= count; first += width) {
    std::vector<std::pair<int64_t, size_t>> lengths(width);
    for (size_t i = 0; i < width; ++i) lengths[i] = {length_of(first + i), first + i};
    const size_t median = MedianOf(std::move(lengths)).second;
    all.emplace_back(LevelOf(length_of(median)), median);
  }
  const Blocks blocks = all;
  std::vector<double> smooth(all.size());
  for (size_t i = 0; i < all.size(); ++i) {
    const size_t first = i - std::min<size_t>(i, 2);
    smooth[i] = Quantile(blocks.subspan(first, std::min(i + 3, all.size()) - first), 0.5).first;
  }
  std::vector<size_t> cuts = {0};
  Split(smooth, 0, kDepth, cuts);
  cuts.push_back(all.size());

  const auto stretch = [&](size_t i) { return blocks.subspan(cuts[i], cuts[i + 1] - cuts[i]); };
  while (cuts.size() > 2) {
    std::pair<double, size_t> weakest{1, 0};
    for (size_t i = 1; i + 1 < cuts.size(); ++i)
      weakest = std::min(weakest, {Clarity(stretch(i - 1), stretch(i)), i});
    if (weakest.second == 0) break;
    cuts.erase(cuts.begin() + static_cast<ptrdiff_t>(weakest.second));
  }

  std::vector<LevelChange> changes;
  for (size_t i = 1; i + 1 < cuts.size(); ++i) {
    const Block before = Quantile(stretch(i - 1), 0.5);
    const Block after = Quantile(stretch(i), 0.5);
    const size_t from = (cuts[i] - 2) * width;
    const size_t offset = FirstAtNewLevel(
        4 * width, [&](size_t at) { return length_of(from + at); }, length_of(before.second),
        length_of(after.second));
    changes.push_back({from + offset, before.second, after.second});
  }
  return changes;
}

}  // namespace brick
