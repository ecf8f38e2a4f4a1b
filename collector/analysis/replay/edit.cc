#include "collector/analysis/replay/edit.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include "collector/analysis/names/brick_rules.h"
#include "collector/analysis/replay/draft.h"

namespace brick::replay {

Edit::Edit(const Change& own_change, Estimate estimate, Graph& own_graph)
    : change(own_change), graph(own_graph), estimate_(estimate) {
  for (const Rank& rank : graph.ranks) {
    ranks_.push_back(change.processes.empty() ||
                     std::ranges::count(change.processes, rank.process) > 0);
  }
}

void Edit::Scale(const GpuWork& work, double factor) {
  Scale(TaskOf(work), factor);
  if (!Blocks(work)) return;
  const auto scale_staging = [&](int64_t& ns) {
    if (ns > kUsualCallNs) ns = kUsualCallNs + Times(ns - kUsualCallNs, factor);
    if (ns < 0) ns = Times(ns, factor);
  };
  for (const uint32_t task : {work.task, work.returns}) {
    graph.FilterDependencies(task, [&](Dependency& dependency) {
      scale_staging(dependency.lag_ns);
      return true;
    });
  }
  scale_staging(graph.tasks[work.launch].ns);
  scale_staging(graph.tasks[work.returns].ns);
}

void Edit::Unblock(const GpuWork& work) {
  if (!Blocks(work)) return;
  graph.Unlink(work.returns, Dependency::Kind::kResult);
  graph.tasks[work.returns].ns = 0;
  graph.tasks[work.returns].blocks = false;
  graph.tasks[work.launch].ns = std::min(graph.tasks[work.launch].ns, kUsualCallNs);
  graph.FilterDependencies(work.task, [&](Dependency& dependency) {
    dependency.lag_ns = std::min(dependency.lag_ns, graph.ranks[TaskOf(work).rank].latency_ns);
    return true;
  });
  NoteChange();
}

void Edit::Remove(const GpuWork& work, double kept) {
  Scale(work, kept);
  graph.FilterDependencies(work.task, [](Dependency& dependency) {
    if (dependency.kind != Dependency::Kind::kHostFunction)
      dependency.lag_ns = std::min<int64_t>(dependency.lag_ns, 0);
    return true;
  });
  is_removed_.resize(graph.work.size());
  is_removed_[TaskOf(work).work] = !work.is_replayed;
}

std::vector<uint32_t> Edit::LastSyncs() {
  std::vector<uint32_t> last(graph.ranks.size(), kNone);
  ForEachHostTask([&](uint32_t id, const Task& task) {
    uint32_t& known = last[task.rank];
    if (task.blocks && task.call != CallKind::kRelease &&
        (known == kNone || graph.tasks[known].end_ns <= task.end_ns))
      known = id;
  });
  return last;
}

void Edit::Finish() {
  if (is_removed_.empty()) return;
  ForEachHostTask([&](uint32_t /*id*/, Task& task) {
    if (task.work == kNone || !is_removed_[task.work]) return;
    if (StartsWork(task.call) ||
        (task.gap == Task::Gap::kBetweenLaunches && !graph.catalog->IsInput(task.brick)))
      task.ns = 0;
  });
}

// A name as the report folds it, such as `layers.*`, stands for all of its kind.
std::vector<bool> BricksWith(const BrickTree& bricks, const std::string& text) {
  const std::string part = absl::AsciiStrToLower(text);
  const bool is_folded = absl::StrContains(text, '*');
  std::vector<bool> has = {text.empty()};
  for (uint32_t brick = 1; brick < bricks.size(); ++brick) {
    const std::string& name = bricks.name(brick);
    has.push_back(
        has[bricks.parent(brick)] ||
        absl::StrContains(absl::AsciiStrToLower(is_folded ? WithoutIndexes(name) : name), part));
  }
  return has;
}

}  // namespace brick::replay
