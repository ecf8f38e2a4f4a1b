#include "collector/analysis/diff/profile.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <utility>

#include "collector/analysis/findings/issue.h"
#include "collector/analysis/report/long_run.h"
#include "collector/analysis/report/render.h"
#include "collector/analysis/report/stored_summary.h"
#include "collector/base/binary.h"

namespace brick {
namespace {

struct ProfileEnums {
  bool operator()(std::type_identity<Category> /*type*/, size_t value) const {
    return value < kCategoryNames.size();
  }
  bool operator()(std::type_identity<Profile::Budget> /*type*/, size_t value) const {
    return value < Profile::kBudgets;
  }
};

std::optional<Profile> ReadStoredProfile(const RunReader& run, const ReportRequest& request) {
  if (!AsksWhatIsStored(run.index(), request)) return std::nullopt;
  const std::string bytes = run.ReadStored(StoredPart::kProfile);
  ProfileEnums enums;
  Profile profile;
  return BinaryReader(bytes, enums).Read(profile) ? std::optional(std::move(profile))
                                                  : std::nullopt;
}

void DescribeCells(Profile& profile) {
  absl::flat_hash_map<absl::string_view, double> intensities;
  for (const v1::Report::Intensity& row : profile.report.intensity()) {
    if (row.has_macro_intensity()) intensities.try_emplace(row.name(), row.macro_intensity());
  }
  absl::flat_hash_map<absl::string_view, absl::string_view> short_names;
  for (const v1::Report::Kernel& row : profile.report.kernels())
    short_names.try_emplace(row.name(), row.short_name());
  for (Profile::Cell& cell : profile.cells) {
    if (const auto known = short_names.find(cell.name); known != short_names.end())
      cell.short_name = std::string(known->second);
    if (const auto known = intensities.find(cell.name); known != intensities.end())
      cell.intensity = known->second;
  }
}

// The pass that summarises a long run finds its steps too.
Profile MeasureLongRun(const RunReader& run, ReportRequest request) {
  SteadySteps steady;
  const auto on_steps = [&](const std::vector<Steps>& all) {
    steady = SteadySteps::Among(run.index(), all);
  };
  const auto summary =
      std::make_shared<RunSummary>(SummariseLongRun(run, request, {.on_steps = on_steps}));
  if (steady.count == 0) steady = SteadySteps::Whole(run, request).value();
  Profile profile = Profile::Measure(run, steady, request);
  PtxResults results;
  request.judges_steps = request.predicts = false;
  profile.report = Render(run, *summary, request, results);
  profile.summary = summary;
  DescribeCells(profile);
  return profile;
}

}  // namespace

absl::StatusOr<Profile> Profile::Of(const RunReader& run, ReportRequest request,
                                    Counting counting) {
  if (counting != Counting::kWhole && !run.index().summary && run.index().IsLong() &&
      AsksWhatIsStored(run.index(), request))
    return MeasureLongRun(run, request);
  std::optional<Profile> profile = ReadStoredProfile(run, request);
  if (!profile || (counting == Counting::kWhole && !profile->is_whole)) {
    const absl::StatusOr<SteadySteps> steps = counting == Counting::kWhole
                                                  ? SteadySteps::Whole(run, request)
                                                  : SteadySteps::Of(run, request);
    if (!steps.ok()) return steps.status();
    if (steps->is_whole && counting == Counting::kStepsIfNamed) request.step_name.clear();
    profile = Measure(run, *steps, request);
  }
  request.judges_steps = request.predicts = false;
  // The steps' windows have done the choosing, and needed the work that runs after their ranges
  // too.
  if (!profile->is_whole) request.from = request.to = std::nullopt;
  request.steps.reset();
  absl::StatusOr<v1::Report> report = Analyze(run, request);
  if (!report.ok()) return report.status();
  profile->report = *std::move(report);
  DescribeCells(*profile);
  return *std::move(profile);
}

std::string Profile::Encode() const {
  BinaryWriter out;
  out.Write(*this);
  return std::move(out).Finish();
}

bool Profile::IsValid() const {
  const auto fits = [&](const Samples& samples) { return samples.steps() == steps; };
  return fits(length) && fits(between) && std::ranges::all_of(budget, fits) &&
         std::ranges::all_of(categories, [&](const auto& entry) { return fits(entry.second); }) &&
         std::ranges::all_of(cells, fits, &Cell::time);
}

std::optional<double> Profile::StepsPerSecond() const {
  const double period_ns = length.Mean();
  return is_whole || period_ns <= 0 ? std::nullopt : std::optional(1e9 / period_ns);
}

std::vector<std::string> Profile::Warnings() const {
  std::vector<std::string> warnings(report.quality().warnings().begin(),
                                    report.quality().warnings().end());
  if (!HasGpuWork())
    warnings.emplace_back(is_whole ? "It has no GPU work." : "Its steady steps have no GPU work.");
  return warnings;
}

std::string Profile::WhyNotComparable(const Profile& other) const {
  if (HasGpuWork() != other.HasGpuWork()) return "one run has no GPU work, and the other has";
  const auto missing_ranks = [](const Profile& profile) {
    const v1::Report::Issue* issue = FindIssue(profile.report, Issue::kMissingRanks);
    return issue != nullptr ? issue->text() : "";
  };
  const std::string own = missing_ranks(*this);
  const std::string others = missing_ranks(other);
  const bool differ = own != others && (ranks != other.ranks || (!own.empty() && !others.empty()));
  return differ ? "one run lacks ranks that the other has" : "";
}

Samples Profile::Idle() const {
  Samples idle = length;
  for (const Samples& busy : budget) idle.Add(busy, -1);
  return idle;
}

std::vector<std::string> Profile::DeviceNames() const {
  std::vector<std::string> names;
  for (const v1::Report::Device& device : report.devices()) {
    if (device.span_ns() > 0) names.push_back(device.has_name() ? device.name() : "unknown");
  }
  std::ranges::sort(names);
  return names;
}

}  // namespace brick
