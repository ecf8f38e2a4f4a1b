#include "collector/ptx/grid.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>
#include <vector>

namespace brick::ptx {
namespace {

// Shares of the budget.
constexpr double kProbingShare = 0.04;  // Before it judges whether the grid can be covered.
constexpr double kCoveringShare = 0.5;
constexpr double kShearShare = 0.1;

constexpr int kProbingPasses = 32;
constexpr double kFewestSampledBlocks = 8;
constexpr uint64_t kFewestShearPoints = 8;
constexpr int kSinglesInARow = 4;

struct Blocks {
  Triple first;
  Triple size;
};

// The mean over the blocks of a region, from as many of them as `steps` pay for.
Work MeanOf(const Pass& pass, const Triple& size, double steps, Budget& budget) {
  const uint64_t before = budget.spent();
  Work mean{pass.tally, SumOf(pass.footprint.Measure(budget))};
  if (!pass.footprint.Shears(pass.sweep.live())) return mean;
  const double affordable =
      std::max<double>(steps / static_cast<double>(budget.spent() - before), kFewestShearPoints);
  mean.is_sampled = BlocksIn(size) > affordable;
  mean.midi = {};
  const auto points = static_cast<uint32_t>(std::min({BlocksIn(size), affordable, 1e9}));
  for (uint32_t n = 0; n < points; ++n) {
    const Triple at = mean.is_sampled
                          ? EvenPoint(n, size)
                          : Triple{n % size[0], n / size[0] % size[1], n / size[0] / size[1]};
    mean.midi.Add(SumOf(pass.footprint.Measure(budget, {at[2], at[1], at[0]})), 1.0 / points);
  }
  return mean;
}

bool CanCover(double share_done, int passes, const Budget& budget) {
  const double spent = budget.share_spent();
  // The first passes take the edges, which say little about the rest, unless they are very costly.
  const bool has_probed =
      passes >= kProbingPasses ? spent > kProbingShare : spent > 3 * kProbingShare;
  if (has_probed && spent > 4 * kCoveringShare * share_done) return false;
  return spent <= kCoveringShare || spent < 0.8 * share_done;
}

// What is left of `whole` after `done` blocks from its corner.
void AddRest(Blocks whole, const Triple& done, std::vector<Blocks>& uncounted) {
  for (const size_t i : {2U, 1U, 0U}) {
    Blocks rest = whole;
    rest.first[i] += done[i];
    rest.size[i] -= done[i];
    if (rest.size[i] > 0) uncounted.push_back(rest);
    whole.size[i] = done[i];
  }
}

}  // namespace

Range SumOf(const std::map<Stream, Footprint::Extent>& streams) {
  Range sum;
  for (const auto& [stream, extent] : streams) sum.Add(extent.bytes);
  return sum;
}

Triple EvenPoint(uint64_t n, const Triple& size) {
  // Multiples of quadratic irrationals, which no period of a grid falls in step with.
  constexpr std::array<double, 3> kSteps = {0.6180339887498949, 0.4142135623730951,
                                            0.7320508075688772};
  Triple point = {};
  size_t used = 0;
  for (size_t i = 0; i < 3; ++i) {
    if (size[i] == 1) continue;
    const double fraction = std::fmod(0.3 + static_cast<double>(n) * kSteps[used++], 1);
    point[i] = std::min(static_cast<uint32_t>(fraction * size[i]), size[i] - 1);
  }
  return point;
}

absl::StatusOr<Work> CountGrid(Machine& machine, const Triple& grid, Budget& budget) {
  Work work;
  Footprint touched;
  double share_done = 0;
  std::array<int, 3> singles = {};
  std::vector<Blocks> uncounted = {{{}, grid}};
  for (int passes = 0; !uncounted.empty(); ++passes) {
    if (BlocksIn(grid) > kFewestSampledBlocks && !CanCover(share_done, passes, budget)) {
      return SampleGrid(machine, grid, work, std::move(touched), budget);
    }
    const Blocks region = uncounted.back();
    uncounted.pop_back();
    // It is cheaper to learn that the next block differs than to cut a long axis down step by step.
    Triple size = region.size;
    for (size_t i = 0; i < 3; ++i) {
      if (singles[i] >= kSinglesInARow) size[i] = std::min(size[i], 2U);
    }
    absl::StatusOr<Pass> pass = machine.Run(region.first, size);
    if (!pass.ok()) return pass.status();
    for (size_t i = 0; i < 3; ++i) {
      const auto length = static_cast<uint32_t>(pass->sweep.length(GridAxis(i)));
      if (std::exchange(size[i], length) > 1) singles[i] = length == 1 ? singles[i] + 1 : 0;
    }
    const double share = BlocksIn(size) / BlocksIn(grid);
    const double shear_steps = share * kShearShare * static_cast<double>(budget.limit());
    work.Add(MeanOf(*pass, size, shear_steps, budget), BlocksIn(size));
    for (size_t i = 0; i < 3; ++i) pass->footprint.Fold(0, GridAxis(i), size[i]);
    touched.Add(pass->footprint, budget);
    share_done += share;
    AddRest(region, size, uncounted);
  }
  touched.Coalesce(0, budget);
  work.macro = SumOf(touched.Measure(budget));
  work.macro.high = std::min(work.macro.high, work.midi.high);
  return work;
}

}  // namespace brick::ptx
