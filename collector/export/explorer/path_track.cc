#include "collector/export/explorer/path_track.h"

#include <memory>
#include <utility>
#include <vector>

#include "collector/analysis/replay/path_parts.h"

namespace brick::explorer {
namespace {

// Neighbours of one subject are joined.
std::vector<Tracks::Event> EventsOf(const RunIndex& index, const replay::Graph& graph,
                                    Catalog& catalog) {
  const replay::Simulation recorded = replay::Simulation::AsRecorded(graph);
  const int64_t origin_ns = index.OriginNs();
  std::vector<Tracks::Event> events;
  int64_t now_ns = recorded.StepStartNs();
  for (const replay::Segment& segment : recorded.CriticalPath()) {
    const replay::Task& task = graph.tasks[segment.task];
    const replay::Rank& rank = graph.ranks[task.rank];
    v1::Explorer::Subject subject;
    subject.set_type("path");
    subject.set_name(NameOfPart(graph, segment.kind, task));
    subject.set_cause(WordFor(segment.kind));
    subject.set_brick(task.brick);
    subject.set_process(static_cast<uint32_t>(rank.process));
    const int64_t start_ns = WrappingAdd(std::exchange(now_ns, now_ns + segment.ns),
                                         WrappingSub(rank.zero_ns, origin_ns));
    const Tracks::Event event{start_ns, WrappingAdd(start_ns, segment.ns),
                              catalog.Intern(std::move(subject))};
    if (!events.empty() && events.back().subject == event.subject &&
        events.back().end_ns == start_ns) {
      events.back().end_ns = event.end_ns;
    } else {
      events.push_back(event);
    }
  }
  return events;
}

}  // namespace

void AddCriticalPath(const Walk& walk, const replay::ChosenStep& step, const Windows& windows,
                     Catalog& catalog, Tracks& tracks, v1::Explorer& data) {
  const auto names = std::make_shared<replay::Catalog>(walk.names());
  auto excerpts = replay::ReadExcerpts(walk.run(), {step}, *names);
  if (!excerpts.ok()) return;
  const replay::Graph graph = BuildGraph(walk.index(), step, std::move(excerpts->front()), names);
  if (graph.ranks.empty()) return;
  SubjectTimes times;
  for (const Tracks::Event& event : EventsOf(walk.index(), graph, catalog)) {
    times.Add(event.subject, DurationNs(event));
    if (windows.Overlaps(event.start_ns, event.end_ns))
      tracks.Add({.area = Tracks::Area::kJob, .type = Tracks::Type::kPath}, event);
  }
  v1::Explorer::CriticalPath& path = *data.mutable_critical_path();
  if (step.index) path.set_step(*step.index);
  times.Write(*path.mutable_parts());
}

}  // namespace brick::explorer
