// For grids with too many kinds of block, as when an index is divided by an odd width.
#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "collector/ptx/grid.h"

namespace brick::ptx {
namespace {

// Shares of the budget at which the samples end: those for overlap, then those for the counts.
constexpr double kOverlapShare = 0.15;
constexpr double kLastShare = 0.9;
constexpr uint64_t kOverlapPoints = 512;
constexpr size_t kGroups = 4;
constexpr size_t kEnoughPairs = 256;
// Relative standard errors.
constexpr double kGoodError = 0.001;
constexpr double kUsableError = 0.01;

using Streams = std::map<Stream, Footprint::Extent>;

class Sampler {
 public:
  Sampler(Machine& machine, const Triple& grid, Footprint touched, uint64_t steps, Budget& budget)
      : machine_(machine),
        grid_(grid),
        touched_(std::move(touched)),
        steps_(steps),
        budget_(budget) {}

  Work Run(const Work& covered) {
    std::vector<Work> ends = SampleCorners();
    const double start = share();
    for (uint64_t n = 0; n < kOverlapPoints && share() < start + kOverlapShare; ++n)
      SampleOverlap(n);
    for (uint64_t n = 0; share() < kLastShare && SamplePair(n); ++n) {
      if (pairs_.size() % kEnoughPairs == 0 && WorstError() < kGoodError) break;
    }
    const bool is_usable = !has_failed_ && pairs_.size() >= kGroups && WorstError() < kUsableError;

    Work work{.is_sampled = true};
    if (is_usable) {
      // The first and the last block often have a job of their own.
      work.Add(ends.front(), 1);
      work.Add(ends.back(), 1);
      const double weight = (BlocksIn(grid_) - 2) / static_cast<double>(pairs_.size());
      for (const Work& pair : pairs_) work.Add(pair, weight);
    } else {
      work.Add(covered, 1);
      work.midi.high = kUnlimited;
      work.tally.meters[FlopMeter(Precision::kOther, false)].high = kUnlimited;
      work.tally.meters[kMicroBytes].high = kUnlimited;
    }
    work.macro = MacroBytes();
    work.macro.high = is_usable ? std::min(work.macro.high, work.midi.high) : kUnlimited;
    return work;
  }

 private:
  // The bytes that a block adds to those of the blocks just before it, summed over the grid.
  struct Novelty {
    double sum = 0;
    double squares = 0;
    double largest = 0;  // If all of a block's bytes were new.
  };

  double share() const {
    return static_cast<double>(budget_.spent()) / static_cast<double>(steps_);
  }

  std::optional<Pass> RunBlock(const Triple& at) {
    absl::StatusOr<Pass> pass = machine_.Run(at, {1, 1, 1});
    if (pass.ok()) return *std::move(pass);
    has_failed_ |= !absl::IsResourceExhausted(pass.status());
    return std::nullopt;
  }

  std::optional<Work> Sample(const Triple& at) {
    const std::optional<Pass> pass = RunBlock(at);
    if (!pass) return std::nullopt;
    const Streams streams = pass->footprint.Measure(budget_);
    for (const auto& [stream, extent] : streams) Widen(stream, extent);
    if (touched_.size() < 4096) touched_.Add(pass->footprint, budget_);
    if (budget_.is_spent()) return std::nullopt;
    return Work{pass->tally, SumOf(streams)};
  }

  void Widen(Stream stream, const Footprint::Extent& extent) {
    Footprint::Extent& span = spans_[stream];
    span.start = std::min(span.start, extent.start);
    span.end = std::max(span.end, extent.end);
  }

  std::vector<Work> SampleCorners() {
    std::vector<Work> corners;
    for (uint32_t corner = 0; corner < 8; ++corner) {
      Triple at = {};
      for (const size_t i : Bits(corner)) at[i] = grid_[i] - 1;
      if (!IsDistinct(corner)) continue;
      const std::optional<Work> work = Sample(at);
      has_failed_ |= !work;
      corners.push_back(work.value_or(Work{}));
    }
    return corners;
  }

  // Whether all these axes have more than one block.
  bool IsDistinct(uint32_t axes) const {
    for (const size_t i : Bits(axes)) {
      if (grid_[i] == 1) return false;
    }
    return true;
  }

  // A block and its mirror image, whose mean is exact for work that grows evenly.
  bool SamplePair(uint64_t n) {
    const Triple at = EvenPoint(n, grid_);
    Work mean;
    for (const Triple& one :
         {at, {grid_[0] - 1 - at[0], grid_[1] - 1 - at[1], grid_[2] - 1 - at[2]}}) {
      const std::optional<Work> work = Sample(one);
      if (!work) return false;
      mean.Add(*work, 0.5);
    }
    pairs_.push_back(mean);
    return true;
  }

  // A block on a face of the grid lacks a predecessor, so each face, edge and corner gets a sample.
  void SampleOverlap(uint64_t n) {
    const Triple inner = EvenPoint(
        n, {std::max(grid_[0], 2U) - 1, std::max(grid_[1], 2U) - 1, std::max(grid_[2], 2U) - 1});
    std::map<Stream, Novelty> totals;
    for (uint32_t axes = 0; axes < 8; ++axes) {
      if (!IsDistinct(axes)) continue;
      Triple at = {};
      double weight = 1;
      for (const size_t i : Bits(axes)) {
        at[i] = inner[i] + 1;
        weight *= grid_[i] - 1;
      }
      Footprint earlier;
      for (const size_t i : Bits(axes)) {
        Triple before = at;
        --before[i];
        const std::optional<Pass> pass = RunBlock(before);
        if (!pass) return;
        earlier.Add(pass->footprint, budget_);
      }
      const std::optional<Pass> pass = RunBlock(at);
      if (!pass) return;
      Streams old = earlier.Measure(budget_);
      Streams own = pass->footprint.Measure(budget_);
      earlier.Add(pass->footprint, budget_);
      if (earlier.is_incomplete()) return;
      for (const auto& [stream, both] : earlier.Measure(budget_)) {
        totals[stream].sum += weight * (both.bytes.high - old[stream].bytes.high);
        totals[stream].largest += weight * own[stream].bytes.high;
      }
    }
    if (budget_.is_spent()) return;
    ++overlap_points_;
    for (const auto& [stream, total] : totals) {
      Novelty& novelty = novelties_[stream];
      novelty.sum += total.sum;
      novelty.squares += total.sum * total.sum;
      novelty.largest = std::max(novelty.largest, total.largest);
    }
  }

  // Two upper limits hold for a stream: its span, which is too high if it has gaps, and its
  // novelty, which is if distant blocks share bytes. Where they agree, neither is the case.
  Range MacroBytes() {
    touched_.Coalesce(0, budget_);
    Streams seen = touched_.Measure(budget_);
    for (const auto& [stream, extent] : seen) Widen(stream, extent);
    Range sum;
    for (const auto& [stream, extent] : spans_) {
      const auto span = static_cast<double>(extent.end - extent.start);
      Range bytes = {seen[stream].bytes.low, span};
      if (const auto found = novelties_.find(stream); found != novelties_.end()) {
        const double mean = found->second.sum / overlap_points_;
        const double variance =
            std::max(found->second.squares / overlap_points_ - mean * mean, 0.0);
        // New bytes may come too seldom for the sample to have met any.
        const double unseen = mean < found->second.largest / 2 ? found->second.largest : 0;
        const double margin =
            2 * (std::sqrt(variance / overlap_points_) + unseen / overlap_points_);
        const bool is_certain = seen[stream].bytes.low == seen[stream].bytes.high;
        if (is_certain && std::abs(mean - span) <= kUsableError * span) {
          bytes.low = span;
        } else {
          bytes.high = std::max(bytes.low, std::min(span, mean + margin));
        }
      }
      sum.Add(bytes);
    }
    return sum;
  }

  // From the spread between consecutive groups, each of which is an even sample by itself.
  double WorstError() const {
    std::array<Work, kGroups> groups;
    const size_t size = pairs_.size() / kGroups;
    for (size_t i = 0; i < size * kGroups; ++i) groups[i / size].Add(pairs_[i], 1);
    const auto error_of = [&](auto figure) {
      double sum = 0;
      double squares = 0;
      for (const Work& group : groups) {
        const Range range = figure(group);
        const double value = std::isinf(range.high) ? range.low : range.high;
        sum += value;
        squares += value * value;
      }
      const double mean = sum / kGroups;
      return mean > 0
                 ? std::sqrt(std::max(squares / kGroups - mean * mean, 0.0) / (kGroups - 1)) / mean
                 : 0;
    };
    return std::max({error_of([](const Work& work) { return work.tally.flops(); }),
                     error_of([](const Work& work) { return work.tally.meters[kMicroBytes]; }),
                     error_of([](const Work& work) { return work.midi; })});
  }

  Machine& machine_;
  Triple grid_;
  Footprint touched_;
  uint64_t steps_;
  Budget& budget_;
  std::vector<Work> pairs_;
  Streams spans_;
  std::map<Stream, Novelty> novelties_;
  double overlap_points_ = 0;
  bool has_failed_ = false;
};

}  // namespace

Work SampleGrid(Machine& machine, const Triple& grid, const Work& covered, Footprint touched,
                uint64_t steps, Budget& budget) {
  return Sampler(machine, grid, std::move(touched), steps, budget).Run(covered);
}

}  // namespace brick::ptx
