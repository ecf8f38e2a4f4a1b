#include "collector/code/ptx/figures.h"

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

bool IsNarrow(Range range) {
  return !std::isinf(range.high) && range.high - range.low <= kTolerance * range.high;
}

Figure FigureOf(Range limits, Range likely) {
  if (IsNarrow(limits)) return {std::round(limits.high), Figure::kExact};
  if (IsNarrow(likely)) {
    return {std::round(std::clamp(likely.high, limits.low, limits.high)), Figure::kEstimate};
  }
  if (!std::isinf(limits.high)) return {std::round(limits.high), Figure::kAtMost};
  return limits.low > 0 ? Figure{std::round(limits.low), Figure::kAtLeast} : Figure{};
}

// The most telling of a set of causes.
absl::string_view NameOf(uint8_t causes) {
  if ((causes & kLoaded) != 0) return "loaded data";
  if ((causes & kNoArgument) != 0) return "an argument that is not known";
  if ((causes & kNoClusterSize) != 0) return "the cluster size, which is not known";
  return "a value that the evaluator does not follow";
}

}  // namespace

std::string ReasonFor(const Doubts& doubts, const Program& program) {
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
  return absl::StrJoin(reasons, "; ");
}

Counts CountsOf(const GridWork& work, const Doubts& doubts, const Program& program) {
  const Work& limits = work.limits;
  const Work& likely = work.likely ? *work.likely : limits;
  Counts counts;
  const auto figure = [&](Hides what, auto range_of) {
    if ((doubts.hidden & what) != 0) return Figure{};
    const Figure found = FigureOf(range_of(limits), range_of(likely));
    counts.sampled |= found.bound == Figure::kEstimate;
    return found;
  };
  counts.flops = figure(kHidesFlops, [](const Work& one) { return one.tally.flops(); });
  counts.macro_bytes = figure(kHidesFootprint, [](const Work& one) { return one.macro; });
  counts.midi_bytes = figure(kHidesFootprint, [](const Work& one) { return one.midi; });
  counts.micro_bytes =
      figure(kHidesMicro, [](const Work& one) { return one.tally.meters[kMicroBytes]; });
  const Tally& tally = (counts.flops.bound == Figure::kEstimate ? likely : limits).tally;
  for (size_t meter = 0; meter < kFlopMeters && counts.flops.value; ++meter) {
    const Range range = tally.meters[meter];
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
    std::string& reason = counts.reason = ReasonFor(doubts, program);
    if (work.likely) {
      absl::StrAppend(&reason, reason.empty() ? "" : "; ",
                      "the blocks differ too much to count them all in the time allowed");
    }
    if (reason.empty()) reason = "the addresses are too irregular to count in the time allowed";
  }
  return counts;
}

}  // namespace brick::ptx
