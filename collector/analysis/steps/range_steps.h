// Finds steps in ranges that are named as steps, and in the marks of brick's Python module.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "collector/analysis/steps/detector.h"
#include "collector/analysis/steps/main_function.h"

namespace brick {

class RangeSteps final : public StepDetector {
 public:
  // `name` is the one that the user gave, or empty.
  RangeSteps(WorkOrigins& origins, const std::string& name);

  void OnRange(const NamedRange& named) override;
  void OnMark(const MarkRow& row) override;
  void OnWork(const WorkRow& work) override {
    if (!series_.empty()) AddToSeries(work);
  }
  Proposal Propose() override;

  // Whether the user or torch.profiler has said what the steps are, so no other detector counts.
  bool is_decisive() const { return is_decisive_; }
  bool has_seen_steps() const { return !series_.empty(); }

 private:
  // The ranges whose names differ only in details, such as the batch size.
  struct Series {
    bool IsWhole() const;

    Steps steps;
    // The GPU time launched inside its ranges, between them, and since the last that had any.
    Tally inside;
    Tally between;
    Tally trailing;
    MainFunction main_function;
    bool has_ranges = false;  // Else it has only marks.
    absl::flat_hash_map<std::string, uint16_t> classes = {{"", 0}};
  };

  Series* SeriesFor(const std::string& brick_name);
  Step::Fit FitOf(const NamedRange& named) const;
  uint16_t ClassOf(absl::string_view range_name, Series& series);
  void AddToSeries(const WorkRow& work);
  void FollowMarkedStep(const NamedRange& named);
  void EndMarkedStep();
  void KeepTrainingSteps();

  WorkOrigins& origins_;
  const std::string& name_;
  const std::string named_brick_;
  std::map<std::string, Series, std::less<>> series_;
  absl::flat_hash_map<uint32_t, Series*> series_of_bricks_;
  bool is_decisive_ = !name_.empty();
  std::pair<std::string, std::string> last_class_;  // A range's name, and its class.
  std::vector<int64_t> optimizer_starts_ns_;
  // The steps whose last has only a marked start so far, and the end of its latest module.
  Steps* marked_ = nullptr;
  int64_t module_end_ns_ = 0;
};

}  // namespace brick
