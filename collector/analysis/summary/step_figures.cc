#include "collector/analysis/summary/step_figures.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "collector/analysis/names/vocabulary.h"
#include "collector/analysis/steps/layers.h"
#include "collector/analysis/steps/repeats.h"
#include "collector/analysis/steps/thresholds.h"
#include "collector/base/order_statistics.h"
#include "collector/base/utf8.h"

namespace brick {
namespace {

double Mean(std::span<const int64_t> values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

// The standard deviation over the mean. One value has none.
std::optional<double> Variation(std::span<const int64_t> values) {
  const double mean = Mean(values);
  if (values.size() < 2 || mean <= 0) return std::nullopt;
  double squares = 0;
  for (const int64_t value : values) squares += std::pow(static_cast<double>(value) - mean, 2);
  return std::sqrt(squares / static_cast<double>(values.size())) / mean;
}

// Among those that lost the time outside collectives.
std::optional<size_t> CulpritAmong(const std::vector<StepProfiles::Differences>& all,
                                   int64_t excess_ns) {
  std::vector<size_t> positions;
  std::vector<std::string> places;
  for (size_t i = 0; i < all.size(); ++i) {
    if (all[i].own_ns < excess_ns / 2) continue;
    positions.push_back(i);
    places.push_back(all[i].rows.empty() ? "" : all[i].rows.front().name());
  }
  const std::optional<size_t> odd = OddOneOut(places);
  return odd ? std::optional(positions[*odd]) : std::nullopt;
}

}  // namespace

std::optional<size_t> OddOneOut(const std::vector<std::string>& places) {
  std::map<std::string, std::vector<size_t>> by_place;
  for (size_t i = 0; i < places.size(); ++i) by_place[places[i]].push_back(i);
  const auto is_alone = [](const auto& place) { return place.second.size() == 1; };
  if (by_place.size() > 2 || std::ranges::count_if(by_place, is_alone) != 1) return std::nullopt;
  return std::ranges::find_if(by_place, is_alone)->second.front();
}

StepMeasurer::StepMeasurer(const RunIndex& index, const std::vector<Steps>& steps,
                           const std::vector<size_t>& first_indexes, Depth depth)
    : index_(index), steps_(steps), first_indexes_(first_indexes), profiles_(index, steps) {
  if (steps.empty()) return;
  process_ = static_cast<size_t>(
      std::ranges::max_element(steps, {}, [](const Steps& own) { return own.list.size(); }) -
      steps.begin());
  const Steps& own = steps[process_];
  if (own.list.empty()) return;
  first_steady_ = own.FirstSteady();
  const std::span steady = std::span(own.list).first(own.WholeCount()).subspan(first_steady_);
  median_ = PercentileOf(50, steady.size(), [&](size_t i) {
              return std::pair(steady[i].length_ns, first_steady_ + i);
            }).second;
  if (depth == kLayers) return;
  // That a prefill takes longer than a decode step needs no explanation.
  size_t longest = *median_;
  for (size_t i = first_steady_; i < first_steady_ + steady.size(); ++i) {
    if (own.list[i].kind == own.list[longest].kind &&
        std::pair(own.list[i].length_ns, i) > std::pair(own.list[longest].length_ns, longest))
      longest = i;
  }
  const int64_t median_ns = own.list[*median_].length_ns;
  if (Percent(WrappingSub(own.list[longest].length_ns, median_ns), median_ns) >=
      threshold::kSlowStepPercent) {
    slowest_ = longest;
    profiles_.Watch({process_, longest, *median_});
  }
  incidents_ = FindIncidents(index, steps);
  for (const Incident& incident : incidents_) {
    for (const Contrast& contrast : incident.contrasts) profiles_.Watch(contrast);
  }
}

void StepMeasurer::Read(const Columns& columns) { columns.ShowTo(*this); }

void StepMeasurer::On(const WorkRow& work) {
  const WorkSite& site = *work.site;
  if (!site.is_on_timeline()) return;
  if (site.has_launch()) profiles_.Add(work, *names_);
  if (site.process == process_ &&
      (!median_ ||
       (site.has_launch() && steps_[process_].list[*median_].Holds(work.launch_start_ns))))
    sequences_.Add(work);
}

void StepMeasurer::WriteLengths(v1::Report::Steps& row) const {
  const Steps& steps = steps_[process_];
  const std::vector<int64_t> lengths = steps.Lengths();
  row.set_count(steps.Count());
  row.set_first_index(static_cast<int64_t>(first_indexes_[process_]));
  if (!steps.untraced.empty()) row.set_untraced_count(std::ssize(steps.untraced));
  row.set_source(WordFor(steps.source));
  if (!steps.name.empty()) row.set_name(ValidUtf8(steps.name));
  row.set_mean_ns(std::llround(Mean(lengths)));
  if (const std::optional<double> cv = Variation(lengths)) row.set_cv(*cv);
  const auto steady = std::span(lengths).subspan(first_steady_);
  row.set_warm_up_count(
      std::ranges::count(std::span(steps.list).first(first_steady_), true, &Step::is_warm_up));
  row.set_first_steady(static_cast<int64_t>(first_steady_));
  if (const size_t lacking = steps.list.size() - steps.CompleteCount(); lacking > 0)
    row.set_incomplete_count(static_cast<int64_t>(lacking));
  if (steps.IsCutShort()) row.set_cut_short_ns(steps.list.back().length_ns);
  row.set_steady_mean_ns(std::llround(Mean(steady)));
  if (const std::optional<double> cv = Variation(steady)) row.set_steady_cv(*cv);
  if (steps.Count() > 1) row.set_period_ns(DurationNs(steps.Starts()) / (steps.Count() - 1));
  const auto length_at = [&](size_t i) { return lengths[i]; };
  row.set_p50_ns(PercentileOf(50, lengths.size(), length_at));
  row.set_p99_ns(PercentileOf(99, lengths.size(), length_at));
}

// The class with the most time comes first. Its percentiles leave out warm-up, if it has other
// steps.
void StepMeasurer::WriteClasses(v1::Report::Steps& row) const {
  struct Class {
    size_t kind = 0;
    int64_t count = 0;
    int64_t unjudged = 0;
    double total_ns = 0;
    std::vector<int64_t> unusual_ns;  // Warm-up, cut short, or lacking work.
    std::vector<int64_t> usual_ns;
  };
  const Steps& steps = steps_[process_];
  if (steps.classes.size() == 1) return;
  std::vector<Class> classes(steps.classes.size());
  for (size_t i = 0; i < steps.list.size(); ++i) {
    const Step& step = steps.list[i];
    Class& own = classes[step.kind];
    own.kind = step.kind;
    ++own.count;
    if (i < first_steady_ && !step.is_warm_up) ++own.unjudged;
    (step.is_warm_up || step.is_cut_short || step.lacks_work ? own.unusual_ns : own.usual_ns)
        .push_back(step.length_ns);
  }
  if (classes[0].count == std::ssize(steps.list)) return;
  std::erase_if(classes, [](const Class& own) { return own.count == 0; });
  for (Class& own : classes) {
    if (own.usual_ns.empty()) own.usual_ns = own.unusual_ns;
    own.total_ns = std::accumulate(own.usual_ns.begin(), own.usual_ns.end(), 0.0);
  }
  std::ranges::stable_sort(classes, std::greater(), &Class::total_ns);
  for (const Class& own : classes) {
    v1::Report::Steps::Class& out = *row.add_classes();
    out.set_name(own.kind == 0 ? "other" : ValidUtf8(steps.classes[own.kind]));
    out.set_count(own.count);
    out.set_p50_ns(PercentileOf(50, own.usual_ns));
    out.set_p99_ns(PercentileOf(99, own.usual_ns));
    out.set_unjudged_count(own.unjudged);
  }
}

void StepMeasurer::WriteSlowest(size_t slowest, size_t median, StepFigures& figures) const {
  v1::Report::Steps::Slowest& row = *figures.row.mutable_slowest();
  row.set_index(static_cast<int64_t>(first_indexes_[process_] + slowest));
  row.set_ns(steps_[process_].list[slowest].length_ns);
  row.set_median_index(static_cast<int64_t>(first_indexes_[process_] + median));
  row.set_median_ns(steps_[process_].list[median].length_ns);
  StepProfiles::Differences found = profiles_.Compare(
      {process_, slowest, median}, StepProfiles::kStep, WrappingSub(row.ns(), row.median_ns()));
  row.mutable_differences()->Add(found.rows.begin(), found.rows.end());
  figures.sites.push_back(std::move(found.sites));
}

// Of the ranks that an incident held up, the cause is in the one that did not merely wait.
void StepMeasurer::WriteIncident(const Incident& incident, StepFigures& figures) const {
  v1::Report::Steps::Incident& row = *IncidentLists(figures.row)[incident.kind]->Add();
  if (incident.position)
    row.set_index(static_cast<int64_t>(first_indexes_[incident.process] + *incident.position));
  const int64_t start_ns =
      WrappingAdd(incident.start_ns, index_.streams[incident.process].process.time_base_ns());
  if (IsATimeOfDay(start_ns)) row.set_start_unix_ns(start_ns);
  row.set_ns(incident.ns);
  row.set_usual_ns(incident.usual_ns);
  row.set_is_between_steps(incident.is_between_steps);
  SiteTimes& sites = figures.sites.emplace_back();
  if (incident.contrasts.empty()) return;

  const bool is_gain = incident.excess_ns() < 0;
  const int64_t excess_ns = is_gain ? WrappingSub(0, incident.excess_ns()) : incident.excess_ns();
  const StepProfiles::Span span = incident.contrasts.size() > 1 ? StepProfiles::kBoth
                                  : incident.kind == Incident::kWait || incident.is_between_steps
                                      ? StepProfiles::kWait
                                      : StepProfiles::kStep;
  std::vector<StepProfiles::Differences> all;
  all.reserve(incident.contrasts.size());
  for (const Contrast& contrast : incident.contrasts)
    all.push_back(profiles_.Compare(contrast, span, excess_ns));
  const std::optional<size_t> culprit = CulpritAmong(all, excess_ns);
  if (culprit) {
    const Contrast& contrast = incident.contrasts[*culprit];
    if (incident.kind == Incident::kSlowStep)
      row.set_index(static_cast<int64_t>(first_indexes_[contrast.process] + contrast.step));
    const v1::Process& process = index_.streams[contrast.process].process;
    if (process.has_rank()) row.set_rank(process.rank());
    if (process.pid() != 0) row.set_pid(process.pid());
  }
  // With no culprit, the first that did not wait in a collective stands for all.
  const auto own =
      std::ranges::find_if(all, [&](const auto& one) { return one.own_ns >= excess_ns / 2; });
  StepProfiles::Differences& cause = culprit            ? all[*culprit]
                                     : own != all.end() ? *own
                                                        : all.front();
  for (v1::Report::Steps::Difference difference : cause.rows) {
    if (is_gain) {
      const int64_t earlier_count = difference.count();
      difference.set_count(difference.median_count());
      difference.set_median_count(earlier_count);
      difference.set_extra_ns(WrappingSub(0, difference.extra_ns()));
    }
    *row.add_differences() = std::move(difference);
  }
  if (!is_gain) sites = std::move(cause.sites);
  // The GPU was not waiting, but ran something else, such as an evaluation.
  if (incident.kind == Incident::kWait && row.differences().empty()) {
    figures.row.mutable_waits()->RemoveLast();
    figures.sites.pop_back();
  }
}

void StepMeasurer::WriteLayers(v1::Report::Steps& row) const {
  const Sequence sequence = sequences_.OfBusiestStream();
  const std::vector<uint32_t> kernels = sequence.Kernels(0, sequence.is_cut ? 0 : sequence.size());
  const KernelRoles roles(names_->kernels);
  std::optional<Layers> layers = median_ ? FindLayersByAttention(kernels, roles) : std::nullopt;
  if (const std::optional<Repeat> whole = layers ? std::nullopt : FindRepeat(kernels)) {
    const Repeat repeat = Split(*whole, kernels);
    const NetworkContent content =
        NetworkContent::Of(std::span(kernels).subspan(repeat.start, repeat.period), roles);
    if (!median_ || !content.MayBeOneLayer() || content.is_recurrent) {
      row.set_kernels_per_repeat(static_cast<int64_t>(repeat.period));
      return row.set_repeats(static_cast<int64_t>(repeat.count()));
    }
    layers = {repeat.count(), repeat.period};
  }
  if (!layers) return;
  row.set_layers(static_cast<int64_t>(layers->count));
  row.set_kernels_per_repeat(static_cast<int64_t>(layers->kernels));
  row.set_layers_source(WordFor(StepSource::kKernels));
}

std::vector<Selection::Window> StepMeasurer::Needs() const {
  std::vector<Selection::Window> windows = profiles_.Needs();
  if (median_) {
    const std::vector<Step>& list = steps_[process_].list;
    windows.push_back({list[*median_ - std::min<size_t>(*median_, 1)].start_ns,
                       list[std::min(*median_ + 1, list.size() - 1)].finish_ns()});
  }
  return windows;
}

StepFigures StepMeasurer::Figures() const {
  StepFigures figures;
  if (median_) WriteLengths(figures.row);
  if (median_) WriteClasses(figures.row);
  if (slowest_ && median_) WriteSlowest(*slowest_, *median_, figures);
  for (const Incident& incident : incidents_) WriteIncident(incident, figures);
  if (names_ != nullptr) WriteLayers(figures.row);
  for (size_t i = 0; i < steps_.size(); ++i) {
    const Steps& own = steps_[i];
    if (!own.name.empty() && std::ranges::count(figures.names, own.name) == 0)
      figures.names.push_back(own.name);
    if (own.list.empty()) continue;
    figures.processes[index_.streams[i].id] = {
        own.list.size(), i == process_ ? figures.row.mean_ns() : std::llround(Mean(own.Lengths()))};
  }
  return figures;
}

}  // namespace brick
