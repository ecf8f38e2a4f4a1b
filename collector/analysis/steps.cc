#include "collector/analysis/steps.h"

#include <absl/container/flat_hash_map.h>
#include <absl/strings/match.h>
#include <absl/strings/strip.h>
#include <re2/re2.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "collector/analysis/brick_rules.h"
#include "collector/analysis/one_time_work.h"
#include "collector/analysis/optimizer_steps.h"
#include "collector/analysis/replays.h"
#include "collector/analysis/sequences.h"
#include "collector/analysis/step_classes.h"

namespace brick {
namespace {

constexpr size_t kMaxSeries = 16;
constexpr size_t kMaxClasses = 1024;
// Ranges with less of the work that is launched among them are a part of a step, as an optimizer's
// is.
constexpr double kWholeStepPercent = 80;
constexpr const char* kPyTorchsSteps = "ProfilerStep";
// The ranges of the Python module.
constexpr const char* kTrainingSteps = "training step";
constexpr const char* kRootModuleSteps = "step of ";
constexpr const char* kOptimizerSteps = "Optimizer.step#";

// A server puts the batch's size or phase in a step's name.
std::string SeriesOf(const std::string& brick_name) {
  static const auto& varying = *new RE2(R"((?s)[ _]*[\[(:].*\d.*|\[[A-Z_]+\]$|[ _]*\d+(/\d+)?)");
  std::string name = brick_name;
  RE2::GlobalReplace(&name, varying, "");
  return name.empty() ? brick_name : name;
}

// Returns its step, if it has one.
Step* NoteWork(Steps& steps, int64_t launch_ns, const Work& work) {
  const std::optional<size_t> index = steps.At(launch_ns);
  if (!index) return nullptr;
  Step& step = steps.list[*index];
  step.begun_ns = std::min(step.begun_ns, work.start_ns);
  step.done_ns = std::max(step.done_ns, work.end_ns);
  ++step.work_count;
  return &step;
}

// Later steps get none of the time by which the GPU lags behind the host, so the first gets none
// either: it counts from the end of the work that was launched before it.
void Measure(Steps& steps, int64_t backlog_end_ns) {
  std::vector<Step>& list = steps.list;
  for (size_t i = 0; i < list.size(); ++i) {
    Step& step = list[i];
    const int64_t end_ns = std::max(step.end_ns, step.done_ns);
    int64_t start_ns = i > 0 ? std::max(list[i - 1].end_ns, list[i - 1].done_ns) : backlog_end_ns;
    if (i == 0 && list.size() > 1 && list[1].start_ns < step.done_ns)
      start_ns = std::max(start_ns, step.begun_ns);
    start_ns = std::max(start_ns, step.start_ns);
    step.length_ns = start_ns < end_ns ? WrappingSub(end_ns, start_ns) : DurationNs(step);
    if (i == 0) step.length_ns = std::max(step.length_ns, DurationNs(step));
  }
  if (steps.source != Steps::Source::kRanges && steps.source != Steps::Source::kOptimizer &&
      list.size() > 2)
    list.back().is_cut_short = list.back().length_ns < list[list.size() - 2].length_ns;
}

// The others were needed only to measure these.
void KeepBestFits(Steps& steps) {
  if (steps.list.empty()) return;
  const Step::Fit best =
      std::max(Step::Fit::kWithoutDetails, std::ranges::max(steps.list, {}, &Step::fit).fit);
  for (size_t i = 1; i < steps.list.size(); ++i) {
    if (steps.list[i].fit != best) steps.list[i - 1].until_ns = steps.list[i].start_ns;
  }
  std::erase_if(steps.list, [&](const Step& step) { return step.fit != best; });
}

// Each step lasts until the next one's launch.
void AddLaunchedStep(Steps& steps, const Step& launch) {
  if (!steps.list.empty() && launch.start_ns <= steps.list.back().start_ns) return;
  if (!steps.list.empty()) steps.list.back().end_ns = launch.start_ns;
  steps.list.push_back(launch);
}

// The last has no next. It is taken to last as long as the one before, but no longer than the work.
void EndLastStep(Steps& steps, int64_t last_work_ns) {
  Step& last = steps.list.back();
  const int64_t usual_ns =
      steps.list.size() > 1 ? DurationNs(steps.list[steps.list.size() - 2]) : 0;
  last.end_ns = std::max(last.end_ns, std::min(WrappingAdd(last.start_ns, usual_ns), last_work_ns));
}

// A trace rounds a start and a duration apart, so steps that follow each other may overlap.
void EndBeforeNeighbour(Step& step, const Range& next) {
  constexpr int64_t kRoundingNs = 1000;
  if (step.start_ns < next.start_ns && next.start_ns < step.end_ns && step.end_ns < next.end_ns &&
      WrappingSub(step.end_ns, next.start_ns) <= kRoundingNs)
    step.end_ns = next.start_ns;
}

class Survey final : public Observer {
 public:
  struct Series {
    Steps steps;
    // The GPU time launched inside its ranges, between them, and since the last that had any.
    Tally inside;
    Tally between;
    Tally trailing;
    bool has_ranges = false;
    absl::flat_hash_map<std::string, uint16_t> classes = {{"", 0}};
  };
  struct Process {
    bool is_settled() const { return series.contains(kPyTorchsSteps); }

    std::map<std::string, Series> series;
    std::vector<int64_t> optimizer_starts_ns;
    // The steps whose last has only a marked start so far, and the end of its latest module.
    Steps* marked = nullptr;
    int64_t module_end_ns = 0;
    size_t layer_ranges = 0;
    size_t layer_bricks = 0;
    OneTimeWork one_time;
    OptimizerSteps updates;
    Replays replays;
    Sequences sequences;
    int64_t last_work_ns = 0;
    int64_t work_count = 0;
    int64_t first_correlation = INT64_MAX;  // Of the launches on record.
    int64_t backlog_end_ns = 0;             // Of the work launched before those.
  };

  Survey(Walk& walk, const std::string& name)
      : processes(walk.process_count()), walk_(walk), name_(name), named_brick_(BrickName(name)) {}

  bool wants_context() const override { return true; }

  void OnRange(size_t process, const Range& range, std::optional<uint32_t> brick) override {
    if (!brick || !IsTimed(range)) return;
    const auto [entry, added] = series_.try_emplace({process, *brick});
    if (added) {
      const std::string& name = walk_.bricks().name(*brick);
      entry->second = {SeriesFor(processes[process], name), name.starts_with(kOptimizerSteps),
                       NamesCompilation(name), NamesALayer(name), NamesTheInput(name)};
      if (entry->second.is_layer) ++processes[process].layer_bricks;
    }
    const auto [series, is_optimizer, compiles, is_layer, is_input] = entry->second;
    if (is_input) processes[process].updates.AddInput();
    if (is_layer) ++processes[process].layer_ranges;
    if (compiles) processes[process].one_time.AddOnHost(range.start_ns, range.end_ns);
    if (is_optimizer) {
      processes[process].optimizer_starts_ns.push_back(range.start_ns);
      processes[process].updates.AddOptimizer(range);
    }
    if (processes[process].marked != nullptr)
      FollowMarkedStep(processes[process], range, walk_.bricks().name(*brick));
    if (series == nullptr) return;
    std::vector<Step>& list = series->steps.list;
    if (!list.empty()) EndBeforeNeighbour(list.back(), range);
    const Step::Fit fit = FitOf(range, *brick);
    if (!list.empty() && range.start_ns < list.back().end_ns) {
      if (fit <= list.back().fit) return;
      list.pop_back();
    }
    series->has_ranges = true;
    list.push_back(
        {.start_ns = range.start_ns, .end_ns = range.end_ns, .thread = range.thread, .fit = fit});
    list.back().kind = KindOf(walk_.RecordedName(range), *series);
    list.back().is_context = walk_.in_context();
  }

  // The Python module marks only the start of a round of calls of a model's parts.
  void OnMark(size_t index, const Mark& mark, absl::string_view name) override {
    if (!absl::StartsWith(name, kRootModuleSteps)) return;
    Process& process = processes[index];
    Series* series = SeriesFor(process, BrickName(name));
    if (series == nullptr || (!name_.empty() && BrickName(name) != name_)) return;
    std::vector<Step>& list = series->steps.list;
    if (!list.empty() && mark.start_ns <= list.back().start_ns) return;
    if (process.marked == &series->steps) {
      list.back().end_ns = mark.start_ns;
    } else {
      EndMarkedStep(process);
      if (!list.empty() && mark.start_ns < list.back().end_ns) return;
    }
    process.marked = &series->steps;
    process.module_end_ns = WrappingAdd(mark.start_ns, 1);
    list.push_back({mark.start_ns, process.module_end_ns, mark.thread});
    list.back().is_context = walk_.in_context();
  }

  // With no mark after it, a step ends with its last module.
  static void EndMarkedStep(Process& process) {
    if (process.marked == nullptr) return;
    Step& last = std::exchange(process.marked, nullptr)->list.back();
    last.is_cut_short = last.end_ns > process.module_end_ns;
    last.end_ns = process.module_end_ns;
  }

  void OnCall(size_t process, const SeenCall& seen) override {
    if (seen.kind == CallKind::kKernelLaunch && seen.call.nested == 0)
      processes[process].updates.AddLaunch(seen.call.start_ns);
    if (seen.kind == CallKind::kLoad || seen.kind == CallKind::kAllocation ||
        seen.kind == CallKind::kRelease || seen.kind == CallKind::kGraphSetup)
      processes[process].one_time.AddOnHost(seen.call.start_ns, seen.call.end_ns);
    if (seen.kind == CallKind::kSynchronize && !processes[process].is_settled()) {
      processes[process].sequences.AddSync(seen.call.start_ns);
      processes[process].updates.AddSync(seen.call);
    }
  }

  void OnWork(size_t index, const Work& work, const WorkShape& shape,
              const Launch* launch) override {
    if (!IsTimed(work)) return;
    Process& process = processes[index];
    process.one_time.AddWork(work, shape.serial);
    process.last_work_ns = std::max(process.last_work_ns, work.end_ns);
    if (launch == nullptr && work.correlation < process.first_correlation)
      process.backlog_end_ns = std::max(process.backlog_end_ns, work.end_ns);
    if (launch == nullptr) return;
    ++process.work_count;
    process.first_correlation = std::min(process.first_correlation, work.correlation);
    if (process.marked != nullptr) {
      Step& open = process.marked->list.back();
      open.end_ns = std::max(open.end_ns, WrappingAdd(launch->start_ns, 1));
    }
    for (auto& [name, series] : process.series) {
      if (NoteWork(series.steps, launch->start_ns, work) != nullptr) {
        series.inside += {1, DurationNs(work)};
        series.between += std::exchange(series.trailing, {});
      } else if (series.inside.count > 0) {
        series.trailing += {1, DurationNs(work)};
      }
    }
    if (process.is_settled() || !name_.empty()) return;
    process.sequences.Add(work, shape, launch);
    if (launch->is_graph) process.replays.Add(work, shape, *launch);
  }

  std::vector<Process> processes;

 private:
  struct Meaning {
    Series* series = nullptr;
    bool is_optimizer = false;
    bool compiles = false;
    bool is_layer = false;
    bool is_input = false;
  };

  uint16_t KindOf(absl::string_view range_name, Series& series) {
    if (range_name != last_class_.first)
      last_class_ = {std::string(range_name), ClassOfStep(range_name)};
    const std::string& name = last_class_.second;
    if (series.classes.size() == kMaxClasses && !series.classes.contains(name)) return 0;
    const auto [entry, added] = series.classes.try_emplace(name, series.classes.size());
    if (added) series.steps.classes.push_back(name);
    return entry->second;
  }

  static void FollowMarkedStep(Process& process, const Range& range, const std::string& name) {
    Step& open = process.marked->list.back();
    if (range.start_ns < open.start_ns) return;
    if (name == kTrainingSteps || name.starts_with(kRootModuleSteps)) {
      EndMarkedStep(process);
    } else if (WithoutClass(name) != name) {
      process.module_end_ns = std::max(process.module_end_ns, range.end_ns);
      open.end_ns = std::max(open.end_ns, range.end_ns);
    }
  }

  Step::Fit FitOf(const Range& range, uint32_t brick) const {
    using enum Step::Fit;
    if (name_.empty()) return kExact;
    const std::string& brick_name = walk_.bricks().name(brick);
    if (brick_name == name_) return kExact;
    if (brick_name != named_brick_)
      return SeriesOf(brick_name) == name_ ? kWithoutDetails : kSibling;
    absl::string_view fields = walk_.RecordedName(range);
    return absl::ConsumePrefix(&fields, name_) && (fields.empty() || absl::StartsWith(fields, ", "))
               ? kExact
               : kSibling;
  }

  Series* SeriesFor(Process& process, const std::string& brick_name) const {
    const bool is_wanted =
        name_.empty() ? NamesAStep(brick_name) : SeriesOf(brick_name) == SeriesOf(named_brick_);
    const std::string key = name_.empty() ? SeriesOf(brick_name) : name_;
    if (!is_wanted || (process.series.size() == kMaxSeries && !process.series.contains(key)))
      return nullptr;
    Series& series = process.series[key];
    series.steps.name = key;
    return &series;
  }

  Walk& walk_;
  const std::string& name_;
  const std::string named_brick_;
  std::pair<std::string, std::string> last_class_;  // With the name that it is of.
  absl::flat_hash_map<std::pair<size_t, uint32_t>, Meaning> series_;  // By process and brick.
};

// PyTorch's own steps, else those that cover the most time. One range around a whole loop loses
// to the many inside it. Says whether they are whole steps.
std::pair<Steps, bool> ChooseRanges(std::map<std::string, Survey::Series>& series) {
  const auto is_whole = [](const auto& entry) {
    const Survey::Series& own = entry.second;
    return !own.steps.list.empty() &&
           (entry.first == kPyTorchsSteps || own.between.gpu_ns == 0 ||
            Percent(own.inside.gpu_ns, WrappingAdd(own.inside.gpu_ns, own.between.gpu_ns)) >=
                kWholeStepPercent);
  };
  const auto rank = [&](const auto& entry) {
    const std::vector<Step>& list = entry.second.steps.list;
    int64_t total_ns = 0;
    for (const Step& step : list) total_ns = WrappingAdd(total_ns, DurationNs(step));
    return std::tuple(is_whole(entry), entry.first == kPyTorchsSteps, entry.second.inside.count > 0,
                      list.size() > 1, entry.second.has_ranges, total_ns);
  };
  if (series.empty()) return {};
  auto& best = *std::ranges::max_element(series, {}, rank);
  const bool whole = is_whole(best);
  return {std::move(best.second.steps), whole};
}

// A training step is opened before it is known to reach an optimizer. If some do, only those count,
// and the calls of the root module outside them are evaluation.
void KeepTrainingSteps(Survey::Process& process) {
  const auto training = process.series.find(kTrainingSteps);
  if (training == process.series.end()) return;
  Steps& steps = training->second.steps;
  std::set<size_t> reached;
  for (const int64_t start_ns : process.optimizer_starts_ns) {
    if (const std::optional<size_t> index = steps.At(start_ns)) reached.insert(*index);
  }
  if (reached.empty()) return;
  std::vector<Step> kept;
  kept.reserve(reached.size());
  for (const size_t index : reached) kept.push_back(steps.list[index]);
  steps.list = std::move(kept);
  training->second.between = {};
  std::erase_if(process.series,
                [](const auto& entry) { return entry.first.starts_with(kRootModuleSteps); });
}

// A program runs a few eager steps and captures one, and then replays the graph in a loop that
// calls no module. The replays are its steps.
bool OnlyPrepareReplays(const Steps& ranges, const std::vector<Replays::Replay>& starts) {
  if (ranges.name == kPyTorchsSteps) return false;
  const auto is_outside = [&](const Replays::Replay& replay) {
    return !ranges.At(replay.start_ns);
  };
  const auto has_work = [](const Step& step) { return step.work_count > 0; };
  return !starts.empty() && std::ranges::all_of(starts, is_outside) &&
         std::ssize(starts) >= std::ranges::count_if(ranges.list, has_work);
}

// Fills `loop` if the steps are still to be marked.
Steps Choose(Survey::Process& process, const KernelTable& kernels, bool is_named,
             std::optional<Sequences::Loop>& loop) {
  Survey::EndMarkedStep(process);
  // One call of a model's part is no loop.
  std::erase_if(process.series, [](const auto& entry) {
    return !entry.second.has_ranges && entry.second.steps.list.size() == 1;
  });
  KeepTrainingSteps(process);
  auto [ranges, are_whole] = ChooseRanges(process.series);
  const std::vector<Replays::Replay> starts = process.replays.StepStarts();
  if (is_named || (are_whole && !OnlyPrepareReplays(ranges, starts))) return std::move(ranges);
  if (std::vector<Step> updates = process.updates.Find(); starts.empty() && !updates.empty())
    return {Steps::Source::kOptimizer, "", std::move(updates)};
  loop = process.sequences.FindLoop(kernels);
  // In a slice of one step, what repeats is the layers that the ranges name.
  if (loop && process.layer_ranges > 1 && loop->count + 1 >= process.layer_ranges &&
      loop->count <= process.layer_ranges && process.layer_ranges == process.layer_bricks)
    loop.reset();
  // With a graph for each layer, a step is a loop of several, and the host waits for few of them.
  const bool is_piecewise = loop && 2 * loop->count <= starts.size() &&
                            2 * process.sequences.sync_count() < starts.size();
  if (starts.empty() || is_piecewise)
    return loop ? Steps{Steps::Source::kKernels, "", {}} : std::move(ranges);
  loop.reset();
  Steps steps{Steps::Source::kGraphs, "", {}};
  for (const Replays::Replay& replay : starts)
    AddLaunchedStep(steps, {replay.start_ns, replay.end_ns, replay.thread});
  EndLastStep(steps, process.last_work_ns);
  return steps;
}

using Loops = std::vector<std::optional<Sequences::Loop>>;  // By process.

// For steps that no range marks: it finds their starts, and then their work.
class Marker final : public Observer {
 public:
  Marker(const Walk& walk, std::vector<Steps>& steps, Loops loops)
      : walk_(walk), steps_(steps), loops_(std::move(loops)), seen_(loops_.size()) {}

  bool wants_context() const override { return true; }

  void OnWork(size_t process, const Work& work, const WorkShape& shape,
              const Launch* launch) override {
    if (launch == nullptr || !IsTimed(work) || steps_[process].source == Steps::Source::kRanges)
      return;
    Steps& steps = steps_[process];
    const std::optional<Sequences::Loop>& loop = loops_[process];
    if (loop && loop->Marks(shape) && launch->start_ns >= loop->first_ns &&
        launch->start_ns <= loop->last_ns && seen_[process]++ % loop->marks_per_step == 0) {
      AddLaunchedStep(steps, {launch->start_ns, launch->end_ns, launch->thread});
    }
    // Until its end is known, the last step holds all that follows.
    if (loop && !steps.list.empty())
      steps.list.back().end_ns =
          std::max(steps.list.back().end_ns, std::min(launch->end_ns, loop->last_ns) + 1);
    Step* step = NoteWork(steps, launch->start_ns, work);
    if (step != nullptr && step->work_count == 1) step->is_context = walk_.in_context();
  }

 private:
  const Walk& walk_;
  std::vector<Steps>& steps_;
  Loops loops_;
  std::vector<size_t> seen_;
};

// The loops that the start of a long run is in. If they go on to its end, the survey's pass can
// mark their steps too.
Loops GuessLoops(const RunReader& run) {
  constexpr size_t kLongRunBatches = 128;
  constexpr size_t kParts = 32;
  Loops loops(run.index().streams.size());
  if (run.index().batches.size() < kLongRunBatches) return loops;
  RunIndex start = run.index();
  start.batches.resize(start.batches.size() / kParts);
  const RunReader part = run.With(std::move(start));
  Walk walk(part);
  const std::string no_name;
  Survey survey(walk, no_name);
  walk.Visit({&survey});
  for (size_t i = 0; i < loops.size(); ++i) {
    Choose(survey.processes[i], walk.kernels(), /*is_named=*/false, loops[i]);
    if (loops[i]) loops[i]->last_ns = Sequences::Loop::kNoEndNs;
  }
  return loops;
}

}  // namespace

std::optional<size_t> Steps::At(int64_t time_ns) const {
  // Work mostly belongs to the latest.
  auto after = !list.empty() && list.back().start_ns <= time_ns
                   ? list.end()
                   : std::ranges::upper_bound(list, time_ns, {}, &Step::start_ns);
  if (after == list.begin() || !(--after)->Holds(time_ns)) return std::nullopt;
  return after - list.begin();
}

std::vector<int64_t> Steps::Lengths() const {
  std::vector<int64_t> lengths;
  lengths.reserve(list.size());
  for (const Step& step : list) {
    if (!step.is_cut_short || lengths.empty()) lengths.push_back(step.length_ns);
  }
  return lengths;
}

size_t Steps::CountWarmUp() const {
  const auto steady = std::ranges::find(list, false, &Step::is_warm_up);
  return steady == list.end() || steady->is_cut_short ? 0
                                                      : static_cast<size_t>(steady - list.begin());
}

std::vector<Steps> FindSteps(const RunReader& run, const std::string& name,
                             std::vector<Observer*> others) {
  const size_t count = run.index().streams.size();
  const Loops guesses = name.empty() ? GuessLoops(run) : Loops(count);
  std::vector<Steps> guessed(count);
  for (size_t i = 0; i < count; ++i) {
    if (guesses[i]) guessed[i].source = Steps::Source::kKernels;
  }
  Walk walk(run);
  Survey survey(walk, name);
  Marker early_marker(walk, guessed, guesses);
  others.insert(others.end(), {&survey, &early_marker});
  walk.Visit(others);

  std::vector<Steps> found;
  Loops loops(count);
  bool is_marked = true;
  for (size_t i = 0; i < count; ++i) {
    found.push_back(Choose(survey.processes[i], walk.kernels(), !name.empty(), loops[i]));
    is_marked = is_marked && (found[i].source == Steps::Source::kRanges ||
                              (loops[i] && guesses[i] && loops[i]->HasTheMarksOf(*guesses[i])));
  }
  for (size_t i = 0; i < count; ++i) {
    Steps marked = std::move(guessed[i]);
    if (is_marked && loops[i]) found[i] = std::move(marked);
  }
  if (!is_marked) {
    Walk second(run);
    Marker marker(second, found, std::move(loops));
    second.Visit({&marker});
  }
  for (size_t i = 0; i < found.size(); ++i) {
    Measure(found[i], survey.processes[i].backlog_end_ns);
    found[i].backlog_end_ns = survey.processes[i].backlog_end_ns;
    KeepBestFits(found[i]);
    survey.processes[i].one_time.MarkWarmUp(found[i]);
    int64_t inside = 0;
    for (const Step& step : found[i].list) inside += step.work_count;
    found[i].hold_most_work = 2 * inside >= survey.processes[i].work_count;
  }
  return found;
}

}  // namespace brick
