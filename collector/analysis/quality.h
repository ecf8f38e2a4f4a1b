// Says how far a report can be trusted, and why.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "collector/trace/run_index.h"
#include "report.pb.h"

namespace brick {

// What analysis saw of one process.
struct ProcessFacts {
  int64_t ranges = 0;
  int64_t work = 0;
  bool allocates = false;
  int64_t no_record = 0;  // Kernel launches that succeeded, and have no kernel.
};

// Adds the processes, the losses and the warnings. The report already has its totals, and the
// counts in `quality` that come from events.
void AddQuality(const RunIndex& index, const std::vector<ProcessFacts>& facts,
                size_t undecodable_batches, v1::Report& report);

}  // namespace brick
