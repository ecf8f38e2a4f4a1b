// A trace does not name a collective's communicator. So the ranks' collectives of one name are
// paired in their order, and those of a pairing that do not end together are taken for separate
// groups.
#include "collector/analysis/replay/collectives.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <re2/re2.h>

#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "collector/analysis/summary/idle.h"
#include "collector/base/order_statistics.h"

namespace brick::replay {
namespace {

constexpr int64_t kSameClockNs = 20'000;  // The ends of one collective lie about this far apart.

// All collectives with one name and one size of group.
struct Series {
  bool is_between_two = false;
  bool has_a_root = false;  // Some of its ranks may be done long before the others.
  size_t group_size = 0;    // 0 if unknown.
  std::map<uint32_t, std::vector<uint32_t>> by_rank;  // Tasks, in order of their starts.
};

class CollectiveMatcher {
 public:
  explicit CollectiveMatcher(Graph& graph) : graph_(graph) {
    const NameTables& names = graph.catalog->names();
    for (uint32_t id = 0; id < graph.tasks.size(); ++id) {
      const Task& task = graph.tasks[id];
      if (task.kind == Task::Kind::kHostCollective) Add(names.bricks.name(task.brick), 0, id);
      if (task.kind != Task::Kind::kWork) continue;
      const WorkKind& kind = *graph.work[task.work].kind;
      if (kind.kernel && kind.kind == Category::kCommunication)
        Add(names.kernels[*kind.kernel].plain_name, kind.group_size, id);
    }
  }

  void Align(const RunIndex& index, const std::vector<int64_t>& origins_ns) {
    std::vector<int64_t> shifts_ns;
    for (uint32_t rank = 0; rank < graph_.ranks.size(); ++rank) {
      const int64_t stated_ns =
          std::clamp(WrappingSub(origins_ns[rank], origins_ns[0]), -kLatestNs, kLatestNs);
      const v1::Process& own = index.streams[graph_.ranks[rank].process].process;
      const v1::Process& first = index.streams[graph_.ranks[0].process].process;
      const bool shares_clock = own.source() == v1::Process::SOURCE_CAPTURE &&
                                first.source() == own.source() && own.host() == first.host();
      const int64_t shift_ns = shares_clock ? stated_ns : ShiftOf(rank, stated_ns, shifts_ns);
      shifts_ns.push_back(std::clamp(shift_ns, -kLatestNs, kLatestNs));
      int64_t& largest_ns = graph_.assumed.largest_clock_shift_ns;
      largest_ns = std::max(largest_ns, std::abs(shift_ns - stated_ns));
    }
    for (Task& task : graph_.tasks) {
      task.start_ns += shifts_ns[task.rank];
      task.end_ns += shifts_ns[task.rank];
    }
    for (size_t rank = 0; rank < graph_.ranks.size(); ++rank) {
      graph_.ranks[rank].counted_from_ns += shifts_ns[rank];
      for (Selection::Window& fault : graph_.ranks[rank].page_faults)
        fault = {fault.start_ns + shifts_ns[rank], fault.end_ns + shifts_ns[rank]};
    }
  }

  void Match() {
    for (const auto& [key, series] : all_) {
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
  }

 private:
  void Add(const std::string& name, size_t group_size, uint32_t task) {
    const auto [entry, added] = all_.try_emplace({name, group_size});
    Series& series = entry->second;
    if (added) {
      static const auto& rooted =
          *new RE2("cast|(^|_|:)(reduce|gather|scatter)($|_(sum|ring|tree))");
      const std::string plain = absl::AsciiStrToLower(name);
      series.is_between_two = absl::StrContains(plain, "sendrecv");
      series.has_a_root = RE2::PartialMatch(plain, rooted) && !absl::StrContains(plain, "all");
      series.group_size = group_size;
    }
    series.by_rank[graph_.tasks[task].rank].push_back(task);
  }

  // A collective ends on all of its ranks at about one time. One that only some of the ranks take
  // part in says nothing of the others' clocks, and its size is often unknown. So the stated clock
  // is believed if any series agrees with it.
  int64_t ShiftOf(uint32_t rank, int64_t stated_ns,
                  const std::vector<int64_t>& earlier_shifts_ns) const {
    std::vector<int64_t> all_ns;
    for (const auto& [key, series] : all_) {
      const auto& [first, others] = *series.by_rank.begin();
      const auto own = series.by_rank.find(rank);
      const size_t size = series.is_between_two ? 2 : series.group_size;
      if (first >= rank || own == series.by_rank.end() || own->second.size() != others.size() ||
          (size != 0 && size < series.by_rank.size()) || series.has_a_root)
        continue;
      std::vector<int64_t> differences_ns;
      for (size_t i = 0; i < others.size(); ++i) {
        differences_ns.push_back(graph_.tasks[others[i]].end_ns + earlier_shifts_ns[first] -
                                 graph_.tasks[own->second[i]].end_ns);
      }
      const int64_t median_ns = MedianOf(differences_ns);
      if (std::abs(median_ns - stated_ns) <= kSameClockNs) return stated_ns;
      all_ns.insert(all_ns.end(), differences_ns.begin(), differences_ns.end());
    }
    return all_ns.empty() ? stated_ns : MedianOf(std::move(all_ns));
  }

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
            (is_in_step && series.has_a_root) ||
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
    const int64_t median_ns = MedianOf(std::move(arrivals_ns));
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
      graph_.ranks[whole.rank].late_ns += std::max<int64_t>(0, whole.start_ns - median_ns);
    }
  }

  Graph& graph_;
  std::map<std::pair<std::string, size_t>, Series> all_;
};

}  // namespace

void MatchCollectives(const RunIndex& index, const std::vector<int64_t>& origins_ns, Graph& graph) {
  CollectiveMatcher matcher(graph);
  matcher.Align(index, origins_ns);
  matcher.Match();
}

}  // namespace brick::replay
