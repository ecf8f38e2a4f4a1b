#include "collector/ptx/figures.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <string>
#include <vector>

namespace brick::ptx {
namespace {

// A range this narrow counts as exact.
constexpr double kTolerance = 0.005;

Figure FigureOf(Range range) {
  if (std::isinf(range.high)) {
    return range.low > 0 ? Figure{std::round(range.low), Figure::kAtLeast} : Figure{};
  }
  const bool is_narrow = range.high - range.low <= kTolerance * range.high;
  return {std::round(range.high), is_narrow ? Figure::kExact : Figure::kAtMost};
}

// The most telling of a set of causes.
absl::string_view NameOf(uint8_t causes) {
  if ((causes & kLoaded) != 0) return "loaded data";
  if ((causes & kNoArgument) != 0) return "an argument that is not known";
  if ((causes & kNoClusterSize) != 0) return "the cluster size, which is not known";
  return "a value that the evaluator does not follow";
}

std::string ReasonFor(const Work& work, const Doubts& doubts, const Program& program) {
  std::vector<std::string> reasons;
  reasons.reserve(doubts.obstacles.size());
  for (const uint64_t obstacle : doubts.obstacles) {
    reasons.push_back(absl::StrCat("cannot count ", program.obstacles[obstacle]));
  }
  const auto add = [&](absl::string_view what, uint8_t causes) {
    if (causes != 0) reasons.push_back(absl::StrCat(what, " on ", NameOf(causes)));
  };
  add("a loop's length depends", doubts.loops);
  if (doubts.loops == 0) add("a branch depends", doubts.branches);
  add("addresses depend", doubts.addresses);
  if (reasons.empty()) {
    reasons.emplace_back(work.is_sampled
                             ? "the blocks differ too much to count them all within the work budget"
                             : "the addresses are too irregular to count within the work budget");
  }
  return absl::StrJoin(reasons, "; ");
}

}  // namespace

Counts CountsOf(const Work& work, const Doubts& doubts, const Program& program) {
  const auto unless_hidden = [&](Hides what, Range range) {
    return (doubts.hidden & what) != 0 ? Figure{} : FigureOf(range);
  };
  const double scattered = work.tally.meters[kScatteredBytes].high;
  Counts counts{
      .flops = unless_hidden(kHidesFlops, work.tally.flops()),
      .macro_bytes = unless_hidden(kHidesFootprint, {work.macro.low, work.macro.high + scattered}),
      .midi_bytes = unless_hidden(kHidesFootprint, {work.midi.low, work.midi.high + scattered}),
      .micro_bytes = unless_hidden(kHidesMicro, work.tally.meters[kMicroBytes]),
      .sampled = work.is_sampled};
  for (size_t meter = 0; meter < kFlopMeters && counts.flops.value; ++meter) {
    const Range range = work.tally.meters[meter];
    const double flops =
        std::round(counts.flops.bound == Figure::kAtLeast ? range.low : range.high);
    if (flops > 0) {
      counts.flops_by_unit.push_back({static_cast<Precision>(meter / 2), meter % 2 == 1, flops});
    }
  }
  std::ranges::stable_sort(counts.flops_by_unit, std::greater(), &Counts::Part::flops);
  if (!counts.flops.is_exact() || !counts.macro_bytes.is_exact() || !counts.midi_bytes.is_exact() ||
      !counts.micro_bytes.is_exact()) {
    counts.data_dependent = ((doubts.branches | doubts.loops | doubts.addresses) & kLoaded) != 0;
    counts.reason = ReasonFor(work, doubts, program);
  }
  return counts;
}

}  // namespace brick::ptx
