// The remedies for copies and collectives.
#include <absl/container/flat_hash_map.h>

#include <map>
#include <numeric>

#include "collector/analysis/names/transfers.h"
#include "collector/analysis/replay/edit.h"
#include "collector/analysis/replay/simulation.h"

namespace brick::replay {
namespace {

// A shorter copy shows the link's latency, and not its bandwidth.
constexpr int64_t kLeastMeasuredBytes = 1 << 20;

bool IsUpload(const GpuWork& work) {
  return work.kind->shape.direction() == v1::Shape::DIRECTION_HOST_TO_DEVICE;
}

bool IsBulkCopy(const GpuWork& work) {
  return IsWithTheHost(work.kind->shape) && work.bytes >= kSmallestRoundTripBytes;
}

// What pinned copies reach over the PCIe generation of a GPU's time, in bytes per nanosecond.
double LinkRate(const v1::Device& device) {
  const uint32_t major = device.compute_major();
  return major >= 9 ? 50 : major == 8 || major == 0 ? 25 : 12;
}

// Moves a share of some work to a lane of its own, where nothing but the step's end waits for it.
// What stays keeps its stream in order.
class SideLanes {
 public:
  explicit SideLanes(Edit& edit) : edit_(edit), graph_(edit.graph) {}

  // It may start once `after` has ended.
  void Move(const GpuWork& work, int lane, uint32_t after, double share) {
    Task moved = edit_.TaskOf(work);
    moved.first_dependency = kNone;
    moved.ns = Times(moved.ns, share);
    edit_.Scale(edit_.TaskOf(work), 1 - share);
    const uint32_t id = graph_.Add(moved);
    graph_.Link(after, id);
    const auto [entry, added] = lanes_.try_emplace({moved.rank, lane});
    Lane& own = entry->second;
    if (added) own.earlier = own.last = graph_.AddEarlier(moved.rank, -kLatestNs);
    graph_.Link(std::exchange(own.last, id), id, Dependency::Kind::kStream);
  }

  void Close() {
    for (const auto& [key, lane] : lanes_) {
      graph_.tasks[lane.earlier].twin = lane.last;
      graph_.Link(lane.last, graph_.ranks[key.first].finish);
    }
  }

 private:
  struct Lane {
    uint32_t earlier;
    uint32_t last;
  };

  Edit& edit_;
  Graph& graph_;
  std::map<std::pair<uint32_t, int>, Lane> lanes_;  // By rank.
};

}  // namespace

// Pinned copies in the same step show the link's rate. Without any, they are taken to be 2.5 times
// as fast as pageable ones, up to what the link can do.
void PinCopies(Edit& edit) {
  double pinned_bytes = 0;
  double pinned_ns = 0;
  edit.ForEachWork([&](const GpuWork& work) {
    const v1::Shape& shape = work.kind->shape;
    if (!IsWithTheHost(shape) || work.bytes < kLeastMeasuredBytes ||
        (IsUpload(work) ? shape.source() : shape.destination()) != v1::Shape::MEMORY_PINNED)
      return;
    pinned_bytes += static_cast<double>(work.bytes);
    pinned_ns += static_cast<double>(edit.RecordedNs(work));
  });
  edit.ForEachWork([&](const GpuWork& work) {
    if (!IsWithTheHost(work.kind->shape) || !IsPageable(work.kind->shape)) return;
    const double rate = static_cast<double>(work.bytes) /
                        static_cast<double>(std::max<int64_t>(1, edit.RecordedNs(work)));
    if (IsBulkCopy(work)) {
      const double pinned_rate =
          pinned_ns > 0 ? pinned_bytes / pinned_ns
                        : std::min(LinkRate(work.kind->device), rate * edit.Pick(1.25, 2.5, 5));
      edit.Scale(work, std::min(1.0, rate / pinned_rate));
    }
    if (IsUpload(work)) edit.Unblock(work);
  });
}

// An upload is launched a step ahead, and a download's data is used a step later.
void OverlapCopies(Edit& edit) {
  SideLanes lanes(edit);
  edit.ForEachWork([&](const GpuWork& work) {
    if (!IsBulkCopy(work) || work.launch == kNone) return;
    edit.Unblock(work);
    lanes.Move(work, IsUpload(work) ? 0 : 1, IsUpload(work) ? work.launch : work.task,
               edit.Pick(0.5, 1, 1));
  });
  lanes.Close();
}

void HalveCopies(Edit& edit) {
  edit.ForEachWork([&](const GpuWork& work) {
    if (IsBulkCopy(work)) edit.Scale(work, 0.5);
  });
}

void KeepOnDevice(Edit& edit) {
  // The directions in which a rank copies each size.
  absl::flat_hash_map<std::pair<uint32_t, int64_t>, int> directions;
  edit.ForEachWork([&](const GpuWork& work) {
    if (IsBulkCopy(work))
      directions[{edit.TaskOf(work).rank, work.bytes}] |= IsUpload(work) ? 1 : 2;
  });
  const std::vector<uint32_t> last = edit.LastSyncs();
  edit.ForEachWork([&](const GpuWork& work) {
    const uint32_t rank = edit.TaskOf(work).rank;
    if (!IsBulkCopy(work) || directions[{rank, work.bytes}] != 3) return;
    edit.Remove(work, edit.Pick(0.5, 0, 0));
    if (work.returns != last[rank]) edit.Unblock(work);
  });
}

void RemoveDeviceCopies(Edit& edit) {
  edit.ForEachWork([&](const GpuWork& work) {
    if (work.kind->kind == Category::kTransfer && !IsWithTheHost(work.kind->shape))
      edit.Remove(work, edit.Pick(0.5, 0, 0));
  });
}

void PrefetchPages(Edit& edit) {
  for (Task& task : edit.graph.tasks) {
    if (!edit.Has(task.rank) ||
        (task.kind != Task::Kind::kWork && task.kind != Task::Kind::kHostCode))
      continue;
    const std::vector<Selection::Window>& faults = edit.graph.ranks[task.rank].page_faults;
    for (auto fault =
             std::ranges::upper_bound(faults, task.start_ns, {}, &Selection::Window::end_ns);
         fault != faults.end() && fault->start_ns < task.end_ns; ++fault) {
      const int64_t ns =
          std::min(task.end_ns, fault->end_ns) - std::max(task.start_ns, fault->start_ns);
      task.ns = std::max<int64_t>(0, task.ns - Times(ns, edit.Pick(0.5, 1, 1)));
      edit.NoteChange();
    }
  }
}

// Only the transfer is hidden. A rank still cannot run ahead of the others.
void OverlapCollectives(Edit& edit) {
  SideLanes lanes(edit);
  edit.ForEachWork([&](const GpuWork& work) {
    if (work.kind->kind == Category::kCommunication)
      lanes.Move(work, 0, work.task, edit.Pick(0.5, 1, 1));
  });
  lanes.Close();
}

// A late rank that does as its peers do no longer decides anything, so it is taken out of the job.
void ArriveOnTime(Edit& edit) {
  Graph& graph = edit.graph;
  const Culprits late =
      FindCulprits({edit.change.remedy}, graph, Simulation::AsRecorded(graph).StepNs());
  for (uint32_t rank = 0; rank < graph.ranks.size(); ++rank) {
    if (!edit.Has(rank) || std::ranges::count(late.processes, graph.ranks[rank].process) == 0)
      continue;
    graph.ranks[rank].is_measured = false;
    edit.NoteChange();
  }
  for (uint32_t id = 0; id < graph.tasks.size(); ++id) {
    if (graph.tasks[id].kind != Task::Kind::kMarker) continue;
    graph.FilterDependencies(id, [&](const Dependency& one) {
      return one.kind != Dependency::Kind::kArrival ||
             graph.ranks[graph.tasks[one.from].rank].is_measured;
    });
  }
}

void BalanceRanks(Edit& edit) {
  const auto computes = [](const GpuWork& work) {
    return work.kind->kind != Category::kCommunication && work.kind->kind != Category::kTransfer;
  };
  std::vector<double> sums_ns(edit.graph.ranks.size());
  for (const GpuWork& work : edit.graph.work) {
    if (computes(work))
      sums_ns[edit.TaskOf(work).rank] += static_cast<double>(edit.TaskOf(work).ns);
  }
  const double mean_ns =
      std::accumulate(sums_ns.begin(), sums_ns.end(), 0.0) / static_cast<double>(sums_ns.size());
  edit.ForEachWork([&](const GpuWork& work) {
    const double own_ns = sums_ns[edit.TaskOf(work).rank];
    if (computes(work) && own_ns > 0) edit.Scale(work, mean_ns / own_ns);
  });
}

}  // namespace brick::replay
