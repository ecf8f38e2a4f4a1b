#include "collector/analysis/replay/simulation.h"

#include <algorithm>

namespace brick::replay {
namespace {

// Scaled times stop here, so that they cannot overflow.
constexpr int64_t kNeverNs = int64_t{1} << 60;

PathKind KindOf(const Graph& graph, const Task& task) {
  if (task.kind == Task::Kind::kCall) return PathKind::kCall;
  if (task.kind == Task::Kind::kHostCollective) return PathKind::kCollective;
  if (task.kind != Task::Kind::kWork) return PathKind::kHost;
  const Category kind = graph.work[task.work].kind->kind;
  return kind == Category::kCommunication ? PathKind::kCollective
         : kind == Category::kTransfer    ? PathKind::kCopy
                                          : PathKind::kKernel;
}

}  // namespace

Simulation Simulation::AsRecorded(const Graph& graph) {
  Simulation recorded;
  recorded.graph_ = &graph;
  recorded.ends_ns_.reserve(graph.tasks.size());
  for (const Task& task : graph.tasks) recorded.ends_ns_.push_back(task.end_ns);
  return recorded;
}

const Simulation& Simulation::Run(const Graph& graph, uint32_t laps) {
  graph_ = &graph;
  laps_ = laps;
  ends_ns_.reserve(kLaps * graph.tasks.capacity());
  ends_ns_.resize(laps * graph.tasks.size());
  for (uint32_t lap = 0; lap < laps; ++lap) {
    int64_t* const ends_ns = &ends_ns_[lap * graph.tasks.size()];
    for (const uint32_t id : graph.order) {
      const Task& task = graph.tasks[id];
      if (task.kind == Task::Kind::kEarlier) {
        ends_ns[id] = laps == 1                                ? task.end_ns
                      : task.twin != kNone && task.laps <= lap ? EndOf(task.twin, lap - task.laps)
                                                               : -kNeverNs;
        continue;
      }
      int64_t start_ns = laps == 1 ? -kNeverNs : 0;
      graph.ForEachDependency(id, [&](const Dependency& dependency) {
        start_ns = std::max(start_ns, ends_ns[dependency.from] + dependency.lag_ns);
      });
      ends_ns[id] = std::min(start_ns + task.ns, kNeverNs);
    }
  }
  return *this;
}

int64_t Simulation::StepNs(const Rank& rank) const {
  const int64_t finish_ns = EndOf(rank.finish, laps_ - 1);
  return std::max<int64_t>(
      0, laps_ == 1 ? finish_ns - rank.counted_from_ns
                    : (finish_ns - EndOf(rank.finish, laps_ - 1 - kMeasuredLaps)) / kMeasuredLaps);
}

const Rank& Simulation::SlowestRank() const {
  return *std::ranges::max_element(graph_->ranks, {}, [&](const Rank& rank) {
    return std::pair(rank.is_measured, StepNs(rank));
  });
}

// It walks back from the step's end, always to the dependency that was met last.
std::vector<Segment> Simulation::CriticalPath() const {
  const Rank& rank = SlowestRank();
  uint32_t id = rank.finish;
  uint32_t lap = laps_ - 1;
  int64_t now_ns = EndOf(id, lap);
  const int64_t start_ns = now_ns - StepNs(rank);
  std::vector<Segment> path;
  bool is_assumed = false;
  const auto reach = [&](int64_t time_ns, PathKind kind) {
    time_ns = std::max(time_ns, start_ns);
    if (time_ns >= now_ns) return;
    path.push_back({kind, id, now_ns - time_ns, is_assumed});
    now_ns = time_ns;
  };
  while (now_ns > start_ns) {
    const Task& task = graph_->tasks[id];
    if (task.kind == Task::Kind::kEarlier && task.twin != kNone && task.laps <= lap) {
      lap -= task.laps;
      id = task.twin;
      continue;
    }
    reach(EndOf(id, lap) - task.ns, KindOf(*graph_, task));
    is_assumed = false;
    const Dependency* last = nullptr;
    const auto met_ns = [&](const Dependency& one) { return EndOf(one.from, lap) + one.lag_ns; };
    graph_->ForEachDependency(id, [&](const Dependency& one) {
      if (last == nullptr ||
          std::pair(met_ns(one), one.lag_ns) > std::pair(met_ns(*last), last->lag_ns))
        last = &one;
    });
    if (last == nullptr) break;
    reach(met_ns(*last), PathKind::kUnexplained);
    reach(EndOf(last->from, lap), last->kind == Dependency::Kind::kHostFunction ? PathKind::kHost
                                  : task.kind == Task::Kind::kCall              ? PathKind::kCall
                                                                   : PathKind::kQueued);
    is_assumed = last->kind == Dependency::Kind::kAssumedEvent;
    id = last->from;
  }
  reach(start_ns, PathKind::kEarlier);
  std::ranges::reverse(path);
  return path;
}

}  // namespace brick::replay
