#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "collector/analysis/report/analyze.h"
#include "collector/analysis/steps/steps.h"

namespace brick {

// The steps that count: those after the warm-up, in each process that runs the loop.
struct SteadySteps {
  // The second is for a run with no steps: each process's GPU work counts as one.
  // Both keep to the steps or the time that the request chooses, and fail if the run lacks that.
  static absl::StatusOr<SteadySteps> Of(const RunReader& run, const ReportRequest& request);
  static absl::StatusOr<SteadySteps> Whole(const RunReader& run, const ReportRequest& request);
  // Of all of a run. Its count is 0 if there are none.
  static SteadySteps Among(const RunIndex& index, const std::vector<Steps>& all);

  // A step has the time that the report gives it, and the work that was launched in its range.
  struct Window {
    int64_t start_ns = 0;
    int64_t end_ns = 0;
    int64_t first_launch_ns = INT64_MIN;
    int64_t last_launch_ns = INT64_MAX;
    int64_t until_ns = INT64_MAX;  // As in Step.
  };

  std::vector<std::vector<Window>> windows;  // By process: `count` of them, or none.
  Selection selection = {};                  // Of the run's events, where that is not by steps.
  Selection::Window time = {};  // What must be read. Counters are counted only in this time.
  std::vector<int64_t> next_starts_ns = {};  // By process, as in Steps. Empty if `is_whole`.
  size_t count = 0;
  size_t first = 0;  // Its number in the run.
  size_t warm_up = 0;
  size_t ranks = 0;
  bool is_whole = false;
  bool holds_most_work = true;
};

}  // namespace brick
