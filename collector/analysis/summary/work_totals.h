// The sums of some rows of one Columns that are alike to every table: they have one site, belong to
// one stretch's summary, and lie on one side of each of the steps' bounds.
#pragma once

#include <algorithm>
#include <cstdint>

#include "collector/analysis/summary/stretches.h"

namespace brick {

struct WorkTotals {
  void Add(const WorkRow& work) {
    all += {1, work.ns};
    last_end_ns = std::max(last_end_ns, work.end_ns);
    last_launch_ns = std::max(last_launch_ns, work.launch_start_ns);
    if (work.start_ns < first_ns) [[unlikely]]
      first_ns = work.start_ns;
    if ((work.overlapped_ns | work.bytes) == 0 && work.launch_start_ns <= work.start_ns) [[likely]]
      return;
    Merge(overlapped_ns, work.overlapped_ns);
    Merge(bytes, work.bytes);
    before_launch += work.start_ns < work.launch_start_ns ? 1 : 0;
  }
  const WorkSite& site() const { return *first->site; }
  Tally exclusive() const { return {all.count, WrappingSub(all.gpu_ns, overlapped_ns)}; }

  const WorkRow* first = nullptr;  // It stands for all of them.
  Stretches::Place place;
  Tally all = {};  // The times mean something only for timed work.
  int64_t overlapped_ns = 0;
  int64_t bytes = 0;
  int64_t first_ns = INT64_MAX;
  int64_t last_end_ns = INT64_MIN;
  int64_t last_launch_ns = INT64_MIN;
  int64_t before_launch = 0;  // How many are dated before their launches.
};

}  // namespace brick
