// What the host's threads do between their launches: wait for each other, or run code.
#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <optional>

#include "collector/analysis/replay/draft.h"

namespace brick::replay {
namespace {

constexpr int64_t kShortestHandoffNs = 20'000;  // Waking a thread takes about half of this.
// The other thread must have been at work for this part of what remains of the silence, and must
// then pause for this many times its usual time between events.
constexpr int64_t kLeastPartOfTheRest = 4;
constexpr int64_t kPauseFactor = 4;
constexpr size_t kMostLanes = 64;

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
  if (next != other.tasks.end() &&
      (graph.tasks[*next].kind != Task::Kind::kHostCode ||
       end_of(*next) - stopped_ns < kPauseFactor * at_work_ns / (next - first)))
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
      if (task.kind == Task::Kind::kHostCode && task.ns >= kShortestHandoffNs)
        LinkHandoff(draft, lane, id);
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
