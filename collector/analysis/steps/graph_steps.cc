#include "collector/analysis/steps/graph_steps.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <span>

#include "collector/analysis/steps/repeats.h"
#include "collector/analysis/steps/thresholds.h"

namespace brick {
namespace {

constexpr size_t kConcurrentReplays = 16;
constexpr size_t kMostSearchedReplays = 1 << 18;

// As decoding does, whose graph changes when the context passes a size.
bool StaysWithEachGraph(std::span<const uint32_t> round) {
  size_t changes = round.front() != round.back() ? 1 : 0;
  for (size_t i = 1; i < round.size(); ++i) changes += round[i] != round[i - 1] ? 1 : 0;
  return round.size() >= changes * threshold::kReplaysOfAPhase;
}

}  // namespace

void GraphSteps::OnWork(const WorkRow& work) {
  last_work_ns_ = std::max(last_work_ns_, work.end_ns);
  if (work.site->is_graph_launch) AddToReplay(work);
}

[[gnu::noinline]] void GraphSteps::AddToReplay(const WorkRow& work) {
  const auto recent = std::span(replays_).last(std::min(replays_.size(), kConcurrentReplays));
  const auto known = std::find_if(recent.rbegin(), recent.rend(), [&](const Replay& replay) {
    return replay.correlation == work.correlation;
  });
  Replay& replay = known != recent.rend()
                       ? *known
                       : replays_.emplace_back(Replay{work.correlation, work.launch_start_ns,
                                                      work.launch_end_ns, work.site->thread->id});
  replay.gpu_ns = WrappingAdd(replay.gpu_ns, work.ns);
  // A sum, since the nodes of parallel branches start in any order.
  replay.graph += static_cast<uint32_t>(absl::Hash<uint32_t>()(work.site->shape->serial));
}

// The replays of the busiest graph, and of those that are about as long.
std::vector<GraphSteps::Replay> GraphSteps::MainReplays() const {
  absl::flat_hash_map<uint32_t, Tally> graphs;
  for (const Replay& replay : replays_) graphs[replay.graph] += {1, replay.gpu_ns};
  const Tally busiest = std::ranges::max_element(graphs, {}, [](const auto& entry) {
                          return std::pair(entry.second.gpu_ns, entry.second.count);
                        })->second;
  std::vector<Replay> chosen;
  if (busiest.count < static_cast<int64_t>(threshold::kFewestRepeats)) return chosen;
  for (const Replay& replay : replays_) {
    const Tally& own = graphs[replay.graph];
    if (own.gpu_ns / own.count >= busiest.gpu_ns / busiest.count / threshold::kAssistantGraphFactor)
      chosen.push_back(replay);
  }
  return chosen;
}

// Where several graphs take turns, one replay in each round. Where they come in no order, as with a
// graph for each batch size, or like graphs each have a long phase, the main replays.
std::vector<GraphSteps::Replay> GraphSteps::StepStarts() const {
  if (replays_.size() < threshold::kFewestRepeats) return {};
  std::vector<uint32_t> graphs;
  for (size_t i = 0; i < std::min(replays_.size(), kMostSearchedReplays); ++i)
    graphs.push_back(replays_[i].graph);
  const std::optional<Repeat> repeat = FindRepeat(graphs);
  if (!repeat || repeat->period == 1) return MainReplays();
  const auto round = std::span(graphs).subspan(repeat->start, repeat->period);
  if (StaysWithEachGraph(round)) {
    std::vector<Replay> main = MainReplays();
    if (main.size() == replays_.size()) return main;
  }
  const auto turns = static_cast<size_t>(std::ranges::count(round, round.front()));
  std::vector<Replay> starts;
  size_t seen = 0;
  for (const Replay& replay : std::span(replays_).subspan(repeat->start)) {
    if (replay.graph == round.front() && seen++ % turns == 0) starts.push_back(replay);
  }
  return starts;
}

Proposal GraphSteps::Propose() {
  Steps steps{.source = StepSource::kGraphs};
  for (const Replay& replay : StepStarts())
    steps.Append({replay.start_ns, replay.end_ns, replay.thread});
  if (steps.list.size() > 1) {
    // The last step is taken to last as long as the one before, but no longer than the work.
    Step& last = steps.list.back();
    const int64_t usual_ns = DurationNs(steps.list[steps.list.size() - 2]);
    last.end_ns =
        std::max(last.end_ns, std::min(WrappingAdd(last.start_ns, usual_ns), last_work_ns_));
  }
  return {std::move(steps)};
}

}  // namespace brick
