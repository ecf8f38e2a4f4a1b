#include "collector/analysis/findings/ranking.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <utility>

#include "collector/analysis/findings/issue.h"
#include "collector/analysis/findings/verdict.h"
#include "collector/analysis/ranks/ranks.h"
#include "collector/base/figures.h"

namespace brick {
namespace {

using replay::Remedy;

constexpr double kWorthShare = 0.05;    // What could save less of the run is not worth a change.
constexpr double kNothingShare = 0.01;  // A smaller saving is within the replay's own error.
// Beside predictions, a finding that has none is ranked by this share of its ceiling.
constexpr double kShareOfACeiling = 0.5;

bool SavesTime(const Finding& finding) {
  return finding.change.remedy != nullptr || !finding.ranks.empty();
}

void WriteText(v1::Report::Finding& row) {
  std::string lines;
  for (const v1::Site& site : row.sites()) {
    if (!IsWorthNaming(site, row)) continue;
    absl::StrAppend(&lines, lines.empty() ? " Code: " : "; ", SiteLabel(site),
                    site.has_source() ? ": `" + site.source() + "`" : "");
  }
  row.set_text(absl::StrCat(row.has_effect() ? row.effect() + ". " : "", row.evidence(),
                            row.has_place() ? " Where: " + row.place() + "." : "", lines,
                            lines.empty() ? " " : ". ", row.fix()));
}

}  // namespace

v1::Report::Finding RowOf(const Finding& finding) {
  v1::Report::Finding row;
  row.set_id(finding.id);
  row.set_evidence(finding.evidence);
  if (!finding.place.empty()) row.set_place(finding.place);
  row.set_fix(finding.fix);
  row.mutable_ranks()->Add(finding.ranks.begin(), finding.ranks.end());
  row.mutable_sites()->Add(finding.sites.begin(), finding.sites.end());
  WriteText(row);
  return row;
}

std::string WhyNoReplay(const v1::Report& report) {
  if (report.has_duty() &&
      std::ranges::count_if(report.processes(), [](const v1::Report::Process& process) {
        return process.communication_ns() > 0;
      }) > 1)
    return "with --duty, the ranks were traced in different steps";
  const v1::Report::Issue* issue = Invalidating(report, figure::kIdle | figure::kShares);
  return issue != nullptr
             ? "the trace cannot show why the GPU waits, as a warning above explains (" +
                   issue->code() + ")"
             : "";
}

void Ranking::Add(Finding finding, bool is_kept) {
  if (finding.change.remedy == nullptr) finding.change.remedy = Remedy::OfFinding(finding.id);
  if (finding.change.remedy != nullptr) fixes_[finding.id] = finding.change;
  // One slow rank may hold up all, so a fault that is small beside all GPUs' time gets its replay.
  const int64_t one_span_ns = run_.span_ns / CountBusyDevices(run_.report);
  if (!is_kept && Percent(finding.saves_at_most_ns, one_span_ns) < 100 * kWorthShare) return;
  if (SavesTime(finding) && run_.replayed != nullptr && !forecaster_.valid() &&
      WhyNoReplay(run_.report).empty()) {
    // Another thread reads the steps while the other findings are sought.
    forecaster_ = std::async([&run = run_] {
      return replay::Forecaster(run.source.run(),
                                NameTables::WithKernelsOf(run.source.names().kernels, run.rules),
                                *run.replayed);
    });
  }
  Entry& entry = entries_.emplace_back(Entry{std::move(finding)});
  entry.row = RowOf(entry.finding);
  entry.saves = std::min(1.0, Percent(entry.finding.saves_at_most_ns, run_.span_ns) / 100);
  entry.is_kept = is_kept || entry.saves >= kWorthShare;
  entry.row.set_saves_at_most_ns(std::min(entry.finding.saves_at_most_ns, run_.span_ns) /
                                 CountBusyDevices(run_.report));
}

// Where ranks wait for each other, each one's share of a fault may hold up all of them in turn.
void Ranking::SetCeiling(Entry& entry) const {
  const Remedy* remedy = entry.finding.change.remedy;
  const bool is_a_ranks_own = remedy != nullptr && (remedy->fault == Remedy::Fault::kOnHost ||
                                                    remedy->fault == Remedy::Fault::kOnGpu);
  if (is_a_ranks_own && SummedBudget(run_.report).communication_ns() > 0)
    entry.row.set_saves_at_most_ns(
        std::min(entry.finding.saves_at_most_ns, LongestSpanNs(run_.report.devices())));
}

void Ranking::NameRanks(const replay::Forecaster& forecaster, const replay::Culprits& culprits,
                        Entry& entry) const {
  const std::vector<size_t> all = forecaster.Processes();
  if (all.size() < 2 || !entry.finding.ranks.empty()) return;
  for (const size_t process : culprits.processes.empty() ? all : culprits.processes)
    entry.row.add_ranks(replay::RankOf(run_.source.run().index(), process));
  std::ranges::sort(*entry.row.mutable_ranks());
  if (entry.finding.change.remedy->fault == Remedy::Fault::kLateness) return;
  entry.is_a_late_ranks = culprits.are_waited_for;
  if (culprits.processes.empty()) {
    if (entry.is_a_late_ranks)
      entry.row.set_evidence("The ranks take turns at this, and the others wait. " +
                             entry.row.evidence());
    return;
  }
  const std::string ranks = Capitalised(ListRanks(entry.row.ranks()));
  entry.row.set_evidence(
      absl::StrCat(ranks, culprits.processes.size() == 1 ? " loses " : " lose up to ",
                   FormatDuration(culprits.excess_ns), forecaster.step() ? " a step" : "",
                   " more to this than the others", entry.is_a_late_ranks ? ", which wait. " : ". ",
                   entry.row.evidence()));
  entry.row.set_fix(absl::StrCat(ranks, ": ", entry.row.fix()));
}

// All ranks run one program, so a fix is made on all. It may help only those that stand out.
void Ranking::Predict(const replay::Forecaster& forecaster, Entry& entry) const {
  const replay::Change& change = entry.finding.change;
  if (change.remedy == nullptr) return;
  const replay::Culprits culprits = forecaster.FindCulprits(change);
  replay::Prediction prediction = forecaster.Predict({change});
  if (!culprits.processes.empty() && change.remedy->fault != Remedy::Fault::kLateness) {
    replay::Change theirs = change;
    theirs.processes = culprits.processes;
    prediction.high = std::max(prediction.high, forecaster.Predict({theirs}).median);
  }
  const bool is_of_the_mean = prediction.is_occasional;
  const double share = is_of_the_mean ? prediction.mean : prediction.median;
  // The fault may lie in steps that were not replayed.
  if (!prediction.has_changed[0] || (1 - share < kNothingShare && !forecaster.covers_the_run())) {
    entry.saves *= kShareOfACeiling;
    return;
  }
  NameRanks(forecaster, culprits, entry);
  entry.saves = 1 - share;
  entry.is_kept = entry.is_kept || entry.saves >= kWorthShare;
  v1::Report::Finding& row = entry.row;
  row.set_step_ns(is_of_the_mean ? forecaster.mean_step_ns() : forecaster.step_ns());
  row.set_predicted_step_ns(replay::Times(row.step_ns(), share));
  const double low = std::max(0.0, share - (prediction.median - prediction.low));
  row.set_predicted_low_ns(replay::Times(row.step_ns(), low));
  row.set_predicted_high_ns(
      replay::Times(row.step_ns(), share + (prediction.high - prediction.median)));
  const char* what = !forecaster.step() ? "span" : is_of_the_mean ? "mean step" : "step";
  row.set_effect(entry.saves >= kNothingShare
                     ? replay::DescribeEffect(what, row.step_ns(), row.predicted_step_ns())
                     : absl::StrCat("saves nothing, as the ", what, " is then limited by ",
                                    replay::DescribeBottleneck(
                                        forecaster.CriticalPath({change}, row.step_ns()),
                                        !forecaster.step())));
  if (entry.saves < kNothingShare) row.set_fix("Once that limit is gone: " + row.fix());
  const int64_t best_ns = std::max(row.step_ns() - row.predicted_low_ns(),
                                   replay::Times(forecaster.mean_step_ns(), 1 - prediction.mean));
  const int64_t steps = forecaster.step() ? run_.report.steady().step_count() : 1;
  row.set_saves_at_most_ns(
      std::max(row.saves_at_most_ns(), std::min(replay::Times(best_ns, static_cast<double>(steps)),
                                                LongestSpanNs(run_.report.devices()))));
}

// A faster host also hides its other faults, as graphs hide a slow loader behind the GPU's work.
// Where that is most of a fix's gain, the fault that it would hide comes first.
void Ranking::PutHiddenFaultsFirst() {
  const auto own_share = [&](const Entry& entry) {
    const Remedy* remedy = entry.finding.change.remedy;
    return entry.row.has_predicted_step_ns() && remedy->fault == Remedy::Fault::kOnHost
               ? Percent(entry.finding.saves_at_most_ns, run_.span_ns) / 100
               : 0;
  };
  for (auto fix = entries_.begin(); fix != entries_.end(); ++fix) {
    if (own_share(*fix) == 0 || own_share(*fix) >= fix->saves / 2) continue;
    const auto hidden = std::find_if(fix + 1, entries_.end(), [&](const Entry& other) {
      return std::min(own_share(other), other.saves) > fix->saves / 2;
    });
    if (hidden != entries_.end()) std::rotate(fix, hidden, hidden + 1);
  }
}

// What makes a rank late comes before all else. If no finding tells that, its lateness does.
void Ranking::PutLateRankFirst() {
  const auto matters = [](const Entry& entry) {
    return entry.row.has_predicted_step_ns() && entry.saves >= kWorthShare;
  };
  auto first = std::ranges::find_if(
      entries_, [&](const Entry& entry) { return matters(entry) && entry.is_a_late_ranks; });
  const auto lateness = std::ranges::find_if(entries_, [&](const Entry& entry) {
    return matters(entry) && entry.finding.change.remedy->fault == Remedy::Fault::kLateness;
  });
  if (first == entries_.end()) {
    first = lateness;
  } else if (lateness != entries_.end()) {
    lateness->row.set_fix("Fix the first finding, which is what makes the rank late.");
  }
  if (first != entries_.end()) std::rotate(entries_.begin(), first, first + 1);
  // With no prediction, a straggler's ceiling is below that of the waiting which it causes.
  std::stable_partition(entries_.begin() + (first != entries_.end() ? 1 : 0), entries_.end(),
                        [](const Entry& entry) {
                          return !entry.finding.ranks.empty() && !entry.row.has_predicted_step_ns();
                        });
}

Fixes Ranking::WriteTo(v1::Report& report) && {
  const auto saves_time = [](const Entry& entry) { return SavesTime(entry.finding); };
  std::optional<replay::Forecaster> forecaster;
  std::string refusal;
  if (run_.replayed != nullptr && std::ranges::any_of(entries_, saves_time))
    refusal =
        forecaster_.valid() ? forecaster.emplace(forecaster_.get()).refusal() : WhyNoReplay(report);
  for (Entry& entry : entries_) {
    SetCeiling(entry);
    if (forecaster && refusal.empty()) Predict(*forecaster, entry);
  }
  std::erase_if(entries_, [](const Entry& entry) { return !entry.is_kept; });
  std::ranges::stable_sort(entries_, std::greater(), [&](const Entry& entry) {
    return std::pair(saves_time(entry), entry.saves);
  });
  PutHiddenFaultsFirst();
  PutLateRankFirst();
  for (Entry& entry : entries_) {
    WriteText(entry.row);
    if (run_.grounds != nullptr) (*run_.grounds)[entry.finding.id] = entry.finding.grounds;
    *report.add_findings() = std::move(entry.row);
  }
  if (!refusal.empty() && !entries_.empty()) report.set_no_prediction(refusal);
  return std::move(fixes_);
}

}  // namespace brick
