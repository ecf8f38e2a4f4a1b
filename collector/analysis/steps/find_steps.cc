// The passes over a run that feed the detectors, and mark and measure the steps.
#include <absl/container/flat_hash_set.h>
#include <absl/strings/match.h>

#include <algorithm>
#include <map>
#include <memory>
#include <ranges>
#include <span>
#include <utility>

#include "collector/analysis/names/brick_rules.h"
#include "collector/analysis/names/framework_names.h"
#include "collector/analysis/steps/choice.h"
#include "collector/analysis/steps/graph_steps.h"
#include "collector/analysis/steps/kernel_steps.h"
#include "collector/analysis/steps/one_time_work.h"
#include "collector/analysis/steps/optimizer_steps.h"
#include "collector/analysis/steps/range_steps.h"
#include "collector/analysis/steps/steps.h"
#include "collector/analysis/steps/stored_steps.h"
#include "collector/analysis/steps/untraced_steps.h"

namespace brick {
namespace {

// Later steps get none of the time by which the GPU lags behind the host, so the first gets none
// either: it counts from the end of the work that was launched before it.
void Measure(Steps& steps, int64_t backlog_end_ns) {
  std::vector<Step>& list = steps.list;
  for (size_t i = 0; i < list.size(); ++i) {
    Step& step = list[i];
    const int64_t end_ns = std::max(step.end_ns, step.done_ns);
    int64_t start_ns = i > 0 ? std::max(list[i - 1].end_ns, list[i - 1].done_ns) : backlog_end_ns;
    const bool follows_unknown_work = i == 0 || list[i - 1].until_ns != INT64_MAX;
    if (follows_unknown_work && i + 1 < list.size() && list[i + 1].start_ns < step.done_ns)
      start_ns = std::max(start_ns, step.begun_ns);
    start_ns = std::max(start_ns, step.start_ns);
    step.length_ns = start_ns < end_ns ? WrappingSub(end_ns, start_ns) : DurationNs(step);
    if (i == 0) step.length_ns = std::max(step.length_ns, DurationNs(step));
  }
  if (steps.has_open_end && list.size() > 2)
    list.back().is_cut_short = list.back().length_ns < list[list.size() - 2].length_ns;
}

// Ranges that fit the name less well were needed only to measure the steps next to them.
void KeepBestFits(Steps& steps) {
  if (steps.list.empty() || steps.source != StepSource::kRanges) return;
  const Step::Fit best =
      std::max(Step::Fit::kWithoutDetails, std::ranges::max(steps.list, {}, &Step::fit).fit);
  for (size_t i = 1; i < steps.list.size(); ++i) {
    if (steps.list[i].fit != best)
      steps.list[i - 1].until_ns = std::min(steps.list[i - 1].until_ns, steps.list[i].start_ns);
  }
  for (std::vector<Step>* list : {&steps.list, &steps.untraced})
    std::erase_if(*list, [&](const Step& step) { return step.fit != best; });
}

// CUPTI delivers work in buffers, so the steps of a process that has not exited may be ahead of its
// records. An epoch's ranges may be ahead of its work too, but its inferred steps come from that
// work.
bool MayLackWork(const RunIndex& index, size_t process, const Steps& steps) {
  return index.is_epoch ? steps.source == StepSource::kRanges
                        : index.streams[process].progress.state() != v1::Progress::STATE_EXITED;
}

// A step whose work is not on record would pass for idle, and have only the host's length.
void MarkLackingWork(int64_t answered_ns, Steps& steps) {
  for (Step& step : steps.list | std::views::reverse) {
    if (step.end_ns <= answered_ns) break;
    step.lacks_work = true;
  }
}

// An epoch's first step is open because the step before it may not have finished, and so is a step
// that lacks work. The other edges give what open steps need: the finish of the step before each,
// and that of any earlier epoch's step with work in this epoch.
std::map<int64_t, StepSeams::Edge> EdgesOf(const Steps& steps, int64_t first_work_ns) {
  std::map<int64_t, StepSeams::Edge> edges;
  if (steps.source != StepSource::kRanges) return edges;
  const std::vector<Step>& list = steps.list;
  const auto is_own = [](const Step& step) { return !step.is_context; };
  const auto first = std::ranges::find_if(list, is_own);
  for (auto step = list.begin(); step != list.end(); ++step) {
    const auto next = std::next(step);
    const bool is_open =
        is_own(*step) && !step->is_cut_short && (step == first || step->lacks_work);
    const bool is_needed =
        step < first ? next == first || step->done_ns > first_work_ns
                     : is_own(*step) && (next == list.end() || !is_own(*next) || next->lacks_work);
    if (is_open || is_needed) {
      edges[step->start_ns] = {
          {step->counted_from_ns()}, {step->finish_ns()}, {step->end_ns}, is_open};
    }
  }
  return edges;
}

// A flight recorder's steps go on from its latest mark that lies among them, or else before them.
size_t FirstNumber(const Steps& steps, const std::vector<v1::StoredHistory::StepMark>& marks) {
  for (auto mark = marks.rbegin(); mark != marks.rend() && !steps.list.empty(); ++mark) {
    if (mark->name() != steps.name || mark->start_ns() > steps.list.back().finish_ns()) continue;
    const auto next = std::ranges::upper_bound(steps.list, mark->start_ns(), {}, &Step::start_ns);
    const auto position = static_cast<size_t>(next - steps.list.begin());
    return mark->number() + 1 - std::min<size_t>(position, mark->number() + 1);
  }
  return 0;
}

// Shows each process's events to its detectors, and notes what measuring its steps needs.
class Survey final : public ColumnReader {
 public:
  struct Process {
    Process(WorkOrigins& origins, const std::string& name, size_t searched)
        : ranges(origins, name), kernels(origins.roles(), searched) {}

    template <typename Tell>
    void ForEachDetector(Tell tell) {
      tell(ranges);
      if (ranges.is_decisive()) return;
      tell(graphs);
      tell(optimizer);
      tell(kernels);
    }

    Proposal Choose() {
      // A range is recorded at its end, so an epoch may lie inside a step that it cannot see. Any
      // loop in that epoch, such as one over microbatches, is then only a part of the step.
      return ranges.is_decisive() || (has_work_in_a_step && !ranges.has_seen_steps())
                 ? ranges.Propose()
                 : ChooseProposal({ranges, graphs, optimizer, kernels});
    }

    RangeSteps ranges;
    GraphSteps graphs;
    OptimizerSteps optimizer;
    KernelSteps kernels;
    OneTimeWork one_time;
    std::optional<UntracedSteps> untraced;  // With a duty cycle.
    bool has_work_in_a_step = false;        // A kernel was launched in a range named as a step.
    int64_t work_count = 0;
    int64_t first_correlation = INT64_MAX;  // Of the launches on record.
    int64_t backlog_end_ns = 0;             // Of the work launched before those.
    int64_t launched_ns = INT64_MIN;        // The latest launch of a kernel or a graph,
    int64_t answered_ns = INT64_MIN;        // and the latest launch whose work is on record.
    int64_t first_work_ns = INT64_MAX;      // The start of the first work that is not context.
  };

  Survey(Walk& walk, const std::string& name) : walk_(walk), origins_(walk) {
    // A live view searches again in every epoch, which in a flood would cost more than all the
    // rest.
    const size_t searched = walk.index().is_epoch ? Sequences::kMostKept / 8 : Sequences::kMostKept;
    for (size_t i = 0; i < walk.process_count(); ++i) {
      processes.push_back(std::make_unique<Process>(origins_, name, searched));
      if (walk.stream(i).process.duty_period_ns() > 0) processes.back()->untraced.emplace();
    }
  }

  [[gnu::flatten]] void Read(const Columns& columns) override {
    columns_ = &columns;
    columns.ShowTo(*this);
  }

  void On(const HostRow& row) {
    if (row.kind == CallKind::kQueueFull) return;
    Process& process = *processes[row.process()];
    if ((row.kind == CallKind::kKernelLaunch || row.kind == CallKind::kGraphLaunch) &&
        !row.has_failed && !row.is_nested)
      process.launched_ns = row.start_ns;
    if (row.kind != CallKind::kKernelLaunch) return OnOtherRow(row, process);
    process.ForEachDetector([&](auto& detector) { detector.OnCall(row); });
  }

  void On(const MarkRow& mark) {
    Process& process = *processes[mark.process];
    if (process.untraced) process.untraced->OnMark(mark);
    process.ForEachDetector([&](auto& detector) { detector.OnMark(mark); });
  }

  void On(const WorkRow& work) {
    const WorkSite& site = *work.site;
    Process* const own = sites_.Get(site, [this, &work] { return Introduce(work); });
    if (own == nullptr) [[unlikely]]
      return;
    Process& process = *own;
    process.one_time.AddWork(work);
    if (!site.has_launch()) [[unlikely]] {
      if (work.correlation < process.first_correlation)
        process.backlog_end_ns = std::max(process.backlog_end_ns, work.end_ns);
      return;
    }
    ++process.work_count;
    process.answered_ns = std::max(process.answered_ns, work.launch_start_ns);
    if (work.correlation < process.first_correlation) [[unlikely]]
      process.first_correlation = work.correlation;
    process.ForEachDetector([&](auto& detector) { detector.OnWork(work); });
  }

  std::vector<std::unique_ptr<Process>> processes;

 private:
  struct Meaning {
    bool is_optimizer = false;
    bool is_layer = false;
    bool is_input = false;
    bool compiles = false;
  };

  // For a site's first row. Null if steps do not depend on its rows.
  Process* Introduce(const WorkRow& work) {
    if (!work.site->is_in_order || !work.site->is_timed) return nullptr;
    Process* process = processes[work.site->process].get();
    if (!work.site->is_context)
      process->first_work_ns = std::min(process->first_work_ns, work.start_ns);
    if (walk_.index().is_epoch && !process->has_work_in_a_step && !work.site->is_context &&
        work.site->shape->kernel)
      process->has_work_in_a_step = work.site->has_launch() && IsInAStep(work.site->launch_brick);
    process->one_time.AddSite(work);
    return process;
  }

  bool IsInAStep(uint32_t brick) {
    const BrickTree& bricks = walk_.bricks();
    for (; brick != BrickTree::kRoot && checked_bricks_.insert(brick).second;
         brick = bricks.parent(brick)) {
      if (NamesAStep(bricks.name(brick))) {
        // The bricks just inserted are in a step after all.
        checked_bricks_.clear();
        return true;
      }
    }
    return false;
  }

  [[gnu::noinline, gnu::flatten]] void OnOtherRow(const HostRow& row, Process& process) {
    if (row.is_range) return OnRange(row, process);
    if (row.kind == CallKind::kLoad || row.kind == CallKind::kAllocation ||
        row.kind == CallKind::kRelease || row.kind == CallKind::kGraphSetup)
      process.one_time.AddOnHost(row.start_ns, row.end_ns);
    if (process.untraced) process.untraced->OnCall(row);
    process.ForEachDetector([&](auto& detector) { detector.OnCall(row); });
  }

  [[gnu::noinline]] void OnRange(const HostRow& range, Process& process) {
    if (range.brick == HostRow::kNoBrick || !IsTimed(range)) return;
    const std::string& name = walk_.bricks().name(range.brick);
    if (range.brick >= meanings_.size()) meanings_.resize(range.brick + 1);
    std::optional<Meaning>& meaning = meanings_[range.brick];
    if (!meaning) {
      meaning = {absl::StartsWith(name, kOptimizerStepPrefix), NamesALayer(name),
                 NamesTheInput(name), NamesCompilation(name)};
    }
    const auto [is_optimizer, is_layer, is_input, compiles] = *meaning;
    if (compiles) process.one_time.AddOnHost(range.start_ns, range.end_ns);
    const NamedRange named{range,        name,     columns_->RecordedName(range),
                           is_optimizer, is_layer, is_input};
    process.ForEachDetector([&](auto& detector) { detector.OnRange(named); });
  }

  Walk& walk_;
  const Columns* columns_ = nullptr;  // Those at hand.
  WorkOrigins origins_;
  SiteCache<Process*> sites_;
  std::vector<std::optional<Meaning>> meanings_;  // By brick.
  absl::flat_hash_set<uint32_t> checked_bricks_;  // Those that are in no step.
};

// Gives work to the steps that no range marks, and for a loop marks those steps first.
class Marker {
 public:
  explicit Marker(std::vector<Proposal>& proposals) {
    for (Proposal& proposal : proposals) {
      Process& own = processes_.emplace_back();
      if (proposal.steps.source != StepSource::kRanges) own.steps = &proposal.steps;
      if (const std::optional<Loop>& loop = proposal.loop) own.loop.emplace(loop->marks);
    }
  }

  bool has_steps_to_mark() const { return std::ranges::any_of(processes_, &Process::steps); }

  void Add(const WorkTimes& work, const WorkOrigin& origin) {
    auto& [steps, loop] = processes_[origin.process];
    if (steps == nullptr) return;
    if (loop) loop->Mark(work, origin, *steps);
    Step* step = steps->AddWork(work, origin.clue);
    if (step != nullptr && step->work_count == 1) [[unlikely]]
      step->is_context = origin.is_context;
  }

  // See LoopMarker::AddToOpenStep.
  size_t AddToOpenStep(std::span<const WorkRow> rows, WorkOrigins& origins, size_t process) {
    const auto& [steps, loop] = processes_[process];
    return steps != nullptr && loop ? loop->AddToOpenStep(rows, origins, process, *steps) : 0;
  }

 private:
  struct Process {
    Steps* steps = nullptr;  // Null if ranges mark them.
    std::optional<LoopMarker> loop;
  };

  std::vector<Process> processes_;
};

// Hands work to a marker. It keeps that of a short run, so that another can have it without a pass.
class WorkFeed final : public ColumnReader {
 public:
  WorkFeed(Walk& walk, Marker& marker, bool keeps)
      : origins_(walk),
        marker_(marker),
        most_kept_(walk.index().is_epoch ? 2 * kMostKept : kMostKept),
        keeps_(keeps) {}

  [[gnu::flatten]] void Read(const Columns& columns) override {
    if (keeps_ || marker_.has_steps_to_mark()) columns.ShowTo(*this);
  }

  void OnEach(std::span<const WorkRow> rows) {
    while (!rows.empty()) {
      const WorkRow& work = rows.front();
      rows = rows.subspan(1);
      const WorkOrigin* origin = origins_.Of(*work.site);
      if (origin == nullptr) continue;
      marker_.Add(WorkTimes::Of(work), *origin);
      if (keeps_) {
        Keep(work, *origin);
      } else {
        rows = rows.subspan(marker_.AddToOpenStep(rows, origins_, origin->process));
      }
    }
  }
  bool NeedsHostRows() const override { return false; }

  // Returns false if it has not kept all.
  [[gnu::flatten]] bool Repeat(Marker& other) const {
    for (const Block& block : kept_) {
      for (const auto& [work, origin] : block) other.Add(work, origin);
    }
    return keeps_;
  }

 private:
  // A flood's epoch has more, and a live view cannot afford a second pass.
  static constexpr size_t kMostKept = 1 << 18;
  // In rows. A deque has blocks of only 512 bytes, and would allocate far more often.
  static constexpr size_t kBlockSize = 1024;
  using Block = std::vector<std::pair<WorkTimes, WorkOrigin>>;

  [[gnu::noinline, gnu::flatten]] void Keep(const WorkRow& work, const WorkOrigin& origin) {
    if (kept_.empty() || kept_.back().size() == kBlockSize) {
      keeps_ = kept_.size() * kBlockSize < most_kept_;
      if (!keeps_) return kept_.clear();
      kept_.emplace_back().reserve(kBlockSize);
    }
    kept_.back().emplace_back(WorkTimes::Of(work), origin);
  }

  WorkOrigins origins_;
  Marker& marker_;
  const size_t most_kept_;
  bool keeps_;
  std::vector<Block> kept_;
};

// The loops that the start of a long run is in. If they go on to its end, the survey's pass can
// mark their steps too, and there is no second.
std::vector<Proposal> GuessLoops(const RunReader& run) {
  constexpr size_t kStartBytes = 1 << 20;
  constexpr size_t kMostReserved = 1 << 23;
  std::vector<Proposal> guesses(run.index().streams.size());
  if (!run.index().IsLong()) return guesses;
  RunIndex start = run.index();
  size_t bytes = 0;
  std::erase_if(start.batches, [&](const IndexedBatch& batch) {
    return std::exchange(bytes, bytes + batch.bytes) >= kStartBytes;
  });
  const RunReader part = run.With(std::move(start));
  Walk walk(part);
  const std::string no_name;
  Survey survey(walk, no_name);
  walk.Read({&survey});
  for (size_t i = 0; i < guesses.size(); ++i) {
    Proposal guess = survey.processes[i]->Choose();
    if (!guess.loop) continue;
    guess.loop->marks.last_ns = Loop::kNoEndNs;
    // Growing the list would stop all threads while it is copied, so this makes room for twice the
    // steps that the run would have at the start's pace. A loop's count may be Loop::kUncounted.
    const size_t at_start = std::min(guess.loop->count, kMostReserved);
    guess.steps.list.reserve(std::min(kMostReserved, at_start * (2 * bytes / kStartBytes)));
    guesses[i] = std::move(guess);
  }
  return guesses;
}

}  // namespace

std::vector<Steps> FindSteps(const RunReader& run, const std::string& name) {
  if (std::optional<std::vector<Steps>> stored = name.empty() ? ReadStoredSteps(run) : std::nullopt)
    return *std::move(stored);
  Selection all;
  all.step_name = name;
  Walk walk(run, UserRules(), all);
  return FindSteps(walk, {});
}

std::vector<Steps> FindSteps(Walk& walk, std::vector<ColumnReader*> others) {
  const RunReader& run = walk.run();
  const std::string& name = walk.selection().step_name;
  const size_t count = run.index().streams.size();
  std::vector<Proposal> guesses = name.empty() ? GuessLoops(run) : std::vector<Proposal>(count);
  Survey survey(walk, name);
  Marker early_marker(guesses);
  WorkFeed feed(walk, early_marker, /*keeps=*/!run.index().IsLong());
  others.insert(others.end(), {&survey, &feed});
  walk.Read(others);

  std::vector<Proposal> chosen;
  bool is_marked = true;
  for (size_t i = 0; i < count; ++i) {
    const Proposal& own = chosen.emplace_back(survey.processes[i]->Choose());
    is_marked =
        is_marked && (own.steps.source == StepSource::kRanges ||
                      (own.loop && guesses[i].loop && own.loop->marks == guesses[i].loop->marks &&
                       own.steps.source == guesses[i].steps.source));
  }
  for (size_t i = 0; i < count && is_marked; ++i) {
    if (chosen[i].loop) chosen[i] = std::move(guesses[i]);
  }
  guesses.clear();
  if (Marker marker(chosen); !is_marked && !feed.Repeat(marker)) {
    Walk second(run);
    WorkFeed again(second, marker, /*keeps=*/false);
    second.Read({&again});
  }

  std::vector<Steps> found;
  for (size_t i = 0; i < count; ++i) {
    Survey::Process& process = *survey.processes[i];
    Steps& steps = found.emplace_back(std::move(chosen[i].steps));
    if (process.untraced) process.untraced->Separate(steps);
    Measure(steps, process.backlog_end_ns);
    steps.backlog_end_ns = process.backlog_end_ns;
    KeepBestFits(steps);
    if (process.answered_ns < process.launched_ns && MayLackWork(run.index(), i, steps))
      MarkLackingWork(process.answered_ns, steps);
    if (run.index().is_epoch) {
      steps.seams = {
          EdgesOf(steps, process.first_work_ns), {process.launched_ns}, {process.answered_ns}};
    }
    if (run.index().is_trimmed)
      steps.first_number = FirstNumber(steps, run.index().streams[i].step_marks);
    InferClasses(steps);
    process.one_time.MarkWarmUp(steps);
    int64_t inside = 0;
    steps.warm_up_within = 0;
    for (size_t index = 0; index < steps.list.size(); ++index) {
      inside += steps.list[index].work_count;
      if (steps.list[index].is_warm_up) steps.warm_up_within = index + 1;
    }
    steps.hold_most_work = 2 * inside >= process.work_count;
  }
  return found;
}

}  // namespace brick
