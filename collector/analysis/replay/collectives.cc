#include "collector/analysis/replay/collectives.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <re2/re2.h>

#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "collector/analysis/names/collective_names.h"
#include "collector/analysis/summary/idle.h"
#include "collector/base/order_statistics.h"

namespace brick::replay {
namespace {

Series SeriesOf(const std::string& name, size_t group_size, const std::string& group) {
  static const auto& rooted = *new RE2("cast|(^|_|:)(reduce|gather|scatter)($|_(sum|ring|tree))");
  const std::string plain = absl::AsciiStrToLower(name);
  return {.is_between_two = absl::StrContains(plain, WordFor(CollectiveKind::kSendOrReceive)),
          .has_a_root = RE2::PartialMatch(plain, rooted) && !absl::StrContains(plain, "all"),
          .has_one_group = !group.empty(),
          .group_size = group_size,
          .by_rank = {}};
}

class CollectiveMatcher {
 public:
  explicit CollectiveMatcher(Graph& graph) : graph_(graph) {}

  void Match(const Series& series) {
    const size_t count = series.by_rank.begin()->second.size();
    const bool is_in_step =
        !series.is_between_two && std::ranges::all_of(series.by_rank, [&](const auto& entry) {
          return entry.second.size() == count;
        });
    std::vector<std::vector<uint32_t>> pairings(is_in_step ? count : 1);
    for (const auto& [rank, tasks] : series.by_rank) {
      for (size_t i = 0; i < tasks.size(); ++i) pairings[is_in_step ? i : 0].push_back(tasks[i]);
    }
    for (std::vector<uint32_t>& tasks : pairings) Split(std::move(tasks), series, is_in_step);
  }

 private:
  void Split(std::vector<uint32_t> tasks, const Series& series, bool is_in_step) {
    std::ranges::stable_sort(tasks, {}, [&](uint32_t task) { return graph_.tasks[task].end_ns; });
    std::vector<uint32_t> group;
    std::vector<bool> has_rank(graph_.ranks.size());
    int64_t last_start_ns = 0;  // In the group.
    const auto close = [&] {
      Join(group);
      for (const uint32_t member : group) has_rank[graph_.tasks[member].rank] = false;
      group.clear();
    };
    for (const uint32_t id : tasks) {
      const Task task = graph_.tasks[id];
      if (!group.empty()) {
        const int64_t first_end_ns = graph_.tasks[group.front()].end_ns;
        const int64_t transfer_ns = first_end_ns - std::max(last_start_ns, task.start_ns);
        const bool ends_with_it =
            (is_in_step && (series.has_a_root || series.has_one_group)) ||
            task.end_ns - first_end_ns <= std::max(kLatencyNs, transfer_ns / 2);
        if (task.start_ns > first_end_ns || !ends_with_it || has_rank[task.rank] ||
            group.size() == series.group_size)
          close();
      }
      last_start_ns = group.empty() ? task.start_ns : std::max(last_start_ns, task.start_ns);
      group.push_back(id);
      has_rank[task.rank] = true;
    }
    close();
  }

  void Join(const std::vector<uint32_t>& group) {
    if (group.size() < 2) {
      for (const uint32_t id : group) {
        Task::Kind& kind = graph_.tasks[id].kind;
        if (kind == Task::Kind::kHostCollective) kind = Task::Kind::kHostCode;
        ++graph_.assumed.lone_collectives;
      }
      return;
    }
    std::vector<int64_t> arrivals_ns;
    arrivals_ns.reserve(group.size());
    for (const uint32_t id : group) arrivals_ns.push_back(graph_.tasks[id].start_ns);
    const int64_t last_ns = std::ranges::max(arrivals_ns);
    const int64_t early_ns = PercentileOf(kBetterPercentile, std::move(arrivals_ns));
    const uint32_t all_there = graph_.Add({.start_ns = last_ns, .end_ns = last_ns});
    for (const uint32_t id : group) {
      const Task whole = graph_.tasks[id];
      const uint32_t arrival = graph_.Add({.rank = whole.rank,
                                           .start_ns = whole.start_ns,
                                           .end_ns = whole.start_ns,
                                           .brick = whole.brick,
                                           .first_dependency = whole.first_dependency});
      graph_.Link(arrival, all_there, Dependency::Kind::kArrival);
      Task& transfer = graph_.tasks[id];
      transfer.start_ns = last_ns;
      transfer.ns = transfer.end_ns - last_ns;
      transfer.first_dependency = kNone;
      graph_.Link(all_there, id);
      if (whole.kind == Task::Kind::kWork) graph_.work[whole.work].arrival = arrival;
      graph_.ranks[whole.rank].waiting_ns += last_ns - whole.start_ns;
      graph_.ranks[whole.rank].late_ns += std::max<int64_t>(0, whole.start_ns - early_ns);
    }
  }

  Graph& graph_;
};

}  // namespace

std::vector<Series> ListCollectives(const Graph& graph) {
  std::vector<Series> all;
  std::map<std::tuple<std::string, size_t, std::string>, size_t, std::less<>> places;
  const auto add = [&](const std::string& name, size_t group_size, const std::string& group,
                       uint32_t task) {
    auto place = places.find(std::tie(name, group_size, group));
    if (place == places.end()) {
      place = places.try_emplace({name, group_size, group}, all.size()).first;
      all.push_back(SeriesOf(name, group_size, group));
    }
    all[place->second].by_rank[graph.tasks[task].rank].push_back(task);
  };
  const NameTables& names = graph.catalog->names();
  for (uint32_t id = 0; id < graph.tasks.size(); ++id) {
    const Task& task = graph.tasks[id];
    if (task.kind == Task::Kind::kHostCollective) add(names.bricks.name(task.brick), 0, "", id);
    if (task.kind != Task::Kind::kWork) continue;
    const WorkKind& kind = *graph.work[task.work].kind;
    if (kind.kernel && kind.kind == Category::kCommunication)
      add(names.kernels[*kind.kernel].plain_name, kind.group_size, kind.group, id);
  }
  return all;
}

void MatchCollectives(const std::vector<Series>& all, Graph& graph) {
  CollectiveMatcher matcher(graph);
  for (const Series& series : all) matcher.Match(series);
}

}  // namespace brick::replay
