// Finds steps in the launches of graphs.
#pragma once

#include <cstdint>
#include <vector>

#include "collector/analysis/steps/detector.h"

namespace brick {

class GraphSteps final : public StepDetector {
 public:
  void OnWork(const WorkRow& work) override;
  Proposal Propose() override;

 private:
  struct Replay {
    int64_t correlation;
    int64_t start_ns;  // Of its launch.
    int64_t end_ns;
    int64_t thread;
    int64_t gpu_ns = 0;
    uint32_t graph = 0;  // The same for replays of the same work.
  };

  std::vector<Replay> StepStarts() const;
  void AddToReplay(const WorkRow& work);
  std::vector<Replay> MainReplays() const;

  std::vector<Replay> replays_;
  int64_t last_work_ns_ = 0;
};

}  // namespace brick
