#include "collector/analysis/replay/forecaster.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <future>
#include <utility>

#include "collector/analysis/summary/idle.h"
#include "collector/base/figures.h"
#include "collector/base/order_statistics.h"
#include "collector/base/turns.h"

namespace brick::replay {
namespace {

constexpr double kLargestMissPercent = 5;
constexpr size_t kLargeGraphTasks = 1 << 20;
constexpr double kCoveredShare = 0.9;
// The mean step must save this share of itself more than the median step does, and twice the time.
constexpr double kOccasionalShare = 0.05;

double Ratio(int64_t part_ns, int64_t whole_ns) {
  return whole_ns > 0 ? static_cast<double>(part_ns) / static_cast<double>(whole_ns) : 1;
}

double Spread(const std::vector<double>& values) {
  const auto [least, most] = std::ranges::minmax(values);
  return most - least;
}

// A DataLoader's workers are other processes. Their rate is not in the trace.
bool WaitsForWorkers(const Graph& graph, int64_t step_ns) {
  const BrickTree& bricks = graph.catalog->names().bricks;
  std::vector<int64_t> waits_ns(graph.ranks.size());
  for (const Task& task : graph.tasks) {
    if (task.kind == Task::Kind::kHostCode && task.ns > 0 && graph.catalog->IsInput(task.brick) &&
        absl::StrContains(bricks.name(task.brick), "MultiProcessing"))
      waits_ns[task.rank] += task.ns;
  }
  return Percent(std::ranges::max(waits_ns), step_ns) >= kLargestMissPercent;
}

// The longest wait on the recorded path that no dependency explains.
std::string DescribeMiss(const RunIndex& index, const Graph& graph) {
  const Simulation recorded = Simulation::AsRecorded(graph);
  Segment longest{PathKind::kUnexplained, kNone, 0};
  Tally all;
  for (const Segment& segment : recorded.CriticalPath()) {
    if (segment.kind != PathKind::kUnexplained) continue;
    all += {1, segment.ns};
    if (segment.ns > longest.ns) longest = segment;
  }
  if (all.count == 0) return "The order of its events contradicts their times.";
  const bool is_a_call = graph.tasks[longest.task].kind == Task::Kind::kCall;
  const std::string place =
      is_a_call ? PartsOf(index, graph, {{PathKind::kCall, longest.task, 1}}, 1).front().name()
                : "queued work";
  return absl::StrCat(
      "For ", FormatDuration(all.gpu_ns), ", ", place,
      " waits for something that is not in the trace, such as another process on the same GPU, "
      "another rank, or work that was not recorded.");
}

}  // namespace

Forecaster::Forecaster(const RunReader& run, std::shared_ptr<NameTables> names,
                       const ChosenSteps& steps)
    : index_(run.index()), mean_step_ns_(steps.mean_ns) {
  const auto catalog = std::make_shared<Catalog>(std::move(names));
  auto excerpts = ReadExcerpts(run, steps.list, *catalog);
  if (!excerpts.ok()) {
    refusal_ = std::string(excerpts.status().message());
    return;
  }
  for (size_t i = 0; i < steps.list.size(); ++i) {
    const ChosenStep& step = steps.list[i];
    if (i > 0 && !step.is_span() && (!has_step() || !refusal_.empty())) break;
    Add(step, BuildGraph(index_, step, std::move((*excerpts)[i]), catalog));
  }
  if (!has_step()) {
    refusal_ = "the step that would be replayed has no timed GPU work";
  } else if (!step() && steps.list.size() > 1) {
    replayed_ns_ = Times(mean_step_ns_, Ratio(replayed_ns_, step_ns_));
    step_ns_ = mean_step_ns_;
  }
}

void Forecaster::Add(const ChosenStep& step, Graph graph) {
  if (graph.ranks.empty()) return;
  // Another core gets the memory for changed copies meanwhile, which takes as long as the below.
  const std::future<void> copy =
      std::async(graph.tasks.size() > kLargeGraphTasks ? std::launch::async : std::launch::deferred,
                 [&] { trials_[0].Copy(graph); });
  Simulation& simulation = trials_[0].simulation;
  const int64_t recorded_ns = Simulation::AsRecorded(graph).StepNs();
  const int64_t replayed_ns = simulation.RunOnce(graph).StepNs();
  const double miss_percent = std::abs(Percent(replayed_ns - recorded_ns, recorded_ns));
  if (recorded_ns == 0 || (has_step() && miss_percent > kLargestMissPercent)) return;
  if (!has_step()) {
    step_ns_ = recorded_ns;
    replayed_ns_ = replayed_ns;
  }
  if (miss_percent > kLargestMissPercent) {
    refusal_ = absl::StrFormat(
        "with no change, the replay misses the recorded %s by %.0f%% (%s against %s). %s",
        step.is_span() ? "span" : "step", miss_percent, FormatDuration(replayed_ns),
        FormatDuration(recorded_ns), DescribeMiss(index_, graph));
    refusal_.pop_back();
  }
  const int64_t settled_ns = graph.repeats ? simulation.Settle(graph).StepNs() : replayed_ns;
  if (graph.tasks.size() > kLargeGraphTasks) copy.wait();
  samples_.push_back({step, std::move(graph), recorded_ns, settled_ns});
}

bool Forecaster::covers_the_run() const {
  double share = 0;
  for (const Sample& sample : samples_) share += sample.step.share;
  return share >= kCoveredShare;
}

std::vector<std::string> Forecaster::Assumptions() const {
  const Graph& graph = samples_.front().graph;
  const Assumed& assumed = graph.assumed;
  std::vector<std::string> texts;
  const auto add = [&](int64_t count, const char* one, const char* many, const char* rest) {
    if (count > 0) texts.push_back(absl::StrCat(Counted(count, one, many), rest));
  };
  add(assumed.stream_waits, "wait between streams is", "waits between streams are",
      " not in the trace, and inferred from the times.");
  add(assumed.syncs, "sync does", "syncs do",
      " not name a stream or an event. The thread's last stream is assumed, and any work that "
      "ended just before the call.");
  add(assumed.handoffs, "handoff between host threads is", "handoffs between host threads are",
      " inferred where one thread stops as another resumes.");
  add(assumed.idle_helpers, "pause of a helper thread is", "pauses of helper threads are",
      " in no range, and assumed to be waiting for the step's own thread.");
  add(assumed.lone_collectives, "collective has", "collectives have",
      " no matching call of another rank in the trace. The recorded time is used, with any waiting "
      "for other ranks.");
  add(assumed.unlaunched, "GPU operation has", "GPU operations have",
      " no launch on record. Such work is taken to be queued already.");
  add(assumed.pauses, "short pause of the GPU has", "short pauses of the GPU have",
      " no cause in the trace. Another process, such as a display, is taken to have had the GPU.");
  if (assumed.largest_clock_shift_ns >= kLatencyNs) {
    texts.push_back(absl::StrCat("The ranks' clocks differ by up to ",
                                 FormatDuration(assumed.largest_clock_shift_ns),
                                 ". They were aligned so that collectives end together."));
  }
  if (WaitsForWorkers(graph, samples_.front().recorded_ns)) {
    texts.emplace_back(
        "The wait for the DataLoader's workers is taken to stay as long. If they deliver at a "
        "fixed rate, only making them faster helps.");
  }
  if (step() && !graph.repeats)
    texts.emplace_back("The step has no neighbour, so it is replayed alone and not as a loop.");
  if (!step() && samples_.front().step.share < 1)
    texts.emplace_back(
        "The run is long and has no steps, so three pieces of it stand for the whole.");
  return texts;
}

std::vector<size_t> Forecaster::Processes() const {
  std::vector<size_t> processes;
  for (const Rank& rank : samples_.front().graph.ranks) processes.push_back(rank.process);
  return processes;
}

Culprits Forecaster::FindCulprits(const Change& fix) const {
  const Change lateness{Remedy::OfFinding("late_rank")};
  const auto culprits_of = [](const Change& change, const Sample& sample) {
    return replay::FindCulprits(change, sample.graph, sample.recorded_ns);
  };
  for (const Sample& sample : samples_) {
    if (&sample != &samples_.front() && !sample.step.is_slow) continue;
    Culprits found = culprits_of(fix, sample);
    if (found.processes.empty()) continue;
    found.are_waited_for =
        std::ranges::find_first_of(found.processes, culprits_of(lateness, sample).processes) !=
        found.processes.end();
    // Where they take turns, none is to be named.
    for (const Sample& other : samples_) {
      if (&other == &sample || other.step.is_slow != sample.step.is_slow) continue;
      const std::vector<size_t> again = culprits_of(fix, other).processes;
      std::erase_if(found.processes,
                    [&](size_t process) { return std::ranges::count(again, process) == 0; });
    }
    return found;
  }
  return {};
}

void Forecaster::Trial::Copy(const Graph& from) {
  graph.tasks.reserve(from.tasks.capacity());
  graph.dependencies.reserve(from.dependencies.capacity());
  graph = from;
}

std::vector<bool> Forecaster::Trial::Run(const Graph& from, const std::vector<Change>& changes,
                                         Estimate estimate) {
  Copy(from);
  std::vector<bool> has_changed;
  has_changed.reserve(changes.size());
  for (const Change& change : changes) has_changed.push_back(Apply(change, estimate, graph));
  graph.Sort();
  simulation.Settle(graph);
  main_changes.clear();
  return has_changed;
}

void Forecaster::Simulate(const std::vector<Change>& changes, std::span<Outcome> outcomes) const {
  // A second copy of a large graph would take too much memory.
  const bool is_large = std::ranges::any_of(
      samples_, [](const Sample& sample) { return sample.graph.tasks.size() > kLargeGraphTasks; });
  std::atomic<size_t> taken = 0;
  Turn::TakeAll(CoresUpTo(is_large ? 1 : trials_.size()), [&](Turn& turn) {
    const size_t next = taken++;
    if (next >= outcomes.size()) return false;
    Outcome& outcome = outcomes[next];
    Trial& trial = trials_[turn.thread()];
    outcome.has_changed = trial.Run(outcome.sample->graph, changes, outcome.estimate);
    outcome.ratio = Ratio(trial.simulation.StepNs(), outcome.sample->settled_ns);
    if (outcome.sample == samples_.data() && outcome.estimate == Estimate::kLikely)
      trial.main_changes = changes;
    return true;
  });
}

Prediction Forecaster::Predict(const std::vector<Change>& changes) const {
  const bool has_a_fix = std::ranges::any_of(changes, [](const Change& change) {
    return Remedy::OfScale(change.remedy->name) == nullptr;
  });
  std::vector<Outcome> outcomes;
  if (has_a_fix)
    outcomes = {{samples_.data(), Estimate::kBest}, {samples_.data(), Estimate::kWorst}};
  for (const Sample& sample : samples_) outcomes.push_back({&sample, Estimate::kLikely});
  Simulate(changes, outcomes);
  // A change may shrink each usual step by one factor, or bring all to one time. The reading in
  // which they agree better is the one that holds.
  std::vector<double> factors;
  std::vector<double> times;
  double sum = 0;
  double shares = 0;
  for (const Outcome& likely : std::span(outcomes).last(samples_.size())) {
    const Sample& sample = *likely.sample;
    const double ratio = likely.ratio;
    sum += sample.step.share * ratio;
    shares += sample.step.share;
    if (sample.step.is_slow) continue;
    factors.push_back(ratio);
    times.push_back(ratio * Ratio(sample.recorded_ns, samples_.front().recorded_ns));
  }
  const std::vector<double>& ratios = step() && Spread(times) < Spread(factors) ? times : factors;
  Prediction prediction{.mean = sum / shares};
  prediction.median = !step()             ? prediction.mean
                      : ratios.size() > 2 ? MedianOf(ratios)
                                          : ratios.front();
  prediction.is_occasional =
      prediction.median - prediction.mean > kOccasionalShare &&
      Times(mean_step_ns_, 1 - prediction.mean) > 2 * Times(step_ns_, 1 - prediction.median);
  const double gain = has_a_fix ? std::max(0.0, factors.front() - outcomes[0].ratio) : 0;
  const double loss = has_a_fix ? std::max(0.0, outcomes[1].ratio - factors.front()) : 0;
  const double miss = std::abs(1 - Ratio(replayed_ns_, step_ns_));
  prediction.low = std::max(0.0, (std::ranges::min(ratios) - gain) * (1 - miss));
  prediction.high = (std::ranges::max(ratios) + loss) * (1 + miss);
  const auto is_the_loaders = [](const Change& change) {
    return change.remedy == Remedy::OfFinding("input_pipeline") ||
           change.remedy == Remedy::OfScale("host");
  };
  if (std::ranges::none_of(changes, is_the_loaders) &&
      WaitsForWorkers(samples_.front().graph, samples_.front().recorded_ns))
    prediction.high = std::max(prediction.high, 1.0);
  for (size_t i = 0; i < changes.size(); ++i) {
    prediction.has_changed.push_back(
        std::ranges::any_of(outcomes, [&](const Outcome& one) { return one.has_changed[i]; }));
  }
  return prediction;
}

std::vector<v1::WhatIf::Part> Forecaster::CriticalPath(const std::vector<Change>& changes,
                                                       int64_t step_ns) const {
  const Sample& sample = samples_.front();
  if (changes.empty())
    return PartsOf(index_, sample.graph, Simulation::AsRecorded(sample.graph).CriticalPath(),
                   step_ns);
  Trial& trial = changes == trials_[1].main_changes ? trials_[1] : trials_[0];
  if (changes != trial.main_changes) trial.Run(sample.graph, changes, Estimate::kLikely);
  return PartsOf(index_, trial.graph, trial.simulation.CriticalPath(), step_ns);
}

// Both have one unit. The second has two digits, where those are close enough.
std::string DescribeEffect(const char* what, int64_t before_ns, int64_t after_ns) {
  const std::string before = FormatDuration(before_ns);
  const std::string unit = before.substr(before.find(' ') + 1);
  const double unit_ns = unit == "s" ? 1e9 : unit == "ms" ? 1e6 : unit == "us" ? 1e3 : 1;
  const double after = static_cast<double>(after_ns) / unit_ns;
  const double last_digit = std::pow(10, std::floor(std::log10(std::max(after, 0.1))) - 1);
  const bool is_close = std::abs(std::remainder(after, last_digit)) <= 0.01 * after;
  const int digits = is_close && std::abs(Percent(after_ns - before_ns, before_ns)) >= 20 ? 2 : 3;
  return absl::StrCat(what, " ", before, " → about ",
                      after < 0.1 || after >= 99.5
                          ? FormatDuration(after_ns)
                          : absl::StrFormat("%.*g %s", digits, after, unit));
}

}  // namespace brick::replay
