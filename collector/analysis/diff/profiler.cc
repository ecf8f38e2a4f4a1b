// The pass that measures a profile.
#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "collector/analysis/diff/profile.h"
#include "collector/analysis/join/site_cache.h"
#include "collector/analysis/names/brick_rules.h"
#include "collector/analysis/names/framework_names.h"
#include "collector/analysis/names/transfers.h"
#include "collector/analysis/report/margins.h"
#include "collector/base/utf8.h"

namespace brick {
namespace {

using Window = SteadySteps::Window;

// The innermost brick of the program's own, and PyTorch's outermost operator inside that.
std::string LabelOf(const BrickTree& bricks, uint32_t brick, const std::string& step_name) {
  std::string outermost_operator;
  for (; brick != BrickTree::kRoot; brick = bricks.parent(brick)) {
    const std::string& name = bricks.name(brick);
    if (NamesAStep(name) || name == step_name) continue;
    if (!NamesAnOperator(name))
      return absl::StrCat(WithoutIndexes(name), outermost_operator.empty() ? "" : " > ",
                          outermost_operator);
    outermost_operator = name;
  }
  return outermost_operator.empty() ? "(no brick)" : outermost_operator;
}

// Where the time between a step and the next ends.
int64_t EndOfGap(const Window& step, const Window& next) {
  return std::min(next.start_ns, std::max(step.end_ns, step.until_ns));
}

class Profiler final : public ColumnReader {
 public:
  Profiler(const SteadySteps& steps, std::string step_name, Profile& profile)
      : steps_(steps),
        step_name_(std::move(step_name)),
        profile_(profile),
        weight_(1 / static_cast<double>(std::max<size_t>(steps.ranks, 1))),
        sweeps_(steps.windows.size()) {}

  void OnStart(Walk& walk) override { walk_ = &walk; }

  [[gnu::flatten]] void Read(const Columns& columns) override { columns.ShowTo(*this); }
  bool NeedsHostRows() const override { return false; }

  // Work must be taken in order of time, so what comes before its launch is in no brick.
  void On(const WorkRow& work) {
    const WorkSite& from = *work.site;
    const Site& site = sites_.Get(from, [this, &work] { return Describe(work); });
    if (site.sweep == nullptr) [[unlikely]]
      return;
    Sweep& sweep = *site.sweep;
    if (!from.has_launch() || !sweep.launches.Holds(work.launch_start_ns)) [[unlikely]]
      FindShare(work, sweep);
    if (sweep.share > 0) Count(work, site, sweep.share);
    if (!FinishLoneWork(sweep, work.start_ns)) [[unlikely]]
      Advance(from.process, work.start_ns);
    sweep.running.push_back({work.end_ns, site.budget, site.category, site.cell});
  }

  [[gnu::noinline]] void On(const NoteRow& row) {
    const auto& [process, seen] = row;
    constexpr size_t kMaxCounters = 1 << 16;
    const std::vector<Window>& windows = steps_.windows[process];
    if (seen.note.type != Note::kCounter || !steps_.time.Holds(seen.note.start_ns) ||
        (!windows.empty() && seen.note.start_ns < windows.front().first_launch_ns) ||
        (!steps_.is_whole && seen.note.start_ns >= steps_.next_starts_ns[process]))
      return;
    const std::pair key(std::string(seen.name), process);
    if (const auto known = counters_.find(key); known != counters_.end()) {
      known->second.last_ns = seen.note.start_ns;
      ++known->second.updates;
      known->second.total += Real(seen.note.value);
    } else if (counters_.size() < kMaxCounters) {
      counters_[key] = {seen.note.start_ns, seen.note.start_ns, Real(seen.note.value)};
    }
  }

  void OnEnd() override {
    for (size_t process = 0; process < sweeps_.size(); ++process) Advance(process, INT64_MAX);
    for (size_t i = 0; i < leaders_.size(); ++i) {
      const v1::KernelCode* code =
          leaders_[i].ns > 0 ? walk_->kernels().code(leaders_[i].variant.first) : nullptr;
      if (code == nullptr) continue;
      profile_.cells[i].ptx_hash = code->ptx_hash();
      profile_.cells[i].cubin_hash = code->cubin_hash();
    }
    for (const auto& [key, counter] : counters_) {
      if (counter.last_ns > counter.first_ns)
        profile_.counter_rates[key.first] += RateOf(counter, steps_.windows[key.second]);
    }
  }

 private:
  struct Running {
    int64_t end_ns;
    Profile::Budget budget;
    Category category;
    size_t cell;
  };
  struct Sweep {
    int64_t now_ns = INT64_MIN;
    size_t window = 0;
    size_t stretch = 0;              // That window's, in every Samples.
    Selection::Window inside{0, 0};  // That window's start and end.
    size_t counted = 0;              // The window that ShareOfAStep found last.
    // ShareOfAStep gives `share` for all work that is launched within `launches`.
    double share = 0;
    Selection::Window launches{0, 0};
    std::vector<Running> running;
  };
  // A kernel's code, and its shape without its stream and process.
  using Variant = std::pair<uint32_t, size_t>;
  struct Leader {
    double ns = 0;
    Variant variant = {};
  };
  struct Site {
    Sweep* sweep = nullptr;  // Null if its work does not count.
    Profile::Budget budget = Profile::kCompute;
    Category category = Category::kOther;
    size_t cell = 0;
    Variant variant = {};
    double* variant_ns = nullptr;  // Null unless it is a kernel.
  };
  struct Counter {
    int64_t first_ns = 0;
    int64_t last_ns = 0;
    double first = 0;
    // After its first update.
    double total = 0;
    double updates = 0;
  };

  // A counter that starts late or stops early is spread over all the steady steps.
  double RateOf(const Counter& counter, const std::vector<Window>& windows) const {
    const double updated_ns = Real(WrappingSub(counter.last_ns, counter.first_ns));
    const double steps_ns =
        steps_.is_whole || windows.empty()
            ? 0
            : Real(WrappingSub(windows.back().end_ns, windows.front().start_ns));
    return 1e9 * (steps_ns > updated_ns + updated_ns / counter.updates
                      ? (counter.first + counter.total) / steps_ns
                      : counter.total / updated_ns);
  }

  [[gnu::noinline]] Site Describe(const WorkRow& work) {
    constexpr size_t kMaxVariants = 1 << 20;
    const WorkSite& from = *work.site;
    if (!from.is_on_timeline() || steps_.windows[from.process].empty()) return {};
    const Category kind = from.shape->kind;
    Site site{&sweeps_[from.process], kind == Category::kTransfer        ? Profile::kTransfer
                                      : kind == Category::kCommunication ? Profile::kCommunication
                                                                         : Profile::kCompute};
    site.category = walk_->bricks().CategoryOf(from.brick, kind);
    const std::optional<uint32_t> kernel = from.is_placed ? from.kernel : from.shape->kernel;
    site.cell = CellOf(work, kernel, site);
    if (!kernel || variant_ns_.size() == kMaxVariants) return site;
    v1::Shape plain = from.shape->shape;
    plain.clear_device();
    plain.clear_context();
    plain.clear_stream();
    plain.clear_name();
    site.variant = {*kernel, std::hash<std::string>()(plain.SerializeAsString())};
    site.variant_ns = &variant_ns_[{site.cell, site.variant}];
    return site;
  }

  size_t CellOf(const WorkRow& work, std::optional<uint32_t> kernel, const Site& site) {
    const WorkShape& shape = *work.site->shape;
    const std::tuple key(work.site->brick, kernel.value_or(shape.serial), IsPageable(shape.shape));
    const auto [entry, added] = cells_by_id_.try_emplace(key);
    if (!added) return entry->second;
    const KernelTable& kernels = walk_->kernels();
    Profile::Cell cell;
    cell.name = kernel ? ValidUtf8(kernels.name(*kernel)) : TransferName(shape.shape);
    cell.short_name = kernel ? ValidUtf8(kernels.short_name(*kernel)) : cell.name;
    cell.brick = LabelOf(walk_->bricks(), work.site->brick, step_name_);
    cell.kind = shape.kind;
    cell.category = site.category;
    cell.budget = site.budget;
    cell.is_kernel = kernel.has_value();
    cell.time = Samples(steps_.count);
    cell.first_ns = work.start_ns;
    const auto [named, is_new] =
        cells_by_name_.try_emplace({cell.name, cell.brick}, profile_.cells.size());
    if (is_new) profile_.cells.push_back(std::move(cell));
    leaders_.resize(profile_.cells.size());
    return entry->second = named->second;
  }

  [[gnu::noinline]] void FindShare(const WorkRow& work, Sweep& sweep) {
    const WorkSite& from = *work.site;
    sweep.share = ShareOfAStep(
        from.process, from.has_launch() ? work.launch_start_ns : work.start_ns, from.has_launch());
    sweep.launches = {0, 0};
    const std::vector<Window>& windows = steps_.windows[from.process];
    if (!from.has_launch() || sweep.counted == windows.size()) return;
    const Window& step = windows[sweep.counted];
    if (work.launch_start_ns >= step.first_launch_ns)
      sweep.launches = {step.first_launch_ns, step.last_launch_ns};
  }

  // What an event at this time adds to the mean step. There is one gap fewer than there are steps.
  double ShareOfAStep(size_t process, int64_t time_ns, bool is_launch) {
    const std::vector<Window>& windows = steps_.windows[process];
    const auto end = is_launch ? &Window::last_launch_ns : &Window::end_ns;
    size_t& index = sweeps_[process].counted;
    const auto is_first_to_end_later = [&] {
      return index < windows.size() && time_ns < windows[index].*end &&
             (index == 0 || windows[index - 1].*end <= time_ns);
    };
    if (!is_first_to_end_later()) ++index;
    if (!is_first_to_end_later())
      index = static_cast<size_t>(std::ranges::upper_bound(windows, time_ns, {}, end) -
                                  windows.begin());
    const auto window = windows.begin() + static_cast<ptrdiff_t>(index);
    if (window == windows.end()) return 0;
    if (time_ns >= (is_launch ? window->first_launch_ns : window->start_ns))
      return weight_ / static_cast<double>(steps_.count);
    if (window == windows.begin()) return 0;
    const Window& last = *std::prev(window);
    return time_ns < (is_launch ? last.until_ns : EndOfGap(last, *window))
               ? weight_ / static_cast<double>(steps_.count - 1)
               : 0;
  }

  void Count(const WorkRow& work, const Site& site, double share) {
    Profile::Cell& cell = profile_.cells[site.cell];
    const v1::Shape& shape = work.site->shape->shape;
    cell.calls += share * std::max(1U, shape.copies());
    cell.gpu_ns += share * Real(work.ns);
    if (site.variant_ns == nullptr) return;
    Leader& leader = leaders_[site.cell];
    if ((*site.variant_ns += Real(work.ns) + 1) <= leader.ns) return;
    leader.ns = *site.variant_ns;
    if (leader.variant != site.variant) [[unlikely]]
      Lead(site, shape);
  }

  [[gnu::noinline]] void Lead(const Site& site, const v1::Shape& shape) {
    leaders_[site.cell].variant = site.variant;
    profile_.cells[site.cell].shape = shape;
  }

  // A short cut for Advance, where one piece of work runs and ends by `to_ns` in the current step.
  // Returns false in any other case.
  bool FinishLoneWork(Sweep& sweep, int64_t to_ns) {
    if (sweep.running.size() != 1) return false;
    const Running& work = sweep.running.front();
    if (sweep.now_ns < sweep.inside.start_ns || work.end_ns <= sweep.now_ns ||
        work.end_ns > std::min(to_ns, sweep.inside.end_ns))
      return false;
    const double ns = weight_ * Real(WrappingSub(work.end_ns, sweep.now_ns));
    for (Samples* samples : {&profile_.budget[work.budget], &profile_.cells[work.cell].time,
                             &SamplesOf(work.category)})
      samples->AddToStretch(sweep.stretch, ns);
    sweep.running.clear();
    sweep.now_ns = to_ns;
    return true;
  }

  Samples& SamplesOf(Category category) {
    Samples*& samples = categories_[static_cast<size_t>(category)];
    if (samples == nullptr) [[unlikely]]
      samples = &AddCategory(category);
    return *samples;
  }
  [[gnu::noinline]] Samples& AddCategory(Category category) {
    return profile_.categories.try_emplace(category, steps_.count).first->second;
  }

  [[gnu::noinline]] void Advance(size_t process, int64_t to_ns) {
    Sweep& sweep = sweeps_[process];
    const std::vector<Window>& windows = steps_.windows[process];
    while (sweep.now_ns < to_ns) {
      std::erase_if(sweep.running,
                    [&](const Running& work) { return work.end_ns <= sweep.now_ns; });
      while (sweep.window < windows.size() && windows[sweep.window].end_ns <= sweep.now_ns)
        sweep.stretch = profile_.length.StretchOf(++sweep.window);
      sweep.inside =
          sweep.window < windows.size()
              ? Selection::Window{windows[sweep.window].start_ns, windows[sweep.window].end_ns}
              : Selection::Window{0, 0};
      if (sweep.window == windows.size()) sweep.running.clear();
      if (sweep.running.empty()) break;
      const Window& window = windows[sweep.window];
      const bool is_before = sweep.now_ns < window.start_ns;
      const int64_t gap_end_ns =
          sweep.window > 0 ? EndOfGap(windows[sweep.window - 1], window) : INT64_MIN;
      const bool is_between = sweep.now_ns < gap_end_ns;
      const int64_t next_ns =
          std::min({to_ns,
                    is_between  ? gap_end_ns
                    : is_before ? window.start_ns
                                : window.end_ns,
                    std::ranges::min(sweep.running, {}, &Running::end_ns).end_ns});
      if (!is_before || is_between)
        Share(sweep, Real(WrappingSub(next_ns, sweep.now_ns)), is_between);
      sweep.now_ns = next_ns;
    }
    sweep.now_ns = std::max(sweep.now_ns, to_ns);
  }

  void Share(const Sweep& sweep, double ns, bool is_between_steps) {
    const auto add = [&](Samples& samples, double value) {
      is_between_steps ? samples.AddAfter(sweep.window - 1, value)
                       : samples.AddToStretch(sweep.stretch, value);
    };
    const Profile::Budget first = std::ranges::min(sweep.running, {}, &Running::budget).budget;
    add(profile_.budget[first], weight_ * ns);
    const double each_ns =
        weight_ * ns / Real(std::ranges::count(sweep.running, first, &Running::budget));
    for (const Running& work : sweep.running) {
      if (work.budget != first) continue;
      add(profile_.cells[work.cell].time, each_ns);
      add(SamplesOf(work.category), each_ns);
    }
  }

  const SteadySteps& steps_;
  const std::string step_name_;
  Profile& profile_;
  const double weight_;
  Walk* walk_ = nullptr;
  SiteCache<Site> sites_;
  std::array<Samples*, kCategoryNames.size()> categories_ = {};
  std::vector<Sweep> sweeps_;
  absl::flat_hash_map<std::tuple<uint32_t, uint32_t, bool>, size_t> cells_by_id_;
  absl::flat_hash_map<std::pair<std::string, std::string>, size_t> cells_by_name_;
  absl::node_hash_map<std::pair<size_t, Variant>, double> variant_ns_;  // By cell first.
  std::vector<Leader> leaders_;  // By cell: the variant with the most time.
  std::map<std::pair<std::string, size_t>, Counter> counters_;
};

void MeasureLengths(const SteadySteps& steps, Profile& profile) {
  std::vector<double> lengths(steps.count);
  profile.length = Samples(steps.count);
  profile.between = Samples(steps.count);
  const auto ranks = static_cast<double>(steps.ranks);
  for (const std::vector<Window>& windows : steps.windows) {
    for (size_t i = 0; i < windows.size(); ++i) {
      lengths[i] += Real(WrappingSub(windows[i].end_ns, windows[i].start_ns)) / ranks;
      if (i > 0)
        profile.between.AddAfter(
            i - 1,
            Real(WrappingSub(EndOfGap(windows[i - 1], windows[i]), windows[i - 1].end_ns)) / ranks);
    }
  }
  for (size_t i = 0; i < lengths.size(); ++i) profile.length.Add(i, lengths[i]);
  const double mean = profile.length.Mean();
  double squares = 0;
  for (const double length : lengths) squares += std::pow(length - mean, 2);
  if (steps.count > 1 && mean > 0)
    profile.cv = std::sqrt(squares / static_cast<double>(steps.count)) / mean;
  profile.length.Add(profile.between);
}

}  // namespace

Profile Profile::Measure(const RunReader& run, const SteadySteps& steps,
                         const ReportRequest& request) {
  Profile blank;
  blank.steps = steps.count;
  blank.first_step = steps.first;
  blank.warm_up = steps.warm_up;
  blank.ranks = steps.ranks;
  blank.is_whole = steps.is_whole;
  blank.holds_most_work = steps.holds_most_work;
  blank.budget.fill(Samples(steps.count));
  MeasureLengths(steps, blank);
  Profile profile;
  ReadWithLaunches(run, steps.time, [&](const RunReader& part) {
    profile = blank;
    Profiler profiler(steps, request.step_name, profile);
    Walk walk(part, request.rules, steps.selection);
    walk.Read({&profiler});
    return walk.backlog_end_ns();
  });
  std::erase_if(profile.cells,
                [](const Cell& cell) { return cell.calls == 0 && cell.time.Mean() == 0; });
  return profile;
}

}  // namespace brick
