#include "collector/analysis/report/whatif.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "collector/analysis/findings/ranking.h"
#include "collector/analysis/report/analyze.h"
#include "collector/analysis/report/render.h"
#include "collector/base/utf8.h"
#include "collector/trace/model/versions.h"

namespace brick {
namespace {

using replay::Change;
using replay::Remedy;

constexpr double kLargestFactor = 1000;

struct Asked {
  Change change;
  std::string flag;  // As the user gave it.
  bool is_a_fix = false;
  bool must_match = false;
};

std::string NamesOf(std::span<const Remedy> remedies) {
  return absl::StrJoin(remedies, ", ",
                       [](std::string* out, const Remedy& one) { *out += one.name; });
}

absl::StatusOr<Change> ParseScale(const std::string& text) {
  const size_t colon = text.find(':');
  const size_t equals = text.rfind('=');
  Change change{colon != std::string::npos ? Remedy::OfScale(text.substr(0, colon)) : nullptr};
  if (change.remedy == nullptr || equals == std::string::npos || equals < colon) {
    return absl::InvalidArgumentError(
        absl::StrCat("--scale needs TARGET:TEXT=FACTOR, where TARGET is one of ",
                     NamesOf(Remedy::ForScales()), ", not '", text, "'"));
  }
  if (!absl::SimpleAtod(text.substr(equals + 1), &change.factor) || std::isnan(change.factor) ||
      change.factor < 0 || change.factor > kLargestFactor) {
    return absl::InvalidArgumentError(
        absl::StrCat("--scale needs a factor from 0 to 1000, such as 0.5 for half the time, not '",
                     text.substr(equals + 1), "'"));
  }
  change.text = text.substr(colon + 1, equals - colon - 1);
  const bool needs_category = text.starts_with("category:") || text.starts_with("kind:");
  if (needs_category && std::ranges::count(kCategoryNames, change.text) == 0) {
    return absl::InvalidArgumentError(absl::StrCat("there is no ", change.remedy->name, " '",
                                                   change.text, "': brick has ",
                                                   absl::StrJoin(kCategoryNames, ", ")));
  }
  return change;
}

// Fixes come first, so that a factor applies to what they leave.
absl::StatusOr<std::vector<Asked>> Parse(const WhatIfRequest& request) {
  std::vector<Asked> all;
  for (const std::string& id : request.fixes) {
    const Remedy* remedy = Remedy::OfFinding(id);
    if (remedy == nullptr) {
      return absl::InvalidArgumentError(absl::StrCat("--fix needs a finding that saves time, not '",
                                                     id, "': one of ",
                                                     NamesOf(Remedy::ForFindings())));
    }
    all.push_back({{remedy}, "--fix " + id, true});
  }
  for (const std::string& text : request.scales) {
    absl::StatusOr<Change> change = ParseScale(text);
    if (!change.ok()) return change.status();
    all.push_back({*std::move(change), "--scale " + text, false, true});
  }
  for (const std::string& what : request.frees) {
    const bool is_host = what == "host";
    all.push_back(
        {{Remedy::OfScale(is_host ? "host" : "kind"), is_host ? "" : what, 0}, "--free " + what});
  }
  if (all.empty() && request.rank)
    return absl::InvalidArgumentError(
        "--rank chooses where a change is made: add --fix, --scale or --free");
  return all;
}

absl::StatusOr<std::vector<size_t>> ProcessesOfRank(const RunIndex& index,
                                                    const replay::Forecaster& forecaster,
                                                    int rank) {
  std::vector<size_t> processes = forecaster.Processes();
  std::vector<int32_t> ranks;
  ranks.reserve(processes.size());
  for (const size_t process : processes) ranks.push_back(replay::RankOf(index, process));
  std::erase_if(processes, [&](size_t process) { return replay::RankOf(index, process) != rank; });
  if (!processes.empty()) return processes;
  const auto [least, most] = std::ranges::minmax(ranks);
  return absl::InvalidArgumentError(
      absl::StrCat("there is no rank ", rank, " with GPU work: the run has ",
                   least == most ? absl::StrCat("rank ", least)
                                 : absl::StrCat("ranks from ", least, " to ", most)));
}

std::string Describe(const RunIndex& index, const Asked& asked, bool has_matched) {
  std::vector<int32_t> ranks;
  ranks.reserve(asked.change.processes.size());
  for (const size_t process : asked.change.processes)
    ranks.push_back(replay::RankOf(index, process));
  std::string text = ValidUtf8(asked.flag);
  if (!ranks.empty())
    absl::StrAppend(&text, ranks.size() > 1 ? " on ranks " : " on rank ",
                    absl::StrJoin(ranks, ", "));
  if (!has_matched) return text + ": the replayed steps have nothing that it would change";
  return asked.is_a_fix ? absl::StrCat(text, ": ", asked.change.remedy->text) : text;
}

absl::Status AddPrediction(const RunIndex& index, const replay::Forecaster& forecaster,
                           const std::vector<Asked>& all, const std::vector<Change>& changes,
                           v1::WhatIf& result) {
  const replay::Prediction prediction = forecaster.Predict(changes);
  for (size_t i = 0; i < all.size(); ++i) {
    if (all[i].must_match && !prediction.has_changed[i]) {
      return absl::InvalidArgumentError(absl::StrCat("nothing in the replayed steps matches ",
                                                     all[i].flag,
                                                     ": `brickctl report` shows the names"));
    }
    result.add_changes(Describe(index, all[i], prediction.has_changed[i]));
  }
  const int64_t base_ns = changes.empty() ? result.replayed_step_ns() : result.step_ns();
  result.set_predicted_step_ns(replay::Times(base_ns, prediction.median));
  result.set_predicted_low_ns(replay::Times(base_ns, prediction.low));
  result.set_predicted_high_ns(replay::Times(base_ns, prediction.high));
  if (!prediction.is_occasional) return absl::OkStatus();
  result.set_mean_step_ns(forecaster.mean_step_ns());
  result.set_predicted_mean_step_ns(replay::Times(forecaster.mean_step_ns(), prediction.mean));
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckChanges(const WhatIfRequest& request) { return Parse(request).status(); }

absl::StatusOr<v1::WhatIf> WhatIf(const RunReader& run, WhatIfRequest request) {
  absl::StatusOr<std::vector<Asked>> all = Parse(request);
  if (!all.ok()) return all.status();
  request.report.predicts = false;
  request.report.needs_ptx =
      std::ranges::any_of(*all, [](const Asked& asked) { return asked.change.remedy->NeedsPtx(); });
  ReplayPlan plan;
  const absl::StatusOr<v1::Report> report = Analyze(run, request.report, &plan);
  if (!report.ok()) return report.status();
  if (plan.steps.list.empty())
    return absl::InvalidArgumentError("there is no timed GPU work to replay");
  const replay::Forecaster forecaster(run, plan.names, plan.steps);
  if (!forecaster.has_step()) return absl::InvalidArgumentError(forecaster.refusal());

  std::vector<size_t> chosen;
  if (request.rank) {
    absl::StatusOr<std::vector<size_t>> processes =
        ProcessesOfRank(run.index(), forecaster, *request.rank);
    if (!processes.ok()) return processes.status();
    chosen = *std::move(processes);
  }
  std::vector<Change> changes;
  for (Asked& asked : *all) {
    Change& change = asked.change;
    if (const auto own = plan.fixes.find(change.remedy->name); own != plan.fixes.end())
      change = own->second;
    change.processes = chosen;
    changes.push_back(change);
  }

  v1::WhatIf result;
  result.set_schema_version(kSchemaVersion);
  if (const std::optional<int64_t> step = forecaster.step()) result.set_step(*step);
  result.set_step_ns(forecaster.step_ns());
  result.set_replayed_step_ns(forecaster.replayed_ns());
  for (std::string& text : forecaster.Assumptions()) result.add_assumptions(std::move(text));
  const std::string doubt = WhyNoReplay(*report);
  if (!doubt.empty() || !forecaster.refusal().empty()) {
    result.set_no_prediction(forecaster.refusal().empty() ? doubt : forecaster.refusal());
    changes.clear();
  } else if (absl::Status status = AddPrediction(run.index(), forecaster, *all, changes, result);
             !status.ok()) {
    return status;
  }
  const std::vector<v1::WhatIf::Part> path = forecaster.CriticalPath(
      changes, changes.empty() ? result.step_ns() : result.predicted_step_ns());
  result.set_bottleneck(replay::DescribeBottleneck(path, !result.has_step()));
  result.mutable_critical_path()->Add(path.begin(), path.end());
  return result;
}

}  // namespace brick
