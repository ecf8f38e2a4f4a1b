#include "collector/ptx/grid.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

namespace brick::ptx {
namespace {

// Shares of the budget: where covering gives up, and where it first judges its chances.
constexpr double kCoveringShare = 0.5;
constexpr double kProbingShare = 0.04;
constexpr int kProbingPasses = 32;
constexpr uint64_t kShearPoints = 48;

struct Blocks {
  Triple first;
  Triple size;
};

// The mean over the blocks of a region.
Range MidiBytes(const Pass& pass, const Triple& size, Budget& budget) {
  if (!pass.footprint.Shears(pass.sweep.live())) return SumOf(pass.footprint.Measure(budget));
  const bool takes_all = BlocksIn(size) <= kShearPoints;
  const uint64_t points = takes_all ? static_cast<uint64_t>(BlocksIn(size)) : kShearPoints;
  Range mean;
  for (uint32_t n = 0; n < points; ++n) {
    const Triple at = takes_all ? Triple{n % size[0], n / size[0] % size[1], n / size[0] / size[1]}
                                : EvenPoint(n, size);
    mean.Add(SumOf(pass.footprint.Measure(budget, {at[2], at[1], at[0]})),
             1 / static_cast<double>(points));
  }
  return mean;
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

absl::StatusOr<Work> CountGrid(Machine& machine, const Triple& grid, uint64_t steps,
                               Budget& budget) {
  Work work;
  Footprint touched;
  double blocks_done = 0;
  std::vector<Blocks> uncounted = {{{}, grid}};
  for (int passes = 0; !uncounted.empty(); ++passes) {
    const double share = static_cast<double>(budget.spent()) / static_cast<double>(steps);
    const bool is_hopeless = passes >= kProbingPasses && share > kProbingShare &&
                             share * BlocksIn(grid) > 4 * kCoveringShare * blocks_done;
    const bool is_nearly_done = share * BlocksIn(grid) < 0.8 * blocks_done;
    if (is_hopeless || (share > kCoveringShare && !is_nearly_done)) {
      return SampleGrid(machine, grid, work, std::move(touched), steps, budget);
    }
    const Blocks region = uncounted.back();
    uncounted.pop_back();
    absl::StatusOr<Pass> pass = machine.Run(region.first, region.size);
    if (!pass.ok()) return pass.status();
    Triple size;
    for (size_t i = 0; i < 3; ++i) size[i] = static_cast<uint32_t>(pass->sweep.length(GridAxis(i)));
    work.Add({pass->tally, MidiBytes(*pass, size, budget)}, BlocksIn(size));
    for (size_t i = 0; i < 3; ++i) pass->footprint.Fold(0, GridAxis(i), size[i]);
    touched.Add(pass->footprint, budget);
    blocks_done += BlocksIn(size);
    AddRest(region, size, uncounted);
  }
  touched.Coalesce(0, budget);
  work.macro = SumOf(touched.Measure(budget));
  work.macro.high = std::min(work.macro.high, work.midi.high);
  return work;
}

}  // namespace brick::ptx
