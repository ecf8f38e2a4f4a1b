// Says how far a report can be trusted, and why.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "collector/analysis/category.h"
#include "collector/trace/run_reader.h"
#include "proto/events.h"
#include "report.pb.h"

namespace brick {

// The kernel and graph launches after the last one that has work on record.
class Silence {
 public:
  void NoteAnswered(int64_t launch_ns) {
    answered_ns_ = std::max(answered_ns_, launch_ns);
    if (answered_ns_ > first_ns_) launches_ = graphs_ = 0;
  }
  void NoteUnanswered(int64_t launch_ns, bool is_graph) {
    if (launch_ns <= answered_ns_) return;
    if (is_graph) ++graphs_;
    if (launches_++ == 0) first_ns_ = last_ns_ = launch_ns;
    first_ns_ = std::min(first_ns_, launch_ns);
    last_ns_ = std::max(last_ns_, launch_ns);
  }

  int64_t graphs() const { return graphs_; }
  int64_t duration_ns() const { return launches_ > 0 ? WrappingSub(last_ns_, first_ns_) : 0; }

 private:
  int64_t answered_ns_ = INT64_MIN;
  int64_t launches_ = 0;
  int64_t graphs_ = 0;
  int64_t first_ns_ = 0;
  int64_t last_ns_ = 0;
};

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
  int64_t graph_launches = 0;
  int64_t graph_work = 0;
  Silence silence;
};

// The graph launches at the end of a capture whose work is missing, unless they are too few to
// matter. Otherwise 0.
int64_t LostGraphLaunches(const RunIndex& index, const std::vector<ProcessFacts>& facts);

// By the name or the path of its program.
bool IsPython(absl::string_view command);

// Adds the processes, the losses and the warnings. The report already has its totals, and the
// counts in `quality` that come from events.
void AddQuality(const RunReader& run, const std::vector<ProcessFacts>& facts,
                size_t undecodable_batches, v1::Report& report);

}  // namespace brick
