#include "collector/analysis/summary/step_figures.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <span>

#include "collector/analysis/names/transfers.h"
#include "collector/analysis/names/vocabulary.h"
#include "collector/analysis/steps/layers.h"
#include "collector/analysis/steps/repeats.h"
#include "collector/base/order_statistics.h"
#include "collector/base/utf8.h"

namespace brick {
namespace {

// A step that is less above the median than this has nothing to explain.
constexpr double kSlowPercent = 2;
constexpr double kDifferencePercent = 10;  // Of the step's excess.
constexpr size_t kDifferences = 3;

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

}  // namespace

StepMeasurer::StepMeasurer(const RunIndex& index, const std::vector<Steps>& steps,
                           const std::vector<size_t>& first_indexes, Depth depth)
    : index_(index), steps_(steps) {
  if (steps.empty()) return;
  process_ = static_cast<size_t>(
      std::ranges::max_element(steps, {}, [](const Steps& own) { return own.list.size(); }) -
      steps.begin());
  const Steps& own = steps[process_];
  if (own.list.empty()) return;
  first_index_ = first_indexes[process_];
  first_steady_ = own.FirstSteady();
  const std::span steady = std::span(own.list).first(own.WholeCount()).subspan(first_steady_);
  std::vector<std::pair<int64_t, size_t>> ranks;
  ranks.reserve(steady.size());
  for (const Step& step : steady) ranks.emplace_back(step.length_ns, first_steady_ + ranks.size());
  median_ = MedianOf(std::move(ranks)).second;
  if (depth == kLayers) return;
  // That a prefill takes longer than a decode step needs no explanation.
  size_t longest = *median_;
  for (size_t i = first_steady_; i < first_steady_ + steady.size(); ++i) {
    if (own.list[i].kind == own.list[longest].kind &&
        std::pair(own.list[i].length_ns, i) > std::pair(own.list[longest].length_ns, longest))
      longest = i;
  }
  const int64_t median_ns = own.list[*median_].length_ns;
  if (Percent(WrappingSub(own.list[longest].length_ns, median_ns), median_ns) >= kSlowPercent)
    slowest_ = longest;
}

uint32_t StepMeasurer::Profile::BusiestDevice() const {
  const auto busiest =
      std::ranges::max_element(work_ns, {}, [](const auto& entry) { return entry.second; });
  return busiest != work_ns.end() ? busiest->first : idle.empty() ? 0 : idle.begin()->first;
}

StepMeasurer::Times StepMeasurer::Profile::WithIdle() const {
  Times all = work;
  if (const auto own = idle.find(BusiestDevice()); own != idle.end()) Merge(all, own->second);
  return all;
}

// The samples in a piece share its time.
void StepMeasurer::Profile::AddSites(const IdleFinder::Piece& piece, int64_t from_ns,
                                     int64_t to_ns) {
  auto& own = sites[piece.device];
  const int64_t ns = WrappingSub(to_ns, from_ns);
  if (piece.samples == nullptr) return Merge(own[{piece.stack, false, HostState::kNotSampled}], ns);
  int64_t sampled_ns = 0;
  piece.samples->ForEachIn(
      from_ns, to_ns, [&](const auto& /*sample*/, int64_t part_ns) { Merge(sampled_ns, part_ns); });
  if (sampled_ns <= 0) return Merge(own[{piece.stack, true, HostState::kUnknown}], ns);
  piece.samples->ForEachIn(from_ns, to_ns, [&](const HostSamples::Sample& sample, int64_t part_ns) {
    const bool has_stack = sample.stack != 0;
    Merge(own[{has_stack ? sample.stack : piece.stack, !has_stack, sample.state}],
          ShareOf(ns, part_ns, sampled_ns));
  });
}

StepMeasurer::Profile* StepMeasurer::ProfileOf(int64_t launch_ns) {
  if (!slowest_) return nullptr;
  const std::vector<Step>& list = steps_[process_].list;
  if (list[*slowest_].Holds(launch_ns)) return &slowest_profile_;
  return list[*median_].Holds(launch_ns) ? &median_profile_ : nullptr;
}

// Idle time is that of the step in whose time it falls, though the next may launch what ends it.
IdleFinder::Listener StepMeasurer::Listener() {
  struct Watched {
    int64_t start_ns = 0;
    int64_t end_ns = 0;
    Profile* profile = nullptr;
  };
  const auto watch = [&](size_t index, Profile& profile) {
    const Step& step = steps_[process_].list[index];
    return Watched{step.counted_from_ns(), step.finish_ns(), &profile};
  };
  std::array<Watched, 2> watched;
  if (slowest_ && median_)
    watched = {watch(*slowest_, slowest_profile_), watch(*median_, median_profile_)};
  if (!slowest_) return {};
  return [this, watched](const IdleFinder::Piece& piece) {
    for (const Watched& step : watched) {
      const int64_t from_ns = std::max(piece.start_ns, step.start_ns);
      const int64_t to_ns = std::min(piece.end_ns, step.end_ns);
      if (from_ns >= to_ns || piece.process != process_) continue;
      step.profile->idle[piece.device]["idle in " + piece.cause()] +=
          {0, WrappingSub(to_ns, from_ns)};
      step.profile->AddSites(piece, from_ns, to_ns);
    }
  };
}

void StepMeasurer::Read(const Columns& columns) { columns.ShowTo(*this); }

void StepMeasurer::On(const WorkRow& work) {
  const WorkSite& site = *work.site;
  if (site.process != process_ || !site.is_on_timeline()) return;
  if (!median_ ||
      (site.has_launch() && steps_[process_].list[*median_].Holds(work.launch_start_ns)))
    sequences_.Add(work);
  Profile* profile = site.has_launch() ? ProfileOf(work.launch_start_ns) : nullptr;
  if (profile == nullptr) return;
  const WorkShape& shape = *site.shape;
  Merge(profile->work_ns[shape.shape.device()], work.ns());
  profile->work[shape.kernel ? ValidUtf8(names_->kernels[*shape.kernel].plain_name)
                             : TransferName(shape.shape)] += {1, work.ns()};
}

void StepMeasurer::WriteLengths(v1::Report::Steps& row) const {
  const Steps& steps = steps_[process_];
  std::vector<int64_t> lengths = steps.Lengths();
  row.set_count(steps.Count());
  if (!steps.untraced.empty()) row.set_untraced_count(std::ssize(steps.untraced));
  row.set_source(WordFor(steps.source));
  if (!steps.name.empty()) row.set_name(ValidUtf8(steps.name));
  row.set_mean_ns(std::llround(Mean(lengths)));
  if (const std::optional<double> cv = Variation(lengths)) row.set_cv(*cv);
  const auto steady = std::span(lengths).subspan(first_steady_);
  row.set_warm_up_count(
      std::ranges::count(std::span(steps.list).first(first_steady_), true, &Step::is_warm_up));
  row.set_first_steady(static_cast<int64_t>(first_steady_));
  if (std::ssize(lengths) < steps.Count()) row.set_cut_short_ns(steps.list.back().length_ns);
  row.set_steady_mean_ns(std::llround(Mean(steady)));
  if (const std::optional<double> cv = Variation(steady)) row.set_steady_cv(*cv);
  if (steps.Count() > 1) row.set_period_ns(DurationNs(steps.Starts()) / (steps.Count() - 1));
  row.set_p50_ns(PercentileOf(50, lengths));
  row.set_p99_ns(PercentileOf(99, std::move(lengths)));
}

// The class with the most time comes first. Its percentiles leave out warm-up, if it has other
// steps.
void StepMeasurer::WriteClasses(v1::Report::Steps& row) const {
  struct Class {
    size_t kind = 0;
    int64_t count = 0;
    int64_t unjudged = 0;
    double total_ns = 0;
    std::vector<int64_t> unusual_ns;  // Warm-up, or cut short.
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
    (step.is_warm_up || step.is_cut_short ? own.unusual_ns : own.usual_ns)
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

void StepMeasurer::WriteSlowest(v1::Report::Steps& steps) const {
  v1::Report::Steps::Slowest& row = *steps.mutable_slowest();
  row.set_index(static_cast<int64_t>(first_index_ + *slowest_));
  row.set_ns(steps_[process_].list[*slowest_].length_ns);
  row.set_median_index(static_cast<int64_t>(first_index_ + *median_));
  row.set_median_ns(steps_[process_].list[*median_].length_ns);
  std::vector<v1::Report::Steps::Difference> differences;
  Times median = median_profile_.WithIdle();
  for (const auto& [name, tally] : slowest_profile_.WithIdle()) {
    const Tally usual = median[name];
    const int64_t extra_ns = WrappingSub(tally.gpu_ns, usual.gpu_ns);
    if (Percent(extra_ns, WrappingSub(row.ns(), row.median_ns())) < kDifferencePercent) continue;
    v1::Report::Steps::Difference& difference = differences.emplace_back();
    difference.set_name(name);
    difference.set_extra_ns(extra_ns);
    difference.set_count(tally.count);
    difference.set_median_count(usual.count);
  }
  std::ranges::stable_sort(differences, std::greater(), &v1::Report::Steps::Difference::extra_ns);
  differences.resize(std::min(kDifferences, differences.size()));
  row.mutable_differences()->Add(differences.begin(), differences.end());
}

void StepMeasurer::WriteLayers(v1::Report::Steps& row) const {
  const Sequence sequence = sequences_.OfBusiestStream();
  const std::vector<uint32_t> kernels = sequence.Kernels(0, sequence.is_cut ? 0 : sequence.size());
  const KernelRoles roles(names_->kernels);
  std::optional<Layers> layers = median_ ? FindLayersByAttention(kernels, roles) : std::nullopt;
  if (const std::optional<Repeat> whole = layers ? std::nullopt : FindRepeat(kernels)) {
    const Repeat repeat = Split(*whole, kernels);
    if (!median_ ||
        !NetworkContent::Of(std::span(kernels).subspan(repeat.start, repeat.period), roles)
             .MayBeOneLayer()) {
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
  std::vector<Selection::Window> windows;
  for (const std::optional<size_t>& index : {median_, slowest_}) {
    if (!index) continue;
    // The next step's first work ends the last gap.
    const std::vector<Step>& list = steps_[process_].list;
    windows.push_back({list[*index - std::min<size_t>(*index, 1)].start_ns,
                       list[std::min(*index + 1, list.size() - 1)].finish_ns()});
  }
  return windows;
}

StepFigures StepMeasurer::Figures() const {
  StepFigures figures;
  if (median_) WriteLengths(figures.row);
  if (median_) WriteClasses(figures.row);
  if (slowest_) WriteSlowest(figures.row);
  for (const auto& [profile, sign] : {std::pair(&slowest_profile_, 1), {&median_profile_, -1}}) {
    const auto own = profile->sites.find(profile->BusiestDevice());
    if (own == profile->sites.end()) continue;
    for (const auto& [site, ns] : own->second) {
      if (get<Summary::StackId>(site) == 0) continue;
      Merge(figures.slowest_sites[std::tuple_cat(std::tuple(index_.streams[process_].id), site)],
            sign > 0 ? ns : WrappingSub(0, ns));
    }
  }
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
