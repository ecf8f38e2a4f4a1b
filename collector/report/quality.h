// Says how far a report can be trusted, and why.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "collector/analysis/category.h"
#include "collector/trace/run_reader.h"
#include "report.pb.h"

namespace brick {

// What analysis saw of one process.
struct ProcessFacts {
  int64_t compute_ns() const {
    Tally sum;
    kinds.ForEach([&](Category kind, const Tally& tally) {
      if (kind != Category::kCommunication && kind != Category::kTransfer) sum += tally;
    });
    return sum.gpu_ns;
  }

  CategoryTallies kinds;
  int64_t ranges = 0;
  int64_t work = 0;
  bool allocates = false;
  int64_t no_record = 0;  // Kernel launches that succeeded, and have no kernel.
};

// By the name or the path of its program.
bool IsPython(absl::string_view command);

// Adds the processes, the losses and the warnings. The report already has its totals, and the
// counts in `quality` that come from events.
void AddQuality(const RunReader& run, const std::vector<ProcessFacts>& facts,
                size_t undecodable_batches, v1::Report& report);

}  // namespace brick
