// Tells a JAX program's steps from the other compiled functions that it runs, such as those that
// set up its weights. All of them have ranges of one series.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <string>
#include <vector>

#include "collector/analysis/steps/steps.h"

namespace brick {

class MainFunction {
 public:
  // For each step of the series. `brick` stands for `brick_name`.
  void AddStep(uint32_t brick, const std::string& brick_name);
  // For work in the step at this position.
  void AddWork(size_t step, int64_t ns) {
    if (step < runs_.size()) runs_[step].gpu_ns = WrappingAdd(runs_[step].gpu_ns, ns);
  }

  // Keeps the steps of the repeated function with the most GPU time, and those that have a class,
  // such as prefill. Returns the GPU time of all that it drops, and of those after the set-up.
  struct Dropped {
    int64_t all_ns = 0;
    int64_t later_ns = 0;
  };
  Dropped DropOthers(Steps& steps) const;

 private:
  struct Run {
    uint32_t function;
    int64_t gpu_ns = 0;
  };

  absl::flat_hash_map<std::string, uint32_t> functions_ = {{"", 0}};
  absl::flat_hash_map<uint32_t, uint32_t> functions_of_bricks_;
  std::vector<Run> runs_;  // Empty unless the series is XLA's.
};

}  // namespace brick
