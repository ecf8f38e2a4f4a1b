#include "collector/analysis/tree/critical_path.h"

#include <memory>
#include <utility>

#include "collector/analysis/replay/simulation.h"

namespace brick {
namespace {

SegmentKind KindOf(const replay::Segment& segment, const replay::Task& task) {
  const bool is_work = task.kind == replay::Task::Kind::kWork;
  if (segment.kind == PathKind::kHost || task.is_on_host() ||
      task.kind == replay::Task::Kind::kHostCollective)
    return SegmentKind::kHost;
  return is_work && segment.kind < PathKind::kHost ? SegmentKind::kWork : SegmentKind::kQueued;
}

void AddSegment(const replay::Graph& graph, const replay::Segment& segment,
                const TreeObserver& seen, v1::Tree::CriticalPath& path) {
  const replay::Task& task = graph.tasks[segment.task];
  const SegmentKind kind = KindOf(segment, task);
  const bool goes_on = kind != SegmentKind::kWork && !path.segments().empty() &&
                       path.segments().rbegin()->kind() == kind;
  v1::Tree::Segment& out = goes_on ? *path.mutable_segments()->rbegin() : *path.add_segments();
  if (!goes_on) out.set_start_ns(path.length_ns());
  out.set_kind(WordFor(kind));
  out.set_ns(out.ns() + segment.ns);
  path.set_length_ns(path.length_ns() + segment.ns);
  if (kind == SegmentKind::kHost) return path.set_host_ns(path.host_ns() + segment.ns);
  if (kind == SegmentKind::kQueued) return path.set_queued_ns(path.queued_ns() + segment.ns);
  path.set_work_ns(path.work_ns() + segment.ns);
  const replay::WorkKind& work = *graph.work[task.work].kind;
  out.set_stream(work.shape.stream());
  out.set_inferred(segment.is_assumed);
  if (const std::optional<uint32_t> leaf = seen.FindLeaf(task.brick, work.kernel, work.shape))
    out.set_node(*leaf);
}

}  // namespace

absl::StatusOr<v1::Tree::CriticalPath> FindCriticalPath(
    const RunReader& run, const std::shared_ptr<NameTables>& names, const TreeObserver& seen,
    const std::optional<std::vector<Step>>& steps) {
  replay::ChosenStep step;
  if (steps) step.index = 0;
  for (size_t i = 0; i < run.index().streams.size(); ++i) {
    std::optional<replay::Window>& window = step.windows.emplace_back();
    if (!steps) window = replay::Window();
    if (steps && IsTimed((*steps)[i])) window = replay::Window::Of((*steps)[i]);
  }
  const auto catalog = std::make_shared<replay::Catalog>(names);
  auto excerpts = replay::ReadExcerpts(run, {step}, *catalog);
  if (!excerpts.ok()) return excerpts.status();
  const replay::Graph graph = BuildGraph(run.index(), step, std::move(excerpts->front()), catalog);
  v1::Tree::CriticalPath path;
  if (graph.ranks.empty()) return path;
  for (const replay::Segment& segment : replay::Simulation::AsRecorded(graph).CriticalPath()) {
    if (segment.kind != PathKind::kEarlier) AddSegment(graph, segment, seen, path);
  }
  return path;
}

}  // namespace brick
