#include "collector/analysis/replay/graph.h"

#include <algorithm>
#include <utility>

#include "collector/analysis/replay/clocks.h"
#include "collector/analysis/replay/draft.h"

namespace brick::replay {

void Graph::Sort() {
  if (order.size() == tasks.size()) return;
  enum class State : uint8_t { kNew, kOpen, kDone };
  std::vector<State> states(tasks.size());
  order.reserve(tasks.size());
  std::vector<std::pair<uint32_t, uint32_t*>> open;  // A task, and the link to its next dependency.
  const auto enter = [&](uint32_t task) {
    states[task] = State::kOpen;
    open.emplace_back(task, &tasks[task].first_dependency);
  };
  for (uint32_t root = 0; root < tasks.size(); ++root) {
    if (states[root] == State::kNew) enter(root);
    while (!open.empty()) {
      auto& [task, link] = open.back();
      if (*link == kNone) {
        states[task] = State::kDone;
        order.push_back(task);
        open.pop_back();
      } else if (Dependency& next = dependencies[*link]; states[next.from] == State::kOpen) {
        *link = next.next;
      } else {
        link = &next.next;
        if (states[next.from] == State::kNew) enter(next.from);
      }
    }
  }
}

Graph BuildGraph(const RunIndex& index, const ChosenStep& step, std::vector<Excerpt> excerpts,
                 std::shared_ptr<const Catalog> catalog) {
  Graph graph{std::move(catalog), step.repeats};
  size_t events = 0;
  for (const Excerpt& excerpt : excerpts) {
    events += excerpt.work.size();
    for (const auto& [id, thread] : excerpt.threads)
      events += thread.calls.size() + thread.ranges.size();
  }
  // Growing would copy hundreds of megabytes for a large job. Room that stays unused is free.
  graph.tasks.reserve(2 * events);
  graph.dependencies.reserve(3 * events);
  std::vector<int64_t> origins_ns;
  for (Excerpt& excerpt : excerpts) {
    const Excerpt own = std::move(excerpt);
    Draft draft{own, step.is_span(), graph, static_cast<uint32_t>(graph.ranks.size())};
    if (!PlaceWork(draft)) continue;
    AddHostTasks(draft);
    LinkWork(draft);
    LinkHandoffs(draft);
    SortGaps(draft);
    origins_ns.push_back(own.origin_ns);
  }
  const std::vector<Series> collectives = ListCollectives(graph);
  AlignClocks(index, origins_ns, collectives, graph);
  MatchCollectives(collectives, graph);
  graph.Sort();
  return graph;
}

}  // namespace brick::replay
