// Predicts what each finding's fix will buy, and puts the findings in that order.
#pragma once

#include <future>
#include <optional>
#include <string>
#include <vector>

#include "collector/analysis/findings/finding.h"
#include "collector/analysis/replay/forecaster.h"

namespace brick {

// With no saving and no prediction.
v1::Report::Finding RowOf(const Finding& finding);

// Why the report's figures cannot support a replay. Empty if they can.
std::string WhyNoReplay(const v1::Report& report);

class Ranking {
 public:
  explicit Ranking(const Case& run) : run_(run) {}

  void Add(Finding finding) { Add(std::move(finding), /*is_kept=*/true); }
  // It is left out unless it is about 5% of the judged time, or is predicted to save that much.
  void AddIfWorthIt(Finding finding) { Add(std::move(finding), /*is_kept=*/false); }
  Fixes WriteTo(v1::Report& report) &&;

 private:
  struct Entry {
    Finding finding;
    v1::Report::Finding row = {};
    bool is_kept = false;
    double saves = 0;              // The share of a step that it is ranked by.
    bool is_a_late_ranks = false;  // The fault is that of a rank which the others wait for.
  };

  void Add(Finding finding, bool is_kept);
  void SetCeiling(Entry& entry) const;
  void Predict(const replay::Forecaster& forecaster, Entry& entry) const;
  void NameRanks(const replay::Forecaster& forecaster, const replay::Culprits& culprits,
                 Entry& entry) const;
  void PutHiddenFaultsFirst();
  void PutLateRankFirst();

  const Case& run_;
  std::vector<Entry> entries_;
  Fixes fixes_;
  std::future<replay::Forecaster> forecaster_;  // Valid once a finding needs a prediction.
};

}  // namespace brick
