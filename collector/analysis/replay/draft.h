// One process's part of a graph while it is being built, and the stages that build it.
#pragma once

#include <absl/container/inlined_vector.h>

#include <cstdint>
#include <vector>

#include "collector/analysis/replay/graph.h"
#include "collector/analysis/summary/idle.h"

namespace brick::replay {

// What a launch or an asynchronous copy costs the host, where the trace cannot show it.
inline constexpr int64_t kUsualCallNs = 5'000;

struct Draft {
  using Ops = absl::InlinedVector<uint32_t, 2>;  // Positions in `ops`.

  struct Call {
    const Excerpt::Call& recorded;
    Ops launched = {};
    bool may_block = false;
    Ops awaited = {};                  // What the trace says that it waited for, or else may have.
    bool is_wait_known = false;        // The first of those.
    bool follows_stream_wait = false;  // One that has no record of its event.
    bool follows_host_function = false;
    uint32_t task = kNone;  // The part before its work may start.
  };
  // A host thread that launches work, or has the step's range.
  struct Lane {
    int64_t thread;
    int64_t start_ns;
    std::vector<Call> calls = {};
    std::vector<uint32_t> tasks = {};
  };
  // GPU work of this step, or of an earlier one.
  struct Op {
    const Excerpt::Work& recorded;
    // Without the time in which the work before it on its stream still runs.
    int64_t start_ns;
    int64_t end_ns;
    uint32_t stream;
    uint32_t position;  // On that.
    const Call* launch = nullptr;
    Ops events = {};  // What it waits for on other streams.
    uint32_t task = kNone;
    uint32_t work = kNone;  // A position in Graph::work, unless it is of an earlier step.
  };
  struct Stream {
    std::vector<uint32_t> ops;
    uint32_t first_inside = kNone;  // The position of its first in this step.
  };
  // A launch or a blocking call.
  struct Stop {
    int64_t start_ns;
    int64_t end_ns;
    bool blocks;
    const Call* call;
  };

  // An earlier step's work gets its task when it is first needed.
  uint32_t TaskOf(uint32_t id);
  uint32_t Previous(const Op& op) const {
    return op.position > 0 ? streams[op.stream].ops[op.position - 1] : kNone;
  }
  // The last to have ended by then, on one stream or on any. kNone if there is none.
  uint32_t LastEnded(const std::vector<uint32_t>& in_order_of_ends, int64_t time_ns) const;
  uint32_t LastEnded(int64_t time_ns) const { return LastEnded(by_end, time_ns); }

  const Excerpt& excerpt;
  const bool is_span;
  Graph& graph;
  const uint32_t rank;
  // Of the first lane. A span's ends with its last call, unless the host then causes migrations.
  int64_t start_ns = 0;
  std::optional<int64_t> end_ns = {};
  std::vector<Lane> lanes = {};  // The first has the step's range, or a span's first launch.
  std::vector<Op> ops = {};      // In order of their starts.
  std::vector<uint32_t> by_end = {};
  std::vector<Stream> streams = {};
  std::vector<Stop> stops = {};
  uint32_t start = kNone;  // A task.
};

// Finds each piece of work's stream and launch, and the waits that the trace records. It returns
// false, and leaves the graph alone, if the step has no work.
bool PlaceWork(Draft& draft);
// Cuts each lane into tasks, and takes the waiting out of its calls.
void AddHostTasks(Draft& draft);
// Gives each piece of work its dependencies, and the rank its finish.
void LinkWork(Draft& draft);
// Finds where one thread waits for another.
void LinkHandoffs(Draft& draft);
// Sets Task::gap.
void SortGaps(Draft& draft);

}  // namespace brick::replay
