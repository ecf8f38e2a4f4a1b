#include "collector/analysis/replays.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <span>

#include "collector/analysis/repeats.h"

namespace brick {
namespace {

constexpr size_t kFewestLaunches = 3;
constexpr size_t kConcurrentReplays = 16;
constexpr size_t kLongestSequence = 1 << 18;
// A graph that is this much shorter than the busiest only assists a step.
constexpr int64_t kAssistantFactor = 4;

std::vector<Replays::Replay> MainReplays(const std::vector<Replays::Replay>& replays) {
  absl::flat_hash_map<uint32_t, Tally> graphs;
  for (const Replays::Replay& replay : replays) graphs[replay.graph] += {1, replay.gpu_ns};
  const Tally busiest = std::ranges::max_element(graphs, {}, [](const auto& entry) {
                          return std::pair(entry.second.gpu_ns, entry.second.count);
                        })->second;
  std::vector<Replays::Replay> chosen;
  for (const Replays::Replay& replay : replays) {
    const Tally& own = graphs[replay.graph];
    if (own.gpu_ns / own.count >= busiest.gpu_ns / busiest.count / kAssistantFactor)
      chosen.push_back(replay);
  }
  return busiest.count >= static_cast<int64_t>(kFewestLaunches) ? chosen
                                                                : std::vector<Replays::Replay>();
}

}  // namespace

void Replays::Add(const Work& work, const WorkShape& shape, const Launch& launch) {
  const auto recent = std::span(replays_).last(std::min(replays_.size(), kConcurrentReplays));
  const auto known = std::find_if(recent.rbegin(), recent.rend(), [&](const Replay& replay) {
    return replay.correlation == launch.correlation;
  });
  Replay& replay = known != recent.rend()
                       ? *known
                       : replays_.emplace_back(Replay{launch.correlation, launch.start_ns,
                                                      launch.end_ns, launch.thread});
  replay.gpu_ns = WrappingAdd(replay.gpu_ns, DurationNs(work));
  // A sum, since the nodes of parallel branches start in any order.
  replay.graph += static_cast<uint32_t>(absl::Hash<uint32_t>()(shape.serial));
}

std::vector<Replays::Replay> Replays::StepStarts() const {
  if (replays_.size() < kFewestLaunches) return {};
  std::vector<uint32_t> graphs;
  for (size_t i = 0; i < std::min(replays_.size(), kLongestSequence); ++i)
    graphs.push_back(replays_[i].graph);
  const std::optional<Repeat> repeat = FindRepeat(graphs);
  if (!repeat || repeat->period == 1) return MainReplays(replays_);
  const auto round = std::span(graphs).subspan(repeat->start, repeat->period);
  const auto turns = static_cast<size_t>(std::ranges::count(round, round.front()));
  std::vector<Replay> starts;
  size_t seen = 0;
  for (const Replay& replay : std::span(replays_).subspan(repeat->start)) {
    if (replay.graph == round.front() && seen++ % turns == 0) starts.push_back(replay);
  }
  return starts;
}

}  // namespace brick
