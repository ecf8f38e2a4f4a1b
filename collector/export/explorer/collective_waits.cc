#include "collector/export/explorer/collective_waits.h"

#include <algorithm>
#include <utility>

#include "collector/analysis/replay/clocks.h"

namespace brick::explorer {

void CollectiveWaits::Add(size_t process, const PlacedWork& placed, uint32_t event) {
  const replay::WorkKind*& known = kinds_[{placed.kernel, placed.operands}];
  if (known == nullptr) {
    replay::WorkKind kind{placed.shape.shape, placed.kernel, placed.shape.kind};
    kind.ReadGroup(walk_.operands(), placed.operands);
    known = &catalog_->Add(std::move(kind));
  }
  all_.push_back({process, known, event});
}

void CollectiveWaits::Finish() {
  if (all_.empty()) return;
  std::ranges::stable_sort(all_, {}, [&](const Collective& one) {
    return std::pair(one.process, tracks_.event(one.event).start_ns);
  });
  const int64_t origin_ns = tracks_.event(all_.front().event).start_ns;
  const auto relative = [&](int64_t ns) {
    return std::clamp(WrappingSub(ns, origin_ns), -replay::kLatestNs, replay::kLatestNs);
  };
  replay::Graph graph{catalog_};
  for (const Collective& one : all_) {
    if (graph.ranks.empty() || graph.ranks.back().process != one.process)
      graph.ranks.push_back({one.process});
    const Tracks::Event& event = tracks_.event(one.event);
    const uint32_t task = graph.Add({.kind = replay::Task::Kind::kWork,
                                     .rank = static_cast<uint32_t>(graph.ranks.size() - 1),
                                     .start_ns = relative(event.start_ns),
                                     .end_ns = relative(event.end_ns),
                                     .work = static_cast<uint32_t>(graph.work.size())});
    graph.work.push_back({one.kind, 0, task, 0});
  }
  const std::vector<replay::Series> series = ListCollectives(graph);
  AlignClocks(walk_.index(), std::vector<int64_t>(graph.ranks.size()), series, graph);
  size_t world_size = 0;
  for (const IndexedStream& stream : walk_.index().streams)
    world_size = std::max(
        {world_size, walk_.process_count(), static_cast<size_t>(stream.process.world_size())});
  for (const replay::Series& one : series) {
    if (one.group_size > 0 ? one.by_rank.size() >= one.group_size
                           : graph.ranks.size() >= world_size)
      continue;
    for (const auto& [rank, tasks] : one.by_rank) {
      for (const uint32_t task : tasks)
        tracks_.event(all_[graph.tasks[task].work].event).marks |= Tracks::kLacksRanks;
    }
  }
  MatchCollectives(series, graph);
  for (size_t i = 0; i < all_.size(); ++i) {
    const replay::GpuWork& work = graph.work[i];
    tracks_.event(all_[i].event).value =
        work.arrival == replay::kNone
            ? -1
            : graph.tasks[work.task].start_ns - graph.tasks[work.arrival].start_ns;
  }
}

}  // namespace brick::explorer
