// Finds the steps of a training loop that only its optimizer marks.
#pragma once

#include <cstdint>
#include <vector>

#include "collector/analysis/steps.h"

namespace brick {

class OptimizerSteps {
 public:
  // All in order of their starts.
  void AddLaunch(int64_t start_ns);
  void AddOptimizer(const Range& range);
  // A step goes on to the sync that reads its loss, unless the next batch is fetched first.
  void AddSync(const Call& call);
  void AddInput() { may_extend_ = false; }

  // Each ends with an optimizer, and starts where the one before ends. Empty if there are too few.
  std::vector<Step> Find() const;

 private:
  struct Update {
    int64_t end_ns;
    int64_t thread;
    uint32_t launches;  // Since the one before.
  };

  std::vector<Update> updates_;
  uint32_t launches_ = 0;
  bool may_extend_ = false;
  std::vector<int64_t> early_launches_ns_;  // The last few before the first update,
  std::vector<int64_t> leads_ns_;  // and from the end of each of the first few to the next launch.
};

}  // namespace brick
