#include "collector/analysis/diff/gate.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/strings/strip.h>

#include <algorithm>

#include "collector/analysis/findings/issue.h"
#include "collector/analysis/names/brick_rules.h"
#include "collector/analysis/names/vocabulary.h"
#include "collector/base/utf8.h"
#include "collector/trace/model/versions.h"

namespace brick {
namespace {

using enum GateRule::Type;
using Report = v1::Report;
// A rule's measured value, or why it cannot be measured.
using Measured = absl::StatusOr<double>;

// Rounding must not decide a rule.
constexpr double kSlack = 1e-9;
constexpr const char* kSteps = "steps";

template <typename... Words>
absl::Status Cannot(const Words&... words) {
  return absl::FailedPreconditionError(absl::StrCat(words...));
}

absl::Status NoSteps() { return Cannot("no steps were found: name their ranges with --step-name"); }

// The figures that a rule rests on.
Figures FiguresOf(GateRule::Type type) {
  switch (type) {
    case kMaxBrickTime:
      return figure::kTotals | figure::kBricks;
    case kMaxKernelTime:
    case kMaxSyncs:
    case kMaxCopies:
      return figure::kTotals;
    case kMaxCategoryShare:
    case kNoUnexpectedHotspots:
      return figure::kTotals | figure::kShares | figure::kBricks;
    case kMaxIdleShare:
      return figure::kIdle | figure::kSteps;
    case kMaxMemory:
      return figure::kMemory;
    default:
      return figure::kSteps;
  }
}

// No rule holds for a job of which a part is missing or failed.
absl::Status Usable(const Profile& profile, const std::string& step_name, GateRule::Type type) {
  if (profile.is_whole && !step_name.empty()) return Cannot("no range is named '", step_name, "'");
  const Report::Issue* issue =
      Invalidating(profile.report, figure::kCompleteness | FiguresOf(type));
  return issue == nullptr ? absl::OkStatus() : Cannot(absl::StripSuffix(issue->text(), "."));
}

Measured RateOf(const Profile& profile, const std::string& step_name, const std::string& counter) {
  if (absl::Status status = Usable(profile, step_name, kMinRate); !status.ok()) return status;
  const bool is_declared =
      std::ranges::count(profile.report.counters(), counter, &Report::Counter::name) > 0;
  if (counter.empty() || (counter == kSteps && !is_declared)) {
    const std::optional<double> rate = profile.StepsPerSecond();
    return rate ? Measured(*rate) : NoSteps();
  }
  const auto rate = profile.counter_rates.find(counter);
  if (rate != profile.counter_rates.end()) return rate->second;
  return is_declared ? Cannot("the counter '", counter, "' needs two updates after the warm-up")
                     : Cannot("there is no counter named '", counter, "'");
}

RuleUnit UnitOf(GateRule::Type type) {
  switch (type) {
    case kMinRate:
      return RuleUnit::kPerS;
    case kMinSpeedup:
    case kStretchSpeedup:
      return RuleUnit::kTimes;
    case kMaxBrickTime:
    case kMaxKernelTime:
      return RuleUnit::kNs;
    case kMaxMemory:
      return RuleUnit::kBytes;
    case kMaxSyncs:
    case kMaxCopies:
    case kNoUnexpectedHotspots:
      return RuleUnit::kCount;
    default:
      return RuleUnit::kShare;
  }
}

void Judge(const GateRule& rule, const std::string& subject, const Measured& measured,
           v1::Check::Rule& row) {
  row.set_rule(GateRule::kSyntax[rule.type].name);
  if (!subject.empty()) row.set_subject(ValidUtf8(subject));
  row.set_limit(rule.limit);
  row.set_unit(WordFor(UnitOf(rule.type)));
  measured.ok() ? row.set_measured(*measured)
                : row.set_reason(ValidUtf8(measured.status().message()));
  const bool is_minimum =
      rule.type == kMinRate || rule.type == kMinSpeedup || rule.type == kStretchSpeedup;
  const double slack = kSlack * std::max(rule.limit, 1.0);
  const bool holds = measured.ok() && (is_minimum ? *measured >= rule.limit - slack
                                                  : *measured <= rule.limit + slack);
  row.set_status(rule.type == kStretchSpeedup
                     ? (holds ? WordFor(RuleStatus::kMet) : WordFor(RuleStatus::kPending))
                 : holds ? WordFor(RuleStatus::kPass)
                         : WordFor(RuleStatus::kFail));
}

// The figures of the steady steps, or of the whole run if it has none.
class Measurer {
 public:
  Measurer(const Profile& profile, const Report& steady) : profile_(profile), steady_(steady) {}

  // It may say what it measured.
  Measured Measure(const GateRule& rule, std::string& note) const {
    if (rule.type == kMaxCv) return Variation();
    if (rule.type == kMaxMemory) return PeakBytes();
    if (steady_.kinds().empty()) return Cannot("the run has no GPU work");
    const Report::Totals& totals = steady_.totals();
    switch (rule.type) {
      case kMaxBrickTime:
        return PerStep(BrickNs(rule.subject));
      case kMaxKernelTime:
        return PerStep(KernelNs(rule.subject, note));
      case kMaxCategoryShare: {
        const auto row =
            std::ranges::find(steady_.categories(), rule.subject, &Report::Share::name);
        if (row != steady_.categories().end()) return row->percent() / 100;
        if (std::ranges::count(steady_.kinds(), rule.subject, &Report::Share::name) > 0)
          note = "kernels of this kind ran, but their ranges give them other categories";
        return 0;
      }
      case kMaxIdleShare:
        return IdleShare();
      case kMaxSyncs:
        if (steady_.calls().empty()) return Cannot("the trace has no CUDA calls");
        return PerStep(Real(totals.sync_count() + totals.implicit_sync_count()));
      case kMaxCopies:
        return PerStep(Real(totals.memcpy_count()));
      default:
        return UnexpectedHotspots(note);
    }
  }

 private:
  Measured PerStep(const Measured& total) const {
    if (profile_.is_whole) return NoSteps();
    return total.ok() ? Measured(*total / static_cast<double>(profile_.steps * profile_.ranks))
                      : total;
  }

  Measured Variation() const {
    if (profile_.is_whole) return NoSteps();
    return profile_.cv ? Measured(*profile_.cv) : Cannot("it needs two steady steps");
  }

  Measured PeakBytes() const {
    Measured peak = Cannot("the run has no allocations on record");
    for (const Report::Device& device : profile_.report.devices()) {
      if (device.has_memory())
        peak = std::max(peak.value_or(0), Real(device.memory().peak_bytes()));
    }
    return peak;
  }

  // A brick inside another of its name counts once.
  Measured BrickNs(const std::string& name) const {
    const auto is_named = [&](const std::string& brick) {
      return absl::EqualsIgnoreCase(brick, name) ||
             absl::EqualsIgnoreCase(WithoutIndexes(brick), name);
    };
    Measured ns = Cannot("no brick of the steady steps is named '", name, "'");
    for (const Report::Brick& brick : steady_.bricks()) {
      if (is_named(*brick.path().rbegin()) && std::ranges::count_if(brick.path(), is_named) == 1)
        ns = ns.value_or(0) + Real(brick.gpu_ns());
    }
    return ns.value_or(1) > 0 ? ns : Cannot("the brick '", name, "' launches no GPU work");
  }

  Measured KernelNs(const std::string& text, std::string& note) const {
    Measured ns = Cannot("no kernel of the steady steps has '", text, "' in its name");
    int count = 0;
    for (const Report::Kernel& kernel : steady_.kernels()) {
      if (!absl::StrContains(absl::AsciiStrToLower(kernel.name() + "\n" + kernel.short_name()),
                             absl::AsciiStrToLower(text)))
        continue;
      ns = ns.value_or(0) + Real(kernel.total_ns());
      if (++count > 1) note = absl::StrCat("the sum of ", count, " kernels");
    }
    return ns;
  }

  Measured IdleShare() const {
    if (!profile_.is_whole && profile_.length.Mean() > 0)
      return std::max(0.0, profile_.Idle().Mean() / profile_.length.Mean());
    double idle_ns = 0;
    double span_ns = 0;
    for (const Report::Device& device : steady_.devices()) {
      idle_ns += Real(device.idle_ns());
      span_ns += Real(device.span_ns());
    }
    return span_ns > 0 ? Measured(idle_ns / span_ns) : Cannot("the GPU work takes no time");
  }

  Measured UnexpectedHotspots(std::string& note) const {
    std::vector<std::string> names;
    for (const Report::Hotspot& hotspot : steady_.hotspots()) {
      if (hotspot.expected()) continue;
      std::string name = hotspot.name();
      if (const auto kernel = std::ranges::find(steady_.kernels(), name, &Report::Kernel::name);
          hotspot.scope() == HotspotScope::kKernel && kernel != steady_.kernels().end())
        name = kernel->short_name();
      if (hotspot.scope() != HotspotScope::kLaunch) name = absl::StrCat(hotspot.scope(), " ", name);
      names.push_back(absl::StrFormat("%s (%.0f%%)", name, hotspot.percent()));
    }
    note = absl::StrJoin(names, ", ");
    return static_cast<double>(names.size());
  }

  const Profile& profile_;
  const Report& steady_;
};

Measured AgainstBaseline(const GateRule& rule, const Measured& own, const Measured& other) {
  if (!own.ok()) return own;
  if (!other.ok()) return Cannot("in the baseline, ", other.status().message());
  if (*own <= 0 || *other <= 0) return Cannot("a rate is not above 0");
  return rule.type == kMaxRegression ? *other / *own - 1 : *own / *other;
}

void AddWarnings(const Profile& profile, const Gate& gate,
                 const std::vector<std::optional<Profile>>& baselines, v1::Check& check) {
  const auto warn = [&](const auto&... words) {
    check.add_warnings(ValidUtf8(absl::StrCat(words...)));
  };
  for (const std::string& warning : profile.Warnings()) warn("the run: ", warning);
  for (size_t i = 0; i < baselines.size(); ++i) {
    const std::optional<Profile>& baseline = baselines[i];
    if (!baseline) continue;
    const std::string name = "the baseline " + gate.baselines[i].name;
    if (baseline->DeviceNames() != profile.DeviceNames()) warn(name, " ran on other GPUs");
    for (const std::string& warning : baseline->Warnings()) warn(name, ": ", warning);
  }
  constexpr size_t kFewSteps = 5;
  if (!profile.is_whole && profile.steps < kFewSteps)
    warn("the figures are from only ", profile.steps, " steady step",
         profile.steps == 1 ? "" : "s");
}

}  // namespace

absl::StatusOr<v1::Check> CheckRun(const RunReader& run, const ReportRequest& request,
                                   const Gate& gate,
                                   const std::vector<std::optional<Profile>>& baselines) {
  // Steps that are not there fail the rules, and are no error.
  const absl::StatusOr<Profile> profile =
      Profile::Of(run, request, Profile::Counting::kStepsIfNamed);
  if (!profile.ok()) return profile.status();
  const absl::StatusOr<Report> steady =
      profile->is_whole
          ? profile->report
          : AnalyzeSteps(run, request, profile->first_step, profile->steps, profile->summary.get());
  if (!steady.ok()) return steady.status();

  v1::Check check;
  check.set_schema_version(kSchemaVersion);
  if (!profile->is_whole) {
    check.set_steps(static_cast<int64_t>(profile->steps));
    check.set_warm_up_steps(static_cast<int64_t>(profile->warm_up));
  }
  *check.mutable_issues() = profile->report.quality().issues();
  const auto own_rate = [&](const std::string& counter) {
    Measured rate = RateOf(*profile, request.step_name, counter);
    for (const std::optional<Profile>& baseline : baselines) {
      const std::string why = baseline && rate.ok() ? profile->WhyNotComparable(*baseline) : "";
      if (!why.empty()) return Measured(Cannot(why));
    }
    return rate;
  };
  for (const GateRule& rule : gate.rules) {
    if (rule.type == kMinRate) {
      const std::string& counter = rule.subject.empty() ? gate.counter : rule.subject;
      Judge(rule, counter.empty() ? kSteps : counter, own_rate(counter), *check.add_rules());
    } else if (rule.type == kMinSpeedup || rule.type == kMaxRegression ||
               rule.type == kStretchSpeedup) {
      if (baselines.empty())
        Judge(rule, "", Cannot("there is no baseline: give one with --baseline"),
              *check.add_rules());
      for (size_t i = 0; i < baselines.size(); ++i) {
        const std::optional<Profile>& baseline = baselines[i];
        const Measured other = baseline ? RateOf(*baseline, request.step_name, gate.counter)
                                        : Measured(gate.baselines[i].rate.value_or(0));
        Judge(rule, gate.baselines[i].name, AgainstBaseline(rule, own_rate(gate.counter), other),
              *check.add_rules());
      }
    } else {
      const absl::Status usable = Usable(*profile, request.step_name, rule.type);
      std::string note;
      v1::Check::Rule& row = *check.add_rules();
      Judge(rule, rule.subject,
            usable.ok() ? Measurer(*profile, *steady).Measure(rule, note) : usable, row);
      if (!row.has_reason() && !note.empty()) row.set_reason(note);
    }
  }
  // A goal that is only reported does not excuse a job that failed.
  if (Invalidating(profile->report, figure::kCompleteness) != nullptr) {
    for (v1::Check::Rule& row : *check.mutable_rules()) row.set_status(WordFor(RuleStatus::kFail));
  }
  check.set_passed(std::ranges::count(check.rules(), std::string(WordFor(RuleStatus::kFail)),
                                      &v1::Check::Rule::status) == 0);
  AddWarnings(*profile, gate, baselines, check);
  return check;
}

}  // namespace brick
