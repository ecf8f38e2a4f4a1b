// For grids with too many kinds of block, as when an index is divided by an odd width.
#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "collector/ptx/grid.h"

namespace brick::ptx {
namespace {

// Shares of the budget.
constexpr double kOverlapShare = 0.2;
constexpr double kThriftyShare = 0.4;
constexpr double kLastShare = 0.9;

constexpr size_t kEnoughPairs = 256;
constexpr size_t kGroups = 4;
constexpr size_t kMaxKeptTouches = 4096;
// Relative standard errors.
constexpr double kGoodError = 0.001;
constexpr double kUsableError = 0.01;

using Streams = std::map<Stream, Footprint::Extent>;

struct Estimate {
  double mean = 0;
  double error = kUnlimited;
};

// The error is from the spread between consecutive groups, each an even sample by itself.
template <typename Sample, typename Figure>
Estimate EstimateOf(const std::vector<Sample>& samples, Figure figure) {
  const size_t groups = std::min(samples.size(), kGroups);
  if (groups < 2) return {};
  double sum = 0;
  double squares = 0;
  for (size_t group = 0; group < groups; ++group) {
    const size_t first = samples.size() * group / groups;
    const size_t end = samples.size() * (group + 1) / groups;
    double mean = 0;
    for (size_t i = first; i < end; ++i)
      mean += figure(samples[i]) / static_cast<double>(end - first);
    sum += mean;
    squares += mean * mean;
  }
  const auto n = static_cast<double>(groups);
  return {sum / n, std::sqrt(std::max(squares / n - sum * sum / n / n, 0.0) / (n - 1))};
}

// A point and its mirror image. Their mean is exact for work that grows evenly.
std::array<Triple, 2> EvenPair(uint64_t n, const Triple& size) {
  const Triple at = EvenPoint(n, size);
  return {at, {size[0] - 1 - at[0], size[1] - 1 - at[1], size[2] - 1 - at[2]}};
}

class Sampler {
 public:
  Sampler(Machine& machine, const Triple& grid, Footprint touched, Budget& budget)
      : machine_(machine), grid_(grid), touched_(std::move(touched)), budget_(budget) {}

  Work Run(const Work& covered) {
    const std::vector<Work> corners = SampleCorners();
    while (pairs_.size() < kGroups && SamplePair()) {
    }
    const double overlap_end = std::min(budget_.share_spent() + kOverlapShare, kLastShare);
    while (overlaps_.size() < kEnoughPairs && HasRoomFor(4, overlap_end) && SampleOverlap()) {
    }
    while (!HasEnough() && SamplePair()) {
    }
    // With very long blocks, the corners have to vouch for the only pair that there was room for.
    if (pairs_.size() == 1) {
      pairs_.emplace_back().Add(corners.front(), 0.5);
      pairs_.back().Add(corners.back(), 0.5);
    }

    Work work{.is_sampled = true};
    const Range macro = MacroBytes();
    if (has_failed_ || !IsWithin(kUsableError)) {
      work.Add(covered, 1);
      work.tally.meters[FlopMeter(Precision::kOther, false)].high = kUnlimited;
      work.tally.meters[kMicroBytes].high = kUnlimited;
      work.midi.high = kUnlimited;
      work.macro = {macro.low, kUnlimited};
      return work;
    }
    // The first and the last block often have a job of their own.
    work.Add(corners.front(), 1);
    work.Add(corners.back(), 1);
    const double weight = (BlocksIn(grid_) - 2) / static_cast<double>(pairs_.size());
    for (const Work& pair : pairs_) work.Add(pair, weight);
    if (MayMissRareBlocks(corners)) {
      work.tally.meters[FlopMeter(Precision::kOther, false)].high = kUnlimited;
      work.tally.meters[kMicroBytes].high = kUnlimited;
      work.midi.high = kUnlimited;
    }
    work.macro = {macro.low, std::min(macro.high, work.midi.high)};
    return work;
  }

 private:
  // What the whole grid would touch if it were like one sample.
  struct Overlap {
    double novel = 0;  // The bytes that the blocks just before a block did not touch.
    double all = 0;
  };
  using Overlaps = std::map<Stream, Overlap>;

  bool HasRoomFor(double blocks, double share) const {
    return budget_.share_spent() + blocks * block_share_ < share;
  }

  // Whether all these axes have more than one block.
  bool AreLong(uint32_t axes) const {
    return std::ranges::all_of(std::array{0U, 1U, 2U},
                               [&](uint32_t i) { return (axes >> i & 1) == 0 || grid_[i] > 1; });
  }

  bool IsWithin(double error) const {
    const auto is_within = [&](auto range_of) {
      const Estimate estimate = EstimateOf(pairs_, [&](const Work& work) {
        const Range range = range_of(work);
        return std::isinf(range.high) ? range.low : range.high;
      });
      return estimate.error <= error * estimate.mean;
    };
    return is_within([](const Work& work) { return work.tally.flops(); }) &&
           is_within([](const Work& work) { return work.tally.meters[kMicroBytes]; }) &&
           is_within([](const Work& work) { return work.midi; });
  }

  // A corner with far more work than any sampled block may be one of a kind that recurs, as when
  // each batch has a first row. About one such block could hide for each that was sampled.
  bool MayMissRareBlocks(const std::vector<Work>& corners) const {
    const auto may_miss = [&](auto figure_of) {
      double sum = 0;
      double most = 0;
      for (const Work& pair : pairs_) {
        sum += 2 * figure_of(pair);
        most = std::max(most, 2 * figure_of(pair));
      }
      return std::ranges::any_of(corners, [&](const Work& corner) {
        return figure_of(corner) - most > kUsableError * sum;
      });
    };
    return may_miss([](const Work& work) { return work.tally.flops().low; }) ||
           may_miss([](const Work& work) { return work.tally.meters[kMicroBytes].low; });
  }

  bool HasEnough() const {
    const size_t round = budget_.share_spent() < kThriftyShare ? kEnoughPairs : 4 * kGroups;
    return pairs_.size() % round == 0 && IsWithin(kGoodError) && !pairs_.empty();
  }

  std::optional<Pass> RunBlock(const Triple& at) {
    absl::StatusOr<Pass> pass = machine_.Run(at, {1, 1, 1});
    if (pass.ok()) return *std::move(pass);
    has_failed_ |= !absl::IsResourceExhausted(pass.status());
    return std::nullopt;
  }

  void Widen(const Streams& streams) {
    for (const auto& [stream, extent] : streams) {
      Footprint::Extent& span = spans_[stream];
      span.start = std::min(span.start, extent.start);
      span.end = std::max(span.end, extent.end);
    }
  }

  std::optional<Work> Sample(const Triple& at) {
    const double before = budget_.share_spent();
    const std::optional<Pass> pass = RunBlock(at);
    if (!pass) return std::nullopt;
    const Streams streams = pass->footprint.Measure(budget_);
    block_share_ = budget_.share_spent() - before;
    Widen(streams);
    if (touched_.size() < kMaxKeptTouches) touched_.Add(pass->footprint, budget_);
    if (budget_.is_spent()) return std::nullopt;
    return Work{pass->tally, SumOf(streams)};
  }

  std::vector<Work> SampleCorners() {
    std::vector<Work> corners;
    for (uint32_t corner = 0; corner < 8; ++corner) {
      if (!AreLong(corner)) continue;
      Triple at = {};
      for (const size_t i : Bits(corner)) at[i] = grid_[i] - 1;
      const std::optional<Work> work = Sample(at);
      has_failed_ |= !work;
      corners.push_back(work.value_or(Work{}));
    }
    return corners;
  }

  bool SamplePair() {
    if (!HasRoomFor(2, kLastShare)) return false;
    Work mean;
    for (const Triple& at : EvenPair(pairs_.size(), grid_)) {
      const std::optional<Work> work = Sample(at);
      if (!work) return false;
      mean.Add(*work, 0.5);
    }
    pairs_.push_back(mean);
    return true;
  }

  // Adds the block that is at `inner` along `axes` and first along the others, for all such blocks.
  bool AddOverlap(const Triple& inner, uint32_t axes, Overlaps& overlaps) {
    Triple at = {};
    double weight = 0.5;
    for (const size_t i : Bits(axes)) {
      at[i] = inner[i] + 1;
      weight *= grid_[i] - 1;
    }
    Footprint touched;
    for (const size_t i : Bits(axes)) {
      Triple before = at;
      --before[i];
      const std::optional<Pass> pass = RunBlock(before);
      if (!pass) return false;
      touched.Add(pass->footprint, budget_);
    }
    const std::optional<Pass> pass = RunBlock(at);
    if (!pass) return false;
    Streams earlier = touched.Measure(budget_);
    Streams own = pass->footprint.Measure(budget_);
    touched.Add(pass->footprint, budget_);
    for (const auto& [stream, both] : touched.Measure(budget_)) {
      overlaps[stream].novel += weight * (both.bytes.high - earlier[stream].bytes.high);
      overlaps[stream].all += weight * own[stream].bytes.high;
    }
    return !touched.is_incomplete() && !budget_.is_spent();
  }

  // A block on a face of the grid lacks a predecessor, so each face, edge and corner gets a sample.
  bool SampleOverlap() {
    Triple inside = grid_;
    for (uint32_t& size : inside) size = std::max(size, 2U) - 1;
    Overlaps overlaps;
    for (const Triple& inner : EvenPair(overlaps_.size(), inside)) {
      for (uint32_t axes = 0; axes < 8; ++axes) {
        if (AreLong(axes) && !AddOverlap(inner, axes, overlaps)) return false;
      }
    }
    overlaps_.push_back(std::move(overlaps));
    return true;
  }

  // Two upper limits hold for a stream: its span, which is too high if it has gaps, and its novel
  // bytes, which are if distant blocks share some. Where they agree, neither is the case.
  Range MacroBytes() {
    touched_.Coalesce(0, budget_);
    Streams seen = touched_.Measure(budget_);
    Widen(seen);
    Range sum;
    for (const auto& [stream, extent] : spans_) {
      const auto estimate_of = [&, id = stream](double Overlap::*figure) {
        return EstimateOf(overlaps_, [&](const Overlaps& overlaps) {
          return overlaps.contains(id) ? overlaps.at(id).*figure : 0;
        });
      };
      const Estimate novel = estimate_of(&Overlap::novel);
      const double all = estimate_of(&Overlap::all).mean;
      const auto span = static_cast<double>(extent.end - extent.start);
      Range bytes = {seen[stream].bytes.low, span};
      const bool is_certain = bytes.low == seen[stream].bytes.high;
      if (is_certain && std::abs(novel.mean - span) <= kUsableError * span) {
        bytes.low = span;
      } else if (all > 0) {
        // Where blocks share most bytes, new ones may come too seldom for the sample to meet them.
        const double unmet = novel.mean < all / 2 ? all / static_cast<double>(overlaps_.size()) : 0;
        bytes.high = std::max(bytes.low, std::min(span, novel.mean + 2 * novel.error + unmet));
      }
      sum.Add(bytes);
    }
    return sum;
  }

  Machine& machine_;
  Triple grid_;
  Footprint touched_;
  Budget& budget_;
  double block_share_ = 0;  // Of the budget, for the last block.
  std::vector<Work> pairs_;
  std::vector<Overlaps> overlaps_;
  Streams spans_;
  bool has_failed_ = false;
};

}  // namespace

Work SampleGrid(Machine& machine, const Triple& grid, const Work& covered, Footprint touched,
                Budget& budget) {
  return Sampler(machine, grid, std::move(touched), budget).Run(covered);
}

}  // namespace brick::ptx
