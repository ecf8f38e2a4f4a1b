#include "collector/analysis/report/long_run.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <utility>

#include "collector/analysis/report/margins.h"
#include "collector/analysis/summary/summariser.h"

namespace brick {
namespace {

using Window = Selection::Window;
using Stretch = Stretches::Stretch;

template <typename Table, typename Figure>
bool Agree(const Table& a, const Table& b, Figure figure) {
  return a.size() == b.size() && std::ranges::all_of(a, [&](const auto& row) {
           const auto* other = b.Find(row.first);
           return other != nullptr && figure(*other) == figure(row.second);
         });
}

// Whether two readings of one stretch have joined its events and explained its gaps alike.
bool Agree(const Summary& first, const Summary& again) {
  const Summary::Process none;
  return std::ranges::all_of(first.processes, [&](const auto& entry) {
    const Summary::Process& a = entry.second;
    const Summary::Process* found = again.processes.Find(entry.first);
    const Summary::Process& b = found != nullptr ? *found : none;
    const auto counts = [](const ProcessFacts& facts) {
      return std::tuple(facts.work, facts.no_launch, facts.no_record, facts.empty_graphs);
    };
    return counts(a.facts) == counts(b.facts) &&
           Agree(a.work, b.work,
                 [](const auto& work) {
                   return std::tuple(work.all.count, work.overlapped_ns, work.by_ptx.count);
                 }) &&
           Agree(a.devices, b.devices,
                 [](const auto& time) {
                   return std::tuple(time.idle_ns, time.busy_ns, time.kernels_ns, time.compute_ns);
                 }) &&
           Agree(a.idle, b.idle, [](const auto& idle) { return idle.ns; }) &&
           Agree(a.suspects, b.suspects, [](const Tally& tally) { return tally.count; });
  });
}

class LongRun {
 public:
  LongRun(const RunReader& run, const ReportRequest& request) : run_(run), request_(request) {
    all_.selection.step_name = request.step_name;
  }

  RunSummary Summarise(const LongRunOptions& options) && {
    RunSummary summary;
    summary.devices = ReadAll(options.stretch_events, options.readers);
    if (options.on_steps) options.on_steps(all_.steps);
    const RunIndex& index = run_.index();
    SideBySide(
        [&] {
          summary.whole.steps = MeasureSteps(StepMeasurer::kLayersAndIncidents,
                                             std::make_shared<NameTables>(request_.rules));
        },
        [&] {
          FindEdges();
          summary.whole.summary = Merged([&](Edge& edge) { return ReadAgain(edge); });
          summary.whole.summary.Merge(ending_);
          ApplySteps(index, all_.steps, summary.whole.summary);
        });
    summary.whole.replayed = replay::ChosenSteps::OfSpan(index, summary.whole.summary);
    const std::optional<size_t> first =
        request_.judges_steps ? FirstSteadyStep(index, all_.steps, summary) : std::nullopt;
    if (!first) return summary;

    const auto all_have = [&](size_t count) {
      return std::ranges::all_of(all_.steps, [&](const Steps& steps) {
        return steps.list.empty() || steps.list.size() == count;
      });
    };
    const Steps& most = *std::ranges::max_element(
        all_.steps, {}, [](const Steps& steps) { return steps.list.size(); });
    if (const size_t count = most.list.size(); options.on_steps && *first + 1 < count &&
                                               all_have(count) &&
                                               std::ranges::any_of(all_.steps, &Steps::IsCutShort))
      summary.whole_steps = OfSteps(summary.whole.summary, all_, {*first, count - 2});
    summary.steady = OfSteps(summary.whole.summary, std::move(all_), {.first = *first});
    return summary;
  }

  RunSummary SummarisePiece(ColumnReader& reader) && {
    RunSummary summary;
    summary.devices = ReadAll(SIZE_MAX, {&reader});
    for (Steps& own : all_.steps) own.EraseContext();
    summary.whole.steps = MeasureSteps(StepMeasurer::kLayers, names_);
    summary.whole.summary = std::move(stretches_.front().summary);
    summary.whole.summary.Merge(ending_);
    ApplySteps(run_.index(), all_.steps, summary.whole.summary);
    return summary;
  }

 private:
  // Stretches that follow each other, and must be read again.
  struct Edge {
    size_t first;
    size_t end;
    std::optional<RunReader> part = {};  // Enough of the run to read them right.
  };

  DeviceTable ReadAll(size_t stretch_events, std::vector<ColumnReader*> readers) {
    Walk walk(run_, names_, all_.selection);
    DeviceTable devices;
    Scan scan(walk, devices, std::vector<StepBounds>(walk.process_count()));
    Summariser summariser(scan, {.peaks = request_.peaks, .stretch_events = stretch_events});
    readers.push_back(&summariser);
    if (request_.rules.empty()) {
      all_.steps = FindSteps(walk, std::move(readers));
    } else {
      all_.steps = FindSteps(run_, request_.step_name);
      walk.Read(readers);
    }
    all_.first_indexes = FirstNumbers(all_.steps);
    std::ranges::move(scan.stretches.list, std::back_inserter(stretches_));
    ending_ = std::move(scan.stretches.ending);
    return devices;
  }

  int64_t EndOf(size_t stretch) const {
    return stretch + 1 < stretches_.size() ? stretches_[stretch + 1].from_ns : INT64_MAX;
  }

  // From a process's first event until it has settled into its steady steps, and from its last
  // steps on. The idle time of a device reaches back to the first of those steps, and on to the
  // last.
  std::vector<Window> EndsOf(size_t process, size_t first_steady) const {
    const std::vector<Step>& list = all_.steps[process].list;
    Window head{INT64_MAX,
                list[std::min(first_steady + kSettlingSteps, list.size() - 1)].finish_ns()};
    const size_t complete = all_.steps[process].CompleteCount();
    Window tail{list[complete - std::min(kSettlingSteps + 1, complete)].start_ns,
                list.back().finish_ns()};
    if (std::ranges::any_of(list, [](const Step& step) { return step.until_ns != INT64_MAX; }))
      head.end_ns = tail.end_ns;
    // The starts of each device's first stretch with work after the head, and its last before the
    // tail.
    std::map<uint32_t, Window> devices;
    for (size_t i = 0; i < stretches_.size(); ++i) {
      const int64_t from_ns = stretches_[i].from_ns;
      const Summary::Process* own =
          stretches_[i].summary.processes.Find(run_.index().streams[process].id);
      if (own == nullptr) continue;
      head.start_ns = std::min(head.start_ns, from_ns);
      tail.end_ns = std::max(tail.end_ns, from_ns);
      for (const auto& [number, time] : own->devices) {
        Window& used = devices.try_emplace(number, Window{INT64_MIN, INT64_MAX}).first->second;
        if (from_ns > head.end_ns && used.start_ns == INT64_MIN) used.start_ns = from_ns;
        if (EndOf(i) <= tail.start_ns) used.end_ns = from_ns;
      }
    }
    for (const auto& [number, used] : devices) {
      head.end_ns = std::max(head.end_ns, used.start_ns);
      tail.start_ns = std::min(tail.start_ns, used.end_ns);
    }
    std::vector<Window> ends = {head, tail};
    // What lies between inferred steps, such as an evaluation, shows only in their list.
    for (size_t i = 1; i < list.size() && all_.steps[process].source != StepSource::kRanges; ++i) {
      if (list[i - 1].end_ns < list[i].start_ns)
        ends.push_back({list[i - 1].end_ns, list[i].finish_ns()});
    }
    return ends;
  }

  void FindEdges() {
    size_t first_steady = 0;
    for (const Steps& steps : all_.steps)
      first_steady = std::max(first_steady, steps.FirstSteady());
    std::vector<Window> ends;
    for (size_t i = 0; i < all_.steps.size(); ++i) {
      if (!all_.steps[i].list.empty())
        std::ranges::copy(EndsOf(i, first_steady), std::back_inserter(ends));
    }
    for (size_t i = 0; i < stretches_.size(); ++i) {
      const auto overlaps = [&](const Window& end) {
        return stretches_[i].from_ns <= end.end_ns && end.start_ns < EndOf(i);
      };
      if (std::ranges::none_of(ends, overlaps)) continue;
      if (edges_.empty() || edges_.back().end != i) edges_.push_back({i, i});
      ++edges_.back().end;
    }
  }

  RunSummary::Part OfSteps(const Summary& whole, Chosen all, ReportRequest::StepRange range) {
    DeviceTable devices;
    const Chosen chosen = Narrow(run_, whole, std::move(all), range, devices);
    RunSummary::Part part;
    SideBySide(
        [&] {
          part.steps = FiguresOfChosen(run_.index(), chosen);
          part.replayed = replay::ChosenSteps::Among(chosen.steps, chosen.first_indexes);
        },
        [&] {
          part.summary = Merged([&](Edge& edge) { return Read(edge, chosen, devices); });
          ApplySteps(run_.index(), chosen.steps, part.summary);
        });
    // Findings about memory go by that of the whole run.
    part.summary.Merge(ending_);
    return part;
  }

  // In the order of time, so that sums of fractions round the same way each time.
  template <typename ReadEdge>
  Summary Merged(ReadEdge read) {
    Summary sum{names_};
    auto edge = edges_.begin();
    for (size_t i = 0; i < stretches_.size();) {
      if (edge == edges_.end() || i < edge->first) {
        sum.Merge(stretches_[i++].summary);
      } else {
        i = edge->end;
        sum.Merge(read(*edge++));
      }
    }
    return sum;
  }

  Summary Read(const Edge& edge, const Chosen& chosen, DeviceTable& devices) const {
    devices.ForgetStartsBefore(stretches_[edge.first].from_ns);
    Walk walk(edge.part ? *edge.part : run_, names_, chosen.selection);
    Scan scan(walk, devices, StepBounds::Of(chosen.steps),
              {stretches_[edge.first].from_ns, EndOf(edge.end - 1)});
    Summariser summariser(scan, {.peaks = request_.peaks});
    walk.Read({&summariser});
    return std::move(std::next(scan.stretches.list.begin())->summary);
  }

  // It reads more and more around the stretches, until it finds in them what the first pass did.
  Summary ReadAgain(Edge& edge) const {
    Summary first{names_};
    for (size_t i = edge.first; i < edge.end; ++i) first.Merge(stretches_[i].summary);
    const Window window =
        WithEarlierSteps({stretches_[edge.first].from_ns, EndOf(edge.end - 1)}, all_.steps);
    for (size_t margin = kFirstMargin * all_.steps.size();; margin *= kMarginGrowth) {
      const RunReader& part = edge.part.emplace(Around(run_, {window}, margin));
      DeviceTable devices;
      Summary again = Read(edge, all_, devices);
      if (part.index().batches.size() == run_.index().batches.size() || Agree(first, again))
        return again;
    }
  }

  // The figures hold no ids from NameTables, so any such tables will do.
  StepFigures MeasureSteps(StepMeasurer::Depth depth, std::shared_ptr<NameTables> names) const {
    StepMeasurer measurer(run_.index(), all_.steps, all_.first_indexes, depth);
    std::vector<Window> windows = measurer.Needs();
    if (windows.empty()) {
      int64_t timed = 0;
      for (const Stretch& stretch : stretches_) {
        if (const auto* own = stretch.summary.processes.Find(run_.index().streams[0].id))
          timed += own->facts.work - own->facts.untimed;
      }
      if (std::cmp_greater(timed, Sequences::kMostKept)) return measurer.Figures();
      windows.emplace_back();
    }
    const bool explains_gaps = depth == StepMeasurer::kLayersAndIncidents;
    const RunReader part =
        Around(run_, std::move(windows), explains_gaps ? kFirstMargin * all_.steps.size() : 0);
    Walk walk(part, std::move(names), all_.selection);
    DeviceTable devices;
    Scan scan(walk, devices, StepBounds::Of(all_.steps));
    IdleFinder idle(scan, measurer.Listener());
    explains_gaps ? walk.Read({&measurer, &idle}) : walk.Read({&measurer});
    return measurer.Figures();
  }

  const RunReader& run_;
  const ReportRequest& request_;
  const std::shared_ptr<NameTables> names_ = std::make_shared<NameTables>(request_.rules);
  Chosen all_;
  std::vector<Stretch> stretches_;
  Summary ending_;
  std::vector<Edge> edges_;
};

}  // namespace

bool IsOfAllEvents(const RunIndex& index, const ReportRequest& request) {
  return !request.ChoosesAPart() && !request.ChoosesDevices() && !request.subset.is_set() &&
         !index.HasAddresses();
}

RunSummary SummariseLongRun(const RunReader& run, const ReportRequest& request,
                            const LongRunOptions& options) {
  return LongRun(run, request).Summarise(options);
}

RunSummary SummarisePiece(const RunReader& run, ColumnReader& reader) {
  return LongRun(run, {}).SummarisePiece(reader);
}

}  // namespace brick
