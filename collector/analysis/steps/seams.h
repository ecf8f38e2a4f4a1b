// The steps at the seams between a live view's epochs.
//
// A step is counted in the epoch that gets its range. If the host runs ahead, the step's work runs
// in later epochs, and so does that of the step before it. Its length is then *open* until those
// epochs have been merged. An *edge* is what is kept of a step near a seam, whether it is open or
// not.
#pragma once

#include <absl/functional/function_ref.h>

#include <cstdint>
#include <map>
#include <tuple>

#include "collector/base/merge.h"

namespace brick {

// The edges of one process. Those of its epochs merge in any order.
struct StepSeams {
  // What the epochs have seen of one step.
  struct Edge {
    static auto Fields(auto& self) {
      return std::tie(self.from_ns, self.finish_ns, self.end_ns, self.is_open);
    }

    Most from_ns;    // Where its length starts, if the step before it is not known.
    Most finish_ns;  // The end of its range and its work.
    Most end_ns;     // Of its range.
    bool is_open = false;
  };

  static auto Fields(auto& self) {
    return std::tie(self.edges, self.launched_ns, self.answered_ns);
  }

  // Passes on the length of each open step whose work has all come, and drops the edges that are no
  // longer needed. No epoch may be missing between those that have been merged.
  void Close(absl::FunctionRef<void(int64_t length_ns)> on_length);
  bool IsOpen(int64_t start_ns) const;
  int64_t CountOpen() const;

  std::map<int64_t, Edge> edges;  // By the start of their ranges.
  Most launched_ns;               // The latest launch of a kernel or a graph.
  Most answered_ns;               // The latest launch whose work is on record.
};

}  // namespace brick
