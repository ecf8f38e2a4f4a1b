// What the host's threads do between their launches: wait for each other, or run code.
#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <optional>
#include <span>

#include "collector/analysis/replay/draft.h"
#include "collector/base/order_statistics.h"

namespace brick::replay {
namespace {

constexpr int64_t kShortestHandoffNs = 20'000;  // Waking a thread takes about half of this.
// The other thread must have been at work for this part of what remains of the silence, and must
// then pause for this many times its usual time between events.
constexpr int64_t kLeastPartOfTheRest = 4;
constexpr int64_t kPauseFactor = 4;
constexpr ptrdiff_t kRecentTasks = 32;       // Those show what is usual.
constexpr ptrdiff_t kTasksAfterABatch = 12;  // Its copy to the device, and a sync.
constexpr size_t kMostLanes = 64;
// A helper thread that is in no range for this long is taken to be idle.
constexpr int64_t kShortestIdleNs = 2 * kLatencyNs;

// No trace records that a thread is blocked. A silence of one thread counts as a wait for another
// that was at work in it, if that one then fell silent until after the first had gone on. This
// returns the position of the other's last task.
std::optional<size_t> HandedOverAt(const Graph& graph, const Draft::Lane& other, int64_t from_ns,
                                   int64_t to_ns) {
  const auto end_of = [&](uint32_t task) { return graph.tasks[task].end_ns; };
  const auto first = std::ranges::upper_bound(other.tasks, from_ns, {}, end_of);
  const auto next = std::ranges::upper_bound(other.tasks, to_ns, {}, end_of);
  if (first == next) return std::nullopt;
  const int64_t stopped_ns = end_of(next[-1]);
  const int64_t at_work_ns = stopped_ns - (next - first > 1 ? end_of(*first) : from_ns);
  if (at_work_ns * kLeastPartOfTheRest < to_ns - stopped_ns) return std::nullopt;
  if (next == other.tasks.end()) return other.tasks.size() - 1;
  // A producer goes on with its next batch at once.
  const auto is_a_batch = [&](uint32_t task) {
    return graph.tasks[task].brick != BrickTree::kRoot &&
           graph.tasks[task].ns >= (to_ns - from_ns) / 2;
  };
  if (to_ns - from_ns >= kStallNs && to_ns - stopped_ns <= kLatencyNs &&
      next - first <= kTasksAfterABatch && std::any_of(first, next, is_a_batch))
    return next - 1 - other.tasks.begin();
  std::vector<int64_t> lengths_ns;
  for (auto task = next - std::min(next - first, kRecentTasks); task != next; ++task)
    lengths_ns.push_back(graph.tasks[*task].ns);
  if (graph.tasks[*next].kind != Task::Kind::kHostCode ||
      end_of(*next) - stopped_ns < kPauseFactor * MedianOf(std::move(lengths_ns)))
    return std::nullopt;
  return next - 1 - other.tasks.begin();
}

void LinkHandoff(Draft& draft, const Draft::Lane& lane, uint32_t id) {
  Graph& graph = draft.graph;
  Task& task = graph.tasks[id];
  const int64_t silent_from_ns = task.start_ns;
  uint32_t from = kNone;
  uint32_t brick = BrickTree::kRoot;
  for (const Draft::Lane& other : draft.lanes) {
    const std::optional<size_t> last =
        &other != &lane ? HandedOverAt(graph, other, silent_from_ns, task.end_ns) : std::nullopt;
    if (!last || graph.tasks[other.tasks[*last]].end_ns <= task.start_ns) continue;
    from = other.tasks[*last];
    task.start_ns = graph.tasks[from].end_ns;
    if (*last + 1 < other.tasks.size()) brick = graph.tasks[other.tasks[*last + 1]].brick;
  }
  if (from == kNone) return;
  task.ns = task.end_ns - task.start_ns;
  if (task.brick == BrickTree::kRoot) task.brick = brick;
  graph.Link(from, id, Dependency::Kind::kHandoff);
  ++graph.assumed.handoffs;
}

bool FollowsAHandoff(const Graph& graph, uint32_t task) {
  bool follows = false;
  graph.ForEachDependency(
      task, [&](const Dependency& one) { follows |= one.kind == Dependency::Kind::kHandoff; });
  return follows;
}

// A helper, such as one that copies metrics, is given its work by the step's thread, which goes on
// without it. So it wakes when that thread gets as far as it had.
void WakeWithMainThread(Draft& draft, uint32_t idle) {
  Graph& graph = draft.graph;
  std::vector<uint32_t>& main = draft.lanes.front().tasks;
  const int64_t woken_ns = graph.tasks[idle].end_ns;
  const auto next = std::ranges::upper_bound(
      main, woken_ns, {}, [&](uint32_t task) { return graph.tasks[task].end_ns; });
  if (next == main.begin() || next == main.end() || FollowsAHandoff(graph, *next)) return;
  uint32_t from = next[-1];
  if (Task first_part = graph.tasks[*next]; first_part.kind == Task::Kind::kHostCode) {
    const uint32_t rest = *next;
    first_part.end_ns = woken_ns;
    first_part.ns = woken_ns - first_part.start_ns;
    from = graph.Add(first_part);
    graph.tasks[rest].start_ns = woken_ns;
    graph.tasks[rest].ns -= first_part.ns;
    graph.tasks[rest].first_dependency = kNone;
    graph.Link(from, rest);
    main.insert(next, from);
  }
  Task& task = graph.tasks[idle];
  task.ns = std::min(woken_ns - graph.tasks[from].end_ns, kLatencyNs);
  task.start_ns = woken_ns - task.ns;
  graph.Link(from, idle, Dependency::Kind::kHandoff);
  ++graph.assumed.idle_helpers;
}

Task::Gap GapOf(int64_t ns, bool is_edge) {
  return ns >= kStallNs ? Task::Gap::kStall
         : is_edge      ? Task::Gap::kAtAnEdge
                        : Task::Gap::kBetweenLaunches;
}

// The gap before each stop, and after the last. In a loop, the first and the last are one.
std::vector<Task::Gap> GapsOf(Draft& draft) {
  const std::vector<Draft::Stop>& stops = draft.stops;
  const int64_t end_ns = draft.end_ns.value_or(stops.back().end_ns);
  const int64_t first_ns = stops.front().start_ns - draft.start_ns;
  const int64_t last_ns = end_ns - stops.back().end_ns;
  const int64_t both_ns = draft.graph.repeats ? first_ns + last_ns : 0;
  // A step that no range marks starts at a launch, and nothing sets it apart from the one before.
  const bool has_edges =
      !draft.graph.repeats || first_ns > 0 || stops.front().blocks || stops.back().blocks;
  absl::flat_hash_set<const WorkKind*> seen;
  std::vector<Task::Gap> gaps;
  uint32_t syncs = 0;
  for (size_t i = 0; i < stops.size(); ++i) {
    const int64_t ns =
        i > 0 ? stops[i].start_ns - stops[i - 1].end_ns : std::max(first_ns, both_ns);
    bool is_new = false;
    for (const uint32_t op : stops[i].call->launched) {
      is_new = seen.insert(draft.ops[op].recorded.kind).second || is_new;
      draft.graph.work[draft.ops[op].work].syncs = syncs;
    }
    if (stops[i].blocks) ++syncs;
    const bool is_edge = i == 0 ? has_edges : stops[i].blocks || stops[i - 1].blocks;
    gaps.push_back(is_new && draft.is_span && ns >= kFirstUseNs ? Task::Gap::kBeforeFirstUse
                                                                : GapOf(ns, is_edge));
  }
  gaps.push_back(GapOf(std::max(last_ns, both_ns), has_edges));
  return gaps;
}

}  // namespace

void LinkHandoffs(Draft& draft) {
  if (draft.lanes.size() < 2 || draft.lanes.size() > kMostLanes) return;
  for (const Draft::Lane& lane : draft.lanes) {
    for (const uint32_t id : lane.tasks) {
      const Task& task = draft.graph.tasks[id];
      // A helper's silence that lasts beyond the step was not ended by anything in it.
      const bool is_cut_off = &lane != &draft.lanes.front() && task.end_ns == draft.end_ns;
      if (task.kind == Task::Kind::kHostCode && task.ns >= kShortestHandoffNs && !is_cut_off)
        LinkHandoff(draft, lane, id);
    }
  }
  for (const Draft::Lane& lane : std::span(draft.lanes).subspan(1)) {
    for (const uint32_t id : lane.tasks) {
      const Task& task = draft.graph.tasks[id];
      if (task.kind == Task::Kind::kHostCode && task.ns >= kShortestIdleNs &&
          task.brick == BrickTree::kRoot && !FollowsAHandoff(draft.graph, id))
        WakeWithMainThread(draft, id);
    }
  }
}

void SortGaps(Draft& draft) {
  std::vector<Draft::Stop>& stops = draft.stops;
  if (stops.empty()) return;
  std::ranges::stable_sort(stops, {}, &Draft::Stop::start_ns);
  const std::vector<Task::Gap> gaps = GapsOf(draft);
  for (const Draft::Lane& lane : draft.lanes) {
    size_t next = 0;
    for (const uint32_t id : lane.tasks) {
      Task& task = draft.graph.tasks[id];
      const bool is_a_stop = task.kind == Task::Kind::kCall && (task.work != kNone || task.blocks);
      while (next < stops.size() &&
             (is_a_stop ? stops[next].end_ns : stops[next].start_ns) < task.end_ns)
        ++next;
      task.gap = gaps[next];
      if (is_a_stop) continue;
      // Another thread may have launched meanwhile.
      if (task.ns >= kStallNs) task.gap = std::max(task.gap, Task::Gap::kStall);
      if (next < stops.size() && !stops[next].call->launched.empty() &&
          task.call == CallKind::kOther)
        task.work = draft.ops[stops[next].call->launched.front()].work;
    }
  }
}

}  // namespace brick::replay
