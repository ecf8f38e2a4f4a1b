#include "collector/analysis/diff/diff.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "collector/analysis/diff/matching.h"
#include "collector/analysis/findings/issue.h"
#include "collector/analysis/names/vocabulary.h"
#include "collector/base/figures.h"
#include "collector/trace/model/versions.h"

namespace brick {
namespace {

using Cell = Profile::Cell;
using Change = v1::Diff::Change;

constexpr double kConfidence = 0.99;
// There are many parts, so each needs more to stand out.
constexpr double kPartConfidence = 0.999;
constexpr double kLeastShareOfStep = 0.001;
constexpr double kLeastShareOfItself = 0.02;
constexpr double kEqualNs = 1e-3;
constexpr size_t kFewSteps = 5;
// An interval that holds 0 says "no change" only within this many times the least change that
// counts.
constexpr double kWidestInLeastChanges = 5;
constexpr const char* kIdle = "idle";
// In the order of Profile::Budget.
constexpr std::array kBudgetNames = {"compute", "communication", "transfer"};

std::string Duration(double ns) { return FormatDuration(std::llround(ns)); }

bool Differs(double a, double b, double share) { return std::abs(a - b) > share * std::max(a, b); }

void Describe(const Profile& profile, const std::string& name, v1::Diff::Run& run) {
  run.set_file(name);
  for (const std::string& device : profile.DeviceNames()) run.add_devices(device);
  run.set_ranks(static_cast<int64_t>(profile.ranks));
  *run.mutable_issues() = profile.report.quality().issues();
  if (profile.is_whole) return;
  run.set_steps(static_cast<int64_t>(profile.steps));
  run.set_warm_up_steps(static_cast<int64_t>(profile.warm_up));
  run.set_step_source(profile.report.steps().source());
  if (profile.cv) run.set_cv(*profile.cv);
  if (profile.steps > 1) run.set_between_steps_ns(profile.between.Mean());
}

void Describe(const std::vector<const Cell*>& cells, v1::Diff::Launches& row) {
  const Cell& main = *cells.front();
  double gpu_ns = 0;
  for (const Cell* cell : cells) {
    row.set_calls(row.calls() + cell->calls);
    gpu_ns += cell->gpu_ns;
  }
  if (row.calls() > 0) row.set_mean_ns(gpu_ns / row.calls());
  row.set_calls(std::round(row.calls() * 1e6) / 1e6);
  row.set_name(main.name);
  row.set_short_name(main.short_name);
  *row.mutable_grid() = main.shape.grid();
  *row.mutable_block() = main.shape.block();
  if (main.shape.registers() != 0) row.set_registers(main.shape.registers());
  if (!main.shape.grid().empty()) row.set_shared_bytes(main.shape.shared_bytes());
  if (!main.ptx_hash.empty()) row.set_ptx_hash(main.ptx_hash);
  if (!main.cubin_hash.empty()) row.set_cubin_hash(main.cubin_hash);
  if (main.intensity) row.set_intensity(*main.intensity);
}

// What one of the runs does not know has not changed.
void NoteChanges(v1::Diff::Kernel& row) {
  const v1::Diff::Launches& a = row.before();
  const v1::Diff::Launches& b = row.after();
  const auto other = [](const auto& x, const auto& y) {
    return !x.empty() && !y.empty() && !std::ranges::equal(x, y);
  };
  const bool has_ptx = a.has_ptx_hash() && b.has_ptx_hash();
  for (const auto& [what, has_changed] :
       {std::pair{LaunchChange::kCalls, Differs(a.calls(), b.calls(), 0.01)},
        {LaunchChange::kGrid, other(a.grid(), b.grid())},
        {LaunchChange::kBlock, other(a.block(), b.block())},
        {LaunchChange::kRegisters,
         a.has_registers() && b.has_registers() && a.registers() != b.registers()},
        {LaunchChange::kSharedBytes,
         a.has_shared_bytes() && b.has_shared_bytes() && a.shared_bytes() != b.shared_bytes()},
        {LaunchChange::kCode,
         has_ptx ? a.ptx_hash() != b.ptx_hash() : other(a.cubin_hash(), b.cubin_hash())},
        {LaunchChange::kIntensity,
         a.has_intensity() && b.has_intensity() && Differs(a.intensity(), b.intensity(), 0.05)}}) {
    if (has_changed) row.add_changed(WordFor(what));
  }
}

template <typename Rows, typename Projection>
void SortLargestFirst(Rows& rows, Projection change_of) {
  const auto key = [&](const auto* row) {
    const Change& change = change_of(*row);
    return std::tuple(-std::abs(change.change_ns()), -change.after_ns(), change.name());
  };
  std::sort(rows.pointer_begin(), rows.pointer_end(),
            [&](const auto* a, const auto* b) { return key(a) < key(b); });
}

Change ChangeOf(const std::string& name, const Samples& a, const Samples& b, double confidence,
                double least_ns) {
  Change change;
  change.set_name(name);
  change.set_before_ns(a.Mean());
  change.set_after_ns(b.Mean());
  const double change_ns = b.Mean() - a.Mean();
  change.set_change_ns(std::abs(change_ns) < kEqualNs ? 0 : change_ns);
  if (const std::optional<double> margin = Margin(a, b, confidence)) change.set_margin_ns(*margin);
  if (change.has_margin_ns() || change.change_ns() == 0)
    change.set_significant(std::abs(change.change_ns()) > std::max(change.margin_ns(), least_ns));
  return change;
}

class Differ {
 public:
  Differ(const Profile& before, const Profile& after) : before_(before), after_(after) {}

  // What a run lacks takes no time in any of its steps.
  Change Part(const std::string& name, Samples a, Samples b) const {
    a.Add(Samples(before_.steps));
    b.Add(Samples(after_.steps));
    return ChangeOf(
        name, a, b, kPartConfidence,
        std::max(kLeastShareOfStep * before_.length.Mean(), kLeastShareOfItself * a.Mean()));
  }

  void AddParts(v1::Diff& diff) const {
    const Change idle = Part(kIdle, before_.Idle(), after_.Idle());
    for (size_t i = 0; i < kBudgetNames.size(); ++i)
      *diff.add_budget() = Part(kBudgetNames[i], before_.budget[i], after_.budget[i]);
    *diff.add_budget() = idle;

    using Parts = std::map<std::string, std::pair<Samples, Samples>>;
    Parts categories;
    Parts bricks;
    for (const auto& [category, time] : before_.categories)
      categories[std::string(NameOf(category))].first = time;
    for (const auto& [category, time] : after_.categories)
      categories[std::string(NameOf(category))].second = time;
    for (const Cell& cell : before_.cells) bricks[cell.brick].first.Add(cell.time);
    for (const Cell& cell : after_.cells) bricks[cell.brick].second.Add(cell.time);
    for (const auto& [parts, rows] :
         {std::pair{&categories, diff.mutable_categories()}, {&bricks, diff.mutable_bricks()}}) {
      for (const auto& [name, times] : *parts) *rows->Add() = Part(name, times.first, times.second);
      (*rows->Add() = idle).set_name("(idle)");
      SortLargestFirst(*rows, std::identity());
    }
    for (const Match& match : MatchKernels(before_, after_)) AddKernel(match, *diff.add_kernels());
    v1::Diff::Kernel& row = *diff.add_kernels();
    row.set_status(WordFor(KernelStatus::kIdle));
    row.set_budget(kIdle);
    (*row.mutable_time() = idle).set_name("(idle)");
    SortLargestFirst(*diff.mutable_kernels(), std::mem_fn(&v1::Diff::Kernel::time));
  }

  void AddWarnings(v1::Diff& diff) const {
    const auto warn = [&](const auto&... words) { diff.add_warnings(absl::StrCat(words...)); };
    const auto gpus = [](const Profile& profile) {
      const std::vector<std::string> names = profile.DeviceNames();
      const std::set<std::string> kinds(names.begin(), names.end());
      return names.empty() ? "none" : absl::StrCat(names.size(), " x ", absl::StrJoin(kinds, ", "));
    };
    if (gpus(before_) != gpus(after_))
      warn("the GPUs differ: ", gpus(before_), " before, and ", gpus(after_), " after");
    const std::vector<std::string> of_before = before_.Warnings();
    const std::vector<std::string> of_after = after_.Warnings();
    for (const std::string& text : of_before)
      warn(std::ranges::count(of_after, text) > 0 ? "both runs" : diff.before().file(), ": ", text);
    for (const std::string& text : of_after) {
      if (std::ranges::count(of_before, text) == 0) warn(diff.after().file(), ": ", text);
    }
    for (const auto& [profile, run] :
         {std::pair{&before_, &diff.before()}, {&after_, &diff.after()}}) {
      if (profile->is_whole) continue;
      if (profile->steps < kFewSteps)
        warn(run->file(), " has ", Counted(run->steps(), "steady step", "steady steps"),
             ", which is too few to judge well: record 20 or more");
      if (!profile->holds_most_work)
        warn("most of the work in ", run->file(),
             " is outside its steps, and only what lies between them is compared");
    }
    if (before_.is_whole)
      warn("whole runs are compared, as ",
           before_.report.steps().has_count() ? diff.after().file() : diff.before().file(),
           " has no steps. Name their ranges with --step-name");
    if (diff.before().step_source() != diff.after().step_source())
      warn("the steps come from ", diff.before().step_source(), " before and from ",
           diff.after().step_source(), " after, and may not be the same unit of work");
  }

 private:
  void AddKernel(const Match& match, v1::Diff::Kernel& row) const {
    Samples a;
    Samples b;
    std::map<std::string, double> by_brick;
    for (const auto& [cells, time, sign] :
         {std::tuple{&match.before, &a, -1}, {&match.after, &b, 1}}) {
      for (const Cell* cell : *cells) {
        time->Add(cell->time);
        by_brick[cell->brick] += sign * cell->time.Mean();
      }
    }
    if (!match.before.empty()) Describe(match.before, *row.mutable_before());
    if (!match.after.empty()) Describe(match.after, *row.mutable_after());
    *row.mutable_time() = Part((row.has_after() ? row.after() : row.before()).short_name(), a, b);
    row.set_brick(std::ranges::max_element(by_brick, {}, [](const auto& entry) {
                    return std::abs(entry.second);
                  })->first);
    for (const auto* cells : {&match.before, &match.after}) {
      const auto cell = std::ranges::find(*cells, row.brick(), &Cell::brick);
      if (cell == cells->end()) continue;
      row.set_category(std::string(NameOf((*cell)->category)));
      row.set_budget(kBudgetNames[(*cell)->budget]);
    }
    if (!row.has_before() || !row.has_after())
      return row.set_status(row.has_after() ? WordFor(KernelStatus::kNew)
                                            : WordFor(KernelStatus::kVanished));
    row.set_status(IsSameKernel(row.before().name(), row.after().name())
                       ? WordFor(KernelStatus::kSame)
                       : WordFor(KernelStatus::kRenamed));
    NoteChanges(row);
  }

  const Profile& before_;
  const Profile& after_;
};

// The part that moved most in the whole's direction, and is no noise itself if any such part is.
std::string Blame(v1::Diff& diff) {
  const double whole_ns = diff.time().change_ns();
  v1::Diff::Kernel* cause = nullptr;
  for (v1::Diff::Kernel& row : *diff.mutable_kernels()) {
    if (row.time().change_ns() * whole_ns <= 0) continue;
    if (cause == nullptr) cause = &row;
    if (!row.time().significant()) continue;
    if (2 * std::abs(row.time().change_ns()) >= std::abs(cause->time().change_ns())) cause = &row;
    break;
  }
  if (cause == nullptr) return "";
  diff.set_cause(cause->time().name());
  cause->mutable_time()->set_holds_cause(true);
  const bool is_idle = cause->status() == kIdle;
  for (const auto& [parts, name] :
       {std::pair{diff.mutable_budget(), cause->budget()},
        {diff.mutable_categories(), is_idle ? diff.cause() : cause->category()},
        {diff.mutable_bricks(), is_idle ? diff.cause() : cause->brick()}}) {
    for (Change& part : *parts) part.set_holds_cause(part.name() == name);
  }
  const double ns = cause->time().change_ns();
  return absl::StrCat(
      " The largest change is in ", is_idle ? "idle time" : cause->time().name(),
      cause->status() == KernelStatus::kNew        ? " (new)"
      : cause->status() == KernelStatus::kVanished ? " (gone)"
                                                   : "",
      cause->brick().empty() || cause->brick().starts_with('(') ? "" : " in " + cause->brick(),
      ": ", Duration(std::abs(ns)), ns > 0 ? " more." : " less.");
}

// How many steps would tell, if these show no change and yet leave room for a large one.
std::optional<int64_t> StepsNeeded(const Profile& before, const Profile& after, const Change& time,
                                   double min_change) {
  constexpr double kEnoughSteps = 20;
  constexpr double kMostSteps = 1e12;
  const double widest_ns =
      kWidestInLeastChanges * std::max(min_change, kLeastShareOfStep) * time.before_ns();
  const double size_ns = std::abs(time.change_ns());
  // Only the same measurements are exactly equal.
  if (size_ns == 0 || size_ns > time.margin_ns() || size_ns + time.margin_ns() <= widest_ns)
    return std::nullopt;
  const double steps =
      std::min(kMostSteps,
               std::max({kEnoughSteps, 2 * static_cast<double>(std::min(before.steps, after.steps)),
                         StepsForMargin(before.length, after.length, kConfidence, widest_ns / 2)}));
  const double unit = std::pow(10, std::floor(std::log10(steps)));
  return std::llround(std::ceil(steps / unit) * unit);
}

// Says instead of a verdict why the steps of one of the runs cannot be trusted. Returns whether so.
bool RefuseToJudge(const Profile& before, const Profile& after, v1::Diff& diff) {
  const v1::Report::Issue* of_before = Invalidating(before.report, figure::kSteps);
  const v1::Report::Issue* of_after = Invalidating(after.report, figure::kSteps);
  std::string reasons;
  if (of_before != nullptr && of_after != nullptr && of_before->text() == of_after->text()) {
    reasons = "Both runs: " + of_after->text() + " ";
  } else {
    for (const auto& [issue, run] :
         {std::pair{of_after, &diff.after()}, {of_before, &diff.before()}}) {
      if (issue != nullptr) absl::StrAppend(&reasons, run->file(), ": ", issue->text(), " ");
    }
  }
  if (const std::string why = before.WhyNotComparable(after); reasons.empty() && !why.empty())
    reasons = absl::StrCat("The runs are not alike: ", why, ". ");
  if (reasons.empty()) return false;
  diff.set_verdict(WordFor(DiffVerdict::kUnknown));
  diff.set_text(reasons + "So the times cannot be compared. The tables show them as recorded.");
  diff.mutable_time()->clear_significant();
  return true;
}

void Judge(const Profile& before, const Profile& after, double min_change, v1::Diff& diff) {
  const auto blame = [&] {
    constexpr Figures kParts = figure::kTotals | figure::kIdle;
    return Invalidating(before.report, kParts) == nullptr &&
                   Invalidating(after.report, kParts) == nullptr
               ? Blame(diff)
               : " The parts cannot be trusted: see the warnings.";
  };
  if (const std::optional<int64_t> steps = StepsNeeded(before, after, diff.time(), min_change)) {
    diff.set_steps_needed(*steps);
    diff.mutable_time()->clear_significant();
  }
  const Change& time = diff.time();
  const auto percent = [&](double ns) { return 100 * ns / time.before_ns(); };
  std::string text = absl::StrCat(Duration(time.before_ns()), " to ", Duration(time.after_ns()),
                                  " a ", diff.unit());
  if (time.before_ns() > 0) {
    diff.set_percent(percent(time.change_ns()));
    absl::StrAppendFormat(&text, ", %+.1f%%", diff.percent());
  }
  if (time.before_ns() > 0 && time.has_margin_ns()) {
    diff.set_low_percent(std::max(-100.0, percent(time.change_ns() - time.margin_ns())));
    diff.set_high_percent(percent(time.change_ns() + time.margin_ns()));
    absl::StrAppendFormat(&text, " (%.0f%% interval: %+.1f%% to %+.1f%%)", 100 * kConfidence,
                          diff.low_percent(), diff.high_percent());
  }
  text += ".";
  diff.set_verdict(WordFor(!time.has_significant() ? DiffVerdict::kUnknown
                           : !time.significant()   ? DiffVerdict::kUnchanged
                           : time.change_ns() > 0  ? DiffVerdict::kSlower
                                                   : DiffVerdict::kFaster));
  if (diff.has_steps_needed()) {
    absl::StrAppend(&text, " That is too noisy: record about ", FormatCount(diff.steps_needed()),
                    " steps.", blame());
  } else if (diff.verdict() == DiffVerdict::kUnknown) {
    text += " One measurement cannot tell a change from noise." + blame();
  } else if (diff.verdict() != DiffVerdict::kUnchanged) {
    text += blame();
  } else if (std::abs(time.change_ns()) > time.margin_ns()) {
    absl::StrAppendFormat(&text, " That is under %g%%, which is noise from one run to the next.",
                          100 * min_change);
  } else if (time.change_ns() != 0) {
    text += " That is within the noise.";
  }
  const Change between = ChangeOf("", before.between, after.between, kConfidence,
                                  std::max(min_change, kLeastShareOfStep) * time.before_ns());
  if (between.significant())
    absl::StrAppend(&text, " The time between steps, which is included, went from ",
                    Duration(between.before_ns()), " to ", Duration(between.after_ns()), ".");
  diff.set_text(text);
}

}  // namespace

v1::Diff DiffProfiles(const Profile& before, const std::string& before_name, const Profile& after,
                      const std::string& after_name, double min_change) {
  v1::Diff diff;
  diff.set_schema_version(kSchemaVersion);
  diff.set_unit(before.is_whole ? "run" : "step");
  diff.set_confidence(kConfidence);
  Describe(before, before_name, *diff.mutable_before());
  Describe(after, after_name, *diff.mutable_after());
  const Differ differ(before, after);
  *diff.mutable_time() = ChangeOf(diff.unit(), before.length, after.length, kConfidence,
                                  min_change * before.length.Mean());
  differ.AddParts(diff);
  differ.AddWarnings(diff);
  if (!RefuseToJudge(before, after, diff)) Judge(before, after, min_change, diff);
  return diff;
}

}  // namespace brick
