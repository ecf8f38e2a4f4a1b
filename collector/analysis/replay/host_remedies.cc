// The remedies for what the host does.
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include "collector/analysis/replay/draft.h"
#include "collector/analysis/replay/edit.h"

namespace brick::replay {
namespace {

// Host code and the calls that go with it. The rest have remedies of their own.
bool IsPlainHostWork(const Edit& edit, const Task& task) {
  return !task.blocks && !edit.graph.catalog->IsInput(task.brick) &&
         (task.call == CallKind::kOther || task.call == CallKind::kLoad ||
          task.call == CallKind::kGraphSetup);
}

}  // namespace

void ScaleHost(Edit& edit) {
  const NameTables& names = edit.graph.catalog->names();
  const std::vector<bool> bricks = BricksWith(names.bricks, edit.change.text);
  std::vector<bool> calls;
  for (uint32_t name = 0; name < names.calls.size(); ++name) {
    calls.push_back(absl::StrContains(absl::AsciiStrToLower(names.calls[name]),
                                      absl::AsciiStrToLower(edit.change.text)));
  }
  edit.ForEachHostTask([&](uint32_t /*id*/, Task& task) {
    if (bricks[task.brick] || (task.kind == Task::Kind::kCall && calls[task.name]))
      edit.Scale(task, edit.change.factor);
  });
  // What holds a stream for a host function has no name.
  for (Dependency& dependency : edit.graph.dependencies) {
    if (dependency.kind == Dependency::Kind::kHostFunction && edit.change.text.empty() &&
        edit.Has(edit.graph.tasks[dependency.from].rank))
      dependency.lag_ns = Times(dependency.lag_ns, edit.change.factor);
  }
}

// The first launch of each row stays, as that of the graph.
void CaptureGraphs(Edit& edit) {
  Graph& graph = edit.graph;
  // What a node adds to its graph's launch, and the gap between two nodes on the GPU. Traced GPUs
  // show 0.1 to 2 us for either.
  const auto node_ns = static_cast<int64_t>(edit.Pick(2000, 200, 0));
  const auto gap_ns = static_cast<int64_t>(edit.Pick(3000, 1000, 100));
  std::vector<bool> is_captured(graph.work.size());
  edit.ForEachHostTask([&](uint32_t id, Task& task) {
    if (task.gap != Task::Gap::kBetweenLaunches) return;
    if (IsPlainHostWork(edit, task)) edit.Scale(task, 0);
    if (!StartsWork(task.call) || task.work == kNone || graph.work[task.work].is_replayed) return;
    task.ns = id == graph.work[task.work].launch ? std::min(task.ns, node_ns) : 0;
    graph.Unlink(id, Dependency::Kind::kQueue);
    is_captured[task.work] = true;
    edit.NoteChange();
  });
  edit.ForEachWork([&](const GpuWork& work) {
    if (!is_captured[edit.TaskOf(work).work]) return;
    const Rank& rank = graph.ranks[edit.TaskOf(work).rank];
    graph.FilterDependencies(
        work.arrival != kNone ? work.arrival : work.task, [&](Dependency& one) {
          if (one.kind != Dependency::Kind::kHostFunction)
            one.lag_ns = std::min(one.lag_ns,
                                  one.kind == Dependency::Kind::kLaunch ? rank.latency_ns : gap_ns);
          return true;
        });
  });
}

void PrepareAhead(Edit& edit) {
  CaptureGraphs(edit);
  edit.ForEachHostTask([&](uint32_t /*id*/, Task& task) {
    if (task.gap == Task::Gap::kAtAnEdge && IsPlainHostWork(edit, task))
      edit.Scale(task, edit.Pick(0.5, 0, 0));
  });
}

void RemoveStalls(Edit& edit) {
  edit.ForEachHostTask([&](uint32_t /*id*/, Task& task) {
    const bool is_slow_launch = task.call == CallKind::kKernelLaunch && task.ns >= kStallNs;
    if (is_slow_launch || (task.gap >= Task::Gap::kStall && IsPlainHostWork(edit, task)))
      edit.Scale(task, edit.Pick(0.5, 0, 0));
  });
}

void RemoveStartUp(Edit& edit) {
  edit.ForEachHostTask([&](uint32_t /*id*/, Task& task) {
    const bool loads = task.call != CallKind::kOther && task.call != CallKind::kTransfer &&
                       task.call != CallKind::kSynchronize && task.ns >= kFirstUseNs;
    if ((loads || task.gap == Task::Gap::kBeforeFirstUse) &&
        !edit.graph.catalog->IsInput(task.brick))
      edit.Scale(task, 0);
  });
}

void PrefetchInput(Edit& edit) {
  edit.ForEachHostTask([&](uint32_t id, Task& task) {
    if (task.kind != Task::Kind::kHostCode || !edit.graph.catalog->IsInput(task.brick)) return;
    edit.Scale(task, edit.Pick(0.1, 0, 0));
    edit.graph.Unlink(id, Dependency::Kind::kHandoff);
  });
}

// The download of a single value goes with its sync. A larger copy has findings of its own.
void RemoveSyncs(Edit& edit) {
  std::vector<uint32_t> last = edit.LastSyncs();
  if (edit.estimate() == Estimate::kBest) std::ranges::fill(last, kNone);
  const auto is_a_value = [&](const GpuWork& work) {
    return work.kind->shape.direction() == v1::Shape::DIRECTION_DEVICE_TO_HOST &&
           work.bytes < kSmallestRoundTripBytes;
  };
  edit.ForEachWork([&](const GpuWork& work) {
    if (!edit.Blocks(work) || work.returns == last[edit.TaskOf(work).rank] ||
        work.bytes >= kSmallestRoundTripBytes)
      return;
    edit.Unblock(work);
    if (is_a_value(work)) edit.Remove(work);
  });
  edit.ForEachHostTask([&](uint32_t id, Task& task) {
    if (!task.blocks || id == last[task.rank] || StartsWork(task.call) ||
        task.call == CallKind::kRelease)
      return;
    edit.Scale(task, 0);
    task.blocks = false;
    edit.graph.Unlink(id, Dependency::Kind::kResult);
  });
}

void RemoveAllocations(Edit& edit) {
  edit.ForEachHostTask([&](uint32_t id, Task& task) {
    if (task.call != CallKind::kAllocation && task.call != CallKind::kRelease) return;
    edit.Scale(task, 0);
    edit.graph.Unlink(id, Dependency::Kind::kResult);
  });
}

}  // namespace brick::replay
