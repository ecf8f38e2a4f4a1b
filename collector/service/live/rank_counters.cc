#include "collector/service/live/rank_counters.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "collector/analysis/names/brick_rules.h"
#include "collector/analysis/names/category.h"
#include "collector/analysis/summary/idle_causes.h"
#include "collector/base/utf8.h"

namespace brick {
namespace {

constexpr size_t kNamedSeries = 32;
constexpr size_t kCandidates = 8 * kNamedSeries;
// A name needs this much more recent time than one that has a series to take its place.
constexpr double kTenure = 2;
constexpr double kHalfLifeSeconds = 300;
constexpr size_t kMaxLabelBytes = 120;
constexpr const char* kOutside = "(no brick)";

int64_t Scaled(int64_t ns, double factor) {
  return factor == 1 ? ns : std::llround(std::min(static_cast<double>(ns) * factor, 1e18));
}

}  // namespace

std::string ShortLabel(const std::string& name) {
  return ValidUtf8(name.substr(0, kMaxLabelBytes));
}

void TopSeries::Add(const std::map<std::string, Counts>& added, double elapsed_seconds) {
  const double fading = std::exp2(-std::max(0.0, elapsed_seconds) / kHalfLifeSeconds);
  for (auto& [name, seconds] : recent_seconds_) seconds *= fading;
  for (const auto& [name, counts] : added) {
    if (name != kOtherSeries) recent_seconds_[name] += counts.seconds;
  }
  std::vector<std::pair<double, std::string>> ranks;
  ranks.reserve(recent_seconds_.size());
  for (const auto& [name, seconds] : recent_seconds_)
    ranks.emplace_back(seconds * (series_.contains(name) ? kTenure : 1), name);
  std::ranges::sort(ranks, std::greater());
  for (size_t i = 0; i < ranks.size(); ++i) {
    i < kNamedSeries ? void(series_[ranks[i].second]) : void(series_.erase(ranks[i].second));
    if (i >= kCandidates) recent_seconds_.erase(ranks[i].second);
  }
  for (const auto& [name, counts] : added) {
    Counts& sum = series_[series_.contains(name) ? name : kOtherSeries];
    sum = {sum.seconds + counts.seconds, sum.calls + counts.calls};
  }
}

RankCounters::RankCounters() {
  for (const absl::string_view name : kCategoryNames) category_ns[std::string(name)] = 0;
  for (const char* cause : WordsOf(Cause())) idle_ns[cause] = 0;
}

void RankCounters::Add(const RunSummary::Part& part, const Summary::Process& process, double factor,
                       double elapsed_seconds) {
  const NameTables& names = *part.summary.names;
  std::map<uint32_t, Tally> by_kernel;
  std::map<uint32_t, int64_t> by_brick;
  for (const auto& [key, work] : process.work) {
    const auto [setup, brick, stack] = key;
    const int64_t ns = Scaled(WrappingSub(work.all.gpu_ns, work.overlapped_ns), factor);
    Merge(
        category_ns[std::string(NameOf(names.bricks.CategoryOf(brick, names.setups[setup].kind)))],
        ns);
    Merge(by_brick[brick], ns);
    if (const std::optional<KernelId>& kernel = names.setups[setup].kernel)
      by_kernel[*kernel] += {work.all.count, ns};
  }
  std::map<std::string, TopSeries::Counts> added;
  for (const auto& [id, tally] : by_kernel) {
    TopSeries::Counts& sum = added[ShortLabel(names.kernels[id].plain_name)];
    sum = {sum.seconds + static_cast<double>(tally.gpu_ns) / 1e9,
           sum.calls + Scaled(tally.count, factor)};
  }
  kernels.Add(std::exchange(added, {}), elapsed_seconds);
  for (const auto& [id, ns] : by_brick) {
    if (ns == 0) continue;
    added[id == BrickTree::kRoot ? kOutside : ShortLabel(WithoutIndexes(names.bricks.name(id)))]
        .seconds += static_cast<double>(ns) / 1e9;
  }
  bricks.Add(added, elapsed_seconds);
  for (const auto& [key, idle] : process.idle) {
    const IdleCause cause =
        IdleCause::Of(names, part.steps.names, get<BrickId>(key), get<CallId>(key));
    Merge(idle_ns[WordFor(cause.cause)], Scaled(idle.ns, factor));
  }
  Merge(steps, process.steps);
}

void RankCounters::AddDevice(const std::string& key, Summary::DeviceTime time, double factor) {
  for (int64_t* ns : {&time.idle_ns, &time.busy_ns, &time.kernels_ns, &time.compute_ns})
    *ns = Scaled(*ns, factor);
  Merge(devices[key], time);
}

void RankCounters::AddUnexplainedIdle(const std::string& key, int64_t ns) {
  Merge(devices[key].idle_ns, ns);
  Merge(idle_ns[WordFor(Cause::kUnknown)], ns);
}

}  // namespace brick
