#include "collector/analysis/summary/fact_finder.h"

#include <algorithm>

namespace brick {
namespace {

// Under dependent launch, the next kernel may start and even end before the one it follows.
constexpr int kOverrunKernels = 2;
// Neither that nor a GPU's clock that is off explains an overrun of this length.
constexpr int64_t kHugeOverrunNs = 1'000'000'000;
constexpr size_t kMostLongWork = 64;

}  // namespace

bool FactFinder::IsSteady(size_t process, int64_t launch_ns) const {
  const Selection::Window& steady = scan_.bounds[process].steady;
  return steady.start_ns <= launch_ns && launch_ns < steady.end_ns;
}

void FactFinder::NoteDevice(const WorkSite& site) {
  Process& process = processes_[site.process];
  if (site.shape->is_lost || process.device == site.shape->shape.device()) return;
  process.has_one_device = !process.device;
  process.device = site.shape->shape.device();
}

void FactFinder::AddInOrder(const WorkTotals& totals) {
  const WorkSite& site = totals.site();
  ProcessFacts& facts = totals.place.own->facts;
  facts.work += totals.all.count;
  if (site.has_launch() && IsSteady(site.process, totals.first->launch_start_ns))
    facts.steady_work += totals.all.count;
  if (!site.is_timed) {
    facts.untimed += totals.all.count;
    return;
  }
  facts.kinds[site.shape->kind] += totals.all;
  if (!site.shape->is_lost) AddTime(totals);
}

void FactFinder::AddTime(const WorkTotals& totals) {
  const WorkRow& work = *totals.first;
  const WorkSite& site = *work.site;
  const v1::Shape& shape = site.shape->shape;
  const StepBounds& bounds = scan_.bounds[site.process];
  Process& process = processes_[site.process];
  ProcessFacts& facts = totals.place.own->facts;
  if (site.has_launch())
    process.first_correlation = std::min(process.first_correlation, work.correlation);
  const bool is_backlog = !site.has_launch() && bounds.judged.start_ns != INT64_MIN &&
                          work.correlation != 0 && work.correlation < process.first_correlation;
  const bool is_before =
      work.launch_start_ns < bounds.first_step_ns && site.shape->kernel && site.has_launch();
  if (is_before || work.start_ns >= bounds.judged.end_ns)
    return Merge(facts.beside_steps_ns, totals.all.gpu_ns);
  if (is_backlog || work.start_ns < bounds.judged.start_ns) return;
  Merge(facts.judged_ns, totals.all.gpu_ns);
  if (!site.has_launch() && shape.migration() == v1::Shape::MIGRATION_NONE)
    Merge(facts.unplaced_ns, totals.all.gpu_ns);
}

// Work cannot go on after the host has waited for all of it.
[[gnu::noinline]] void FactFinder::AddSync(const HostRow& call) {
  Process& process = processes_[call.process()];
  if (!process.has_one_device || call.has_failed ||
      !WaitsForAllStreams(scan_.walk.call_name(call.name)))
    return;
  process.last_sync = {call.start_ns, call.end_ns};
  long_works_ -= std::erase_if(process.running, [&](const LongWork& running) {
    const int64_t excess_ns = WrappingSub(running.time.end_ns, call.end_ns);
    if (excess_ns >= kHugeOverrunNs) AddOverrun(call.process(), running, excess_ns);
    return excess_ns >= kHugeOverrunNs;
  });
}

void FactFinder::AddPlaced(const WorkTotals& totals) {
  const WorkSite& site = totals.site();
  const int64_t count = totals.all.count;
  ProcessFacts& facts = totals.place.own->facts;
  if (site.has_launch()) {
    Process& own = processes_[site.process];
    own.answered_ns = std::max(own.answered_ns, totals.last_launch_ns);
    own.work_end_ns = std::max(own.work_end_ns, totals.last_end_ns);
    if (own.answered_ns > own.unanswered_span.start_ns) own.unanswered = {};
    if (site.is_graph_launch) facts.graph_work += count;
  }
  if (!site.is_timed) return;
  const v1::Shape& shape = site.shape->shape;
  if (site.has_launch()) facts.before_launch += totals.before_launch;
  if (!site.has_launch() && shape.migration() == v1::Shape::MIGRATION_NONE)
    facts.no_launch += count;
  if (shape.type() == v1::Shape::TYPE_GRAPH) facts.whole_graphs += count;
}

// A graph may be empty.
void FactFinder::AddUnanswered(size_t process, const Launch& launch) {
  ProcessFacts& facts = scan_.stretches.At(process, launch.start_ns).own->facts;
  ++(launch.is_graph ? facts.empty_graphs : facts.no_record);
  if (IsSteady(process, launch.start_ns))
    ++(launch.is_graph ? facts.steady_empty_graphs : facts.steady_no_record);
  Process& own = processes_[process];
  if (launch.start_ns <= own.answered_ns) return;
  if (launch.is_graph) ++own.unanswered.graphs;
  if (!launch.is_graph && launch.start_ns <= own.work_end_ns) ++own.unanswered.queued;
  Selection::Window& span = own.unanswered_span;
  if (own.unanswered.launches++ == 0) span = {launch.start_ns, launch.start_ns};
  span = {std::min(span.start_ns, launch.start_ns), std::max(span.end_ns, launch.start_ns)};
  own.unanswered.duration_ns = WrappingSub(span.end_ns, span.start_ns);
}

void FactFinder::Finish() {
  for (size_t i = 0; i < processes_.size(); ++i)
    scan_.stretches.Ending(i).own->facts.unanswered_end = processes_[i].unanswered;
}

// A stream runs its work in order, except for the branches of one graph. A migration is on no
// stream.
[[gnu::noinline]] void FactFinder::FindOverruns(const WorkRow& work) {
  const size_t process = work.site->process;
  if (work.ns < kLongWorkNs && processes_[process].running.empty()) return;
  const WorkShape& shape = *work.site->shape;
  if (shape.is_lost || shape.shape.migration() != v1::Shape::MIGRATION_NONE) return;
  const LongWork own{{work.start_ns, work.end_ns},
                     work.correlation,
                     {shape.shape.device(), shape.shape.context(), shape.shape.stream()},
                     shape.kernel};
  std::vector<LongWork>& running = processes_[process].running;
  for (LongWork& earlier : running) {
    const bool is_one_launch = work.correlation == earlier.correlation &&
                               (work.correlation != 0 || work.site->is_graph_node);
    if (!shape.kernel || earlier.stream != own.stream || work.end_ns >= earlier.time.end_ns ||
        is_one_launch)
      continue;
    const int64_t excess_ns = WrappingSub(earlier.time.end_ns, work.start_ns);
    earlier.overrun_kernels =
        excess_ns >= kHugeOverrunNs ? kOverrunKernels : earlier.overrun_kernels + 1;
    if (earlier.overrun_kernels == kOverrunKernels) AddOverrun(process, earlier, excess_ns);
  }
  long_works_ -= std::erase_if(running, [&](const LongWork& earlier) {
    return earlier.time.end_ns <= work.start_ns || earlier.overrun_kernels == kOverrunKernels;
  });
  if (work.ns > kLongestPossibleNs) {
    AddOverrun(process, own, work.ns);
  } else if (const Selection::Window& sync = processes_[process].last_sync;
             work.site->has_launch() && work.launch_end_ns <= sync.start_ns &&
             processes_[process].has_one_device &&
             std::min(work.ns, WrappingSub(work.end_ns, sync.end_ns)) >= kHugeOverrunNs) {
    AddOverrun(process, own, work.ns);
  } else if (work.ns >= kLongWorkNs && running.size() < kMostLongWork) {
    running.push_back(own);
    ++long_works_;
  }
}

void FactFinder::AddOverrun(size_t process, const LongWork& wrong, int64_t excess_ns) {
  scan_.stretches.Ending(process).own->facts.overruns.Count(
      DurationNs(wrong.time), excess_ns,
      wrong.kernel ? scan_.walk.kernels()[*wrong.kernel].plain_name : "a transfer");
}

}  // namespace brick
