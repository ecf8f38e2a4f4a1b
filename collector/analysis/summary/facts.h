// What analysis saw of a run that bears on trust. Those of its parts add up.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "collector/analysis/join/name_tables.h"
#include "collector/analysis/names/category.h"
#include "collector/base/merge.h"
#include "collector/trace/model/events.h"

namespace brick {

// The kernel and graph launches after the last one that has work on record.
struct UnansweredEnd {
  static auto Fields(auto& self) {
    return std::tie(self.launches, self.graphs, self.queued, self.duration_ns);
  }

  int64_t launches = 0;
  int64_t graphs = 0;
  int64_t queued = 0;  // Kernel launches that were made while earlier work was still to run.
  int64_t duration_ns = 0;
};

// Work that cannot have taken as long as its record says.
struct Overruns {
  static auto Fields(auto& self) { return std::tie(self.excess, self.longest); }
  void Count(int64_t duration_ns, int64_t excess_ns, std::string name) {
    excess += {1, std::max<int64_t>(0, excess_ns)};
    longest.Add({{{duration_ns, std::move(name)}}});
  }

  Tally excess;  // At least.
  Highest<int64_t, std::string> longest;
};

struct ProcessFacts {
  static auto Fields(auto& self) {
    return std::tie(self.kinds, self.ranges, self.work, self.untimed, self.no_launch,
                    self.before_launch, self.whole_graphs, self.no_record, self.steady_work,
                    self.steady_no_record, self.steady_empty_graphs, self.judged_ns,
                    self.unplaced_ns, self.beside_steps_ns, self.empty_graphs, self.graph_launches,
                    self.graph_work, self.unanswered_end, self.failed_work, self.sticky_errors,
                    self.unexplained_ns, self.paused_ns, self.overruns);
  }
  int64_t compute_ns() const;

  CategoryTallies kinds;
  int64_t ranges = 0;
  // GPU operations: all, and those with no valid time, with no launch on record, dated before their
  // launch, and that are whole graphs.
  int64_t work = 0;
  int64_t untimed = 0;
  int64_t no_launch = 0;
  int64_t before_launch = 0;
  int64_t whole_graphs = 0;
  int64_t no_record = 0;  // Kernel launches that succeeded, and have no kernel.
  // Of the launches in the steady steps.
  int64_t steady_work = 0;
  int64_t steady_no_record = 0;
  int64_t steady_empty_graphs = 0;
  // GPU time in the steady steps, or in the run if it has none: all, and with no launch on record.
  // Work that was queued before the recording began is in no step.
  int64_t judged_ns = 0;
  int64_t unplaced_ns = 0;
  // GPU time after all steps, and that of the kernels before them. Loading is no such work.
  int64_t beside_steps_ns = 0;
  int64_t empty_graphs = 0;  // Graph launches that have no work.
  int64_t graph_launches = 0;
  int64_t graph_work = 0;
  UnansweredEnd unanswered_end;
  int64_t failed_work = 0;  // Launches, copies and memsets that did not run.
  int64_t sticky_errors = 0;
  int64_t unexplained_ns = 0;  // Idle time that work spent long after its launch.
  Most paused_ns;              // The longest time between steady steps that looks like a pause.
  Overruns overruns;
};

// Of all processes together.
struct RunFacts {
  static auto Fields(auto& self) {
    return std::tie(self.undecodable_batches, self.unplaced_handoffs, self.lost_names,
                    self.tensor_read_ns, self.is_partial_view);
  }

  int64_t undecodable_batches = 0;
  int64_t unplaced_handoffs = 0;
  LostNames lost_names = {};
  int64_t tensor_read_ns = 0;
  bool is_partial_view = false;
};

struct Facts {
  int64_t Sum(int64_t ProcessFacts::*count) const;

  std::vector<ProcessFacts> processes;  // As in RunIndex::streams.
  RunFacts run = {};
};

}  // namespace brick
