#include "collector/analysis/steps/range_steps.h"

#include <absl/strings/match.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <set>

#include "collector/analysis/names/brick_rules.h"
#include "collector/analysis/steps/thresholds.h"

namespace brick {
namespace {

constexpr size_t kMaxSeries = 16;
constexpr size_t kMaxClasses = 1024;

// A trace rounds a start and a duration apart, so steps that follow each other may overlap.
void EndBeforeNeighbour(Step& step, const HostRow& next) {
  constexpr int64_t kRoundingNs = 1000;
  if (step.start_ns < next.start_ns && next.start_ns < step.end_ns && step.end_ns < next.end_ns &&
      WrappingSub(step.end_ns, next.start_ns) <= kRoundingNs)
    step.end_ns = next.start_ns;
}

}  // namespace

bool RangeSteps::Series::IsWhole() const {
  return !steps.list.empty() &&
         (steps.name == kProfilerStep || between.gpu_ns == 0 ||
          Percent(inside.gpu_ns, WrappingAdd(inside.gpu_ns, between.gpu_ns)) >=
              threshold::kWholeStepPercent);
}

RangeSteps::RangeSteps(WorkOrigins& origins, const std::string& name)
    : origins_(origins), name_(name), named_brick_(BrickName(name)) {}

RangeSteps::Series* RangeSteps::SeriesFor(const std::string& brick_name) {
  const bool is_wanted = name_.empty() ? NamesAStep(brick_name)
                                       : StepSeriesOf(brick_name) == StepSeriesOf(named_brick_);
  if (!is_wanted) return nullptr;
  const std::string key = name_.empty() ? StepSeriesOf(brick_name) : name_;
  if (series_.size() == kMaxSeries && !series_.contains(key)) return nullptr;
  is_decisive_ = is_decisive_ || key == kProfilerStep;
  Series& series = series_[key];
  series.steps.name = key;
  return &series;
}

Step::Fit RangeSteps::FitOf(const NamedRange& named) const {
  using enum Step::Fit;
  if (name_.empty() || named.name == name_) return kExact;
  if (named.name != named_brick_)
    return StepSeriesOf(named.name) == name_ ? kWithoutDetails : kSibling;
  absl::string_view fields = named.recorded_name;
  return absl::ConsumePrefix(&fields, name_) && (fields.empty() || absl::StartsWith(fields, ", "))
             ? kExact
             : kSibling;
}

uint16_t RangeSteps::ClassOf(absl::string_view range_name, Series& series) {
  if (range_name != last_class_.first)
    last_class_ = {std::string(range_name), ClassOfStep(range_name)};
  const std::string& name = last_class_.second;
  if (series.classes.size() == kMaxClasses && !series.classes.contains(name)) return 0;
  const auto [entry, added] = series.classes.try_emplace(name, series.classes.size());
  if (added) series.steps.classes.push_back(name);
  return entry->second;
}

void RangeSteps::OnRange(const NamedRange& named) {
  const HostRow& range = named.range;
  const auto [entry, added] = series_of_bricks_.try_emplace(range.brick);
  if (added) entry->second = SeriesFor(named.name);
  Series* series = entry->second;
  if (named.is_optimizer) optimizer_starts_ns_.push_back(range.start_ns);
  if (marked_ != nullptr) FollowMarkedStep(named);
  if (series == nullptr) return;
  std::vector<Step>& list = series->steps.list;
  if (!list.empty()) EndBeforeNeighbour(list.back(), range);
  const Step::Fit fit = FitOf(named);
  if (!list.empty() && range.start_ns < list.back().end_ns) {
    if (fit <= list.back().fit) return;
    list.pop_back();
  }
  series->has_ranges = true;
  if (name_.empty()) series->main_function.AddStep(range.brick, named.name);
  list.push_back({.start_ns = range.start_ns,
                  .end_ns = range.end_ns,
                  .thread = range.thread->id,
                  .fit = fit,
                  .is_context = range.is_context,
                  .kind = ClassOf(named.recorded_name, *series)});
}

// Where a loop calls a model's parts, the Python module marks only the start of each round.
void RangeSteps::OnMark(const MarkRow& row) {
  const Mark& mark = row.mark;
  const absl::string_view name = row.name;
  if (!absl::StartsWith(name, kRootModuleStepPrefix)) return;
  Series* series = SeriesFor(BrickName(name));
  if (series == nullptr || (!name_.empty() && BrickName(name) != name_)) return;
  std::vector<Step>& list = series->steps.list;
  if (!list.empty() && mark.start_ns <= list.back().start_ns) return;
  if (marked_ == &series->steps) {
    list.back().end_ns = mark.start_ns;
  } else {
    EndMarkedStep();
    if (!list.empty() && mark.start_ns < list.back().end_ns) return;
  }
  marked_ = &series->steps;
  module_end_ns_ = WrappingAdd(mark.start_ns, 1);
  list.push_back({mark.start_ns, module_end_ns_, mark.thread});
  list.back().is_context = row.is_context;
}

void RangeSteps::FollowMarkedStep(const NamedRange& named) {
  Step& open = marked_->list.back();
  if (named.range.start_ns < open.start_ns) return;
  if (named.name == kTrainingStep || absl::StartsWith(named.name, kRootModuleStepPrefix)) {
    EndMarkedStep();
  } else if (WithoutClass(named.name) != named.name) {
    module_end_ns_ = std::max(module_end_ns_, named.range.end_ns);
    open.end_ns = std::max(open.end_ns, named.range.end_ns);
  }
}

// With no mark after it, a step ends with its last module.
void RangeSteps::EndMarkedStep() {
  if (marked_ == nullptr) return;
  Step& last = std::exchange(marked_, nullptr)->list.back();
  last.is_cut_short = last.end_ns > module_end_ns_;
  last.end_ns = module_end_ns_;
}

[[gnu::noinline, gnu::flatten]] void RangeSteps::AddToSeries(const WorkRow& work) {
  if (marked_ != nullptr) {
    Step& open = marked_->list.back();
    open.end_ns = std::max(open.end_ns, WrappingAdd(work.launch_start_ns, 1));
  }
  const PassClue clue = origins_.Of(*work.site)->clue;
  for (auto& [name, series] : series_) {
    if (const Step* step = series.steps.AddWork(WorkTimes::Of(work), clue)) {
      series.main_function.AddWork(static_cast<size_t>(step - series.steps.list.data()), work.ns);
      series.inside += {1, work.ns};
      series.between += std::exchange(series.trailing, {});
    } else if (series.inside.count > 0) {
      series.trailing += {1, work.ns};
    }
  }
}

// A training step is opened before it is known to reach an optimizer. If some do, only those count,
// and the calls of the root module outside them are evaluation.
void RangeSteps::KeepTrainingSteps() {
  const auto training = series_.find(kTrainingStep);
  if (training == series_.end()) return;
  Steps& steps = training->second.steps;
  std::set<size_t> reached;
  for (const int64_t start_ns : optimizer_starts_ns_) {
    if (const std::optional<size_t> index = steps.At(start_ns)) reached.insert(*index);
  }
  if (reached.empty()) return;
  std::vector<Step> kept;
  kept.reserve(reached.size());
  for (const size_t index : reached) kept.push_back(steps.list[index]);
  steps.list = std::move(kept);
  training->second.between = {};
  std::erase_if(series_, [](const auto& entry) {
    return absl::StartsWith(entry.first, kRootModuleStepPrefix);
  });
}

// torch.profiler's steps, else those that cover the most time. One range around a whole loop loses
// to the many inside it.
Proposal RangeSteps::Propose() {
  EndMarkedStep();
  // One call of a model's part is no loop.
  std::erase_if(series_, [](const auto& entry) {
    return !entry.second.has_ranges && entry.second.steps.list.size() == 1;
  });
  KeepTrainingSteps();
  for (auto& [name, series] : series_) {
    const MainFunction::Dropped dropped = series.main_function.DropOthers(series.steps);
    series.inside.gpu_ns = WrappingSub(series.inside.gpu_ns, dropped.all_ns);
    series.between.gpu_ns = WrappingAdd(series.between.gpu_ns, dropped.later_ns);
  }
  if (series_.empty()) return {.is_whole = false};
  const auto rank = [](const auto& entry) {
    const Series& series = entry.second;
    int64_t total_ns = 0;
    for (const Step& step : series.steps.list) total_ns = WrappingAdd(total_ns, DurationNs(step));
    return std::tuple(series.IsWhole(), entry.first == kProfilerStep, series.inside.count > 0,
                      series.steps.list.size() > 1, series.has_ranges, total_ns);
  };
  Series& best = std::ranges::max_element(series_, {}, rank)->second;
  const bool is_whole = best.IsWhole();
  return {std::move(best.steps), std::nullopt, is_whole};
}

}  // namespace brick
