// The graph launches of one process, and which of them start a step.
#pragma once

#include <cstdint>
#include <vector>

#include "collector/analysis/walk.h"

namespace brick {

class Replays {
 public:
  struct Replay {
    int64_t correlation;
    int64_t start_ns;  // Of its launch.
    int64_t end_ns;
    int64_t thread;
    int64_t gpu_ns = 0;
    uint32_t graph = 0;  // The same for replays of the same work.
  };

  void Add(const Work& work, const WorkShape& shape, const Launch& launch);

  // Where several graphs take turns, one in each round. Where they come in no order, as with a
  // graph for each batch size, all that are of a size. Empty if there are too few.
  std::vector<Replay> StepStarts() const;

 private:
  std::vector<Replay> replays_;
};

}  // namespace brick
