// One step of a job as a graph of what waits for what. docs/whatif.md explains it to users.
//
//   chosen steps --read--> excerpts --build--> Graph --remedies--> Graph --simulate--> step time
//
// A task is a piece of host code, a CUDA call or a piece of GPU work. Its duration is only the time
// that it is busy: every wait is a dependency, so that a change elsewhere can lengthen or remove
// it.
//
// The step is replayed in two ways (simulation.h). Once, after the work of earlier steps as it was
// recorded, which shows whether the graph explains the step. And as a loop, in which each piece of
// earlier work is stood in for by its twin in an earlier lap, which gives the pace that a change
// settles at even if the host runs far ahead of the GPU.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "collector/analysis/replay/excerpt.h"

namespace brick::replay {

inline constexpr uint32_t kNone = UINT32_MAX;

struct Task {
  enum class Kind : uint8_t { kEarlier, kMarker, kHostCode, kCall, kHostCollective, kWork };
  // For a task of the host: where it lies among its process's launches and blocking calls. A launch
  // has the gap before it.
  enum class Gap : uint8_t { kBetweenLaunches, kAtAnEdge, kStall, kBeforeFirstUse };

  bool is_on_host() const { return kind == Kind::kHostCode || kind == Kind::kCall; }

  Kind kind = Kind::kMarker;
  CallKind call = CallKind::kOther;
  Gap gap = Gap::kAtAnEdge;
  bool blocks = false;  // A call that returns only when some work has ended.
  uint32_t rank = 0;    // A position in Graph::ranks.
  // As recorded, without its waiting.
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  int64_t ns = 0;  // As it is simulated.
  uint32_t brick = BrickTree::kRoot;
  uint32_t name = 0;      // A call's, as an id of NameTables::calls.
  uint32_t work = kNone;  // Its own, or that which the host launches next.
  // For something of an earlier step: the task that does the same, this many laps ago.
  uint32_t twin = kNone;
  uint32_t laps = 0;
  uint32_t first_dependency = kNone;
};

// A task starts no earlier than `lag_ns` after the end of `from`.
struct Dependency {
  enum class Kind : uint8_t {
    kOrder,  // Of a thread, or between the parts of one thing.
    kLaunch,
    kStream,
    kEvent,
    kAssumedEvent,  // The trace does not record it.
    kHostFunction,  // The lag is the function's time.
    kResult,        // A blocking call's.
    kQueue,         // A launch needs room.
    kHandoff,
    kArrival,  // Of a rank at a collective.
  };

  uint32_t from;
  uint32_t next;  // Of the same task's.
  int64_t lag_ns;
  Kind kind;
};

struct GpuWork {
  const WorkKind* kind;
  int64_t bytes;
  uint32_t task;
  uint32_t stream;           // A number that no other stream of the graph has.
  uint32_t launch = kNone;   // The part of its call before it may start,
  uint32_t returns = kNone;  // and the rest, if it is the call's last work.
  uint32_t arrival = kNone;  // For a collective that was matched: `task` is only the transfer.
  uint32_t syncs = 0;        // How many blocking calls of the step come before its launch.
  bool is_replayed = false;  // From a CUDA graph.
};

// Ranks are compared with this one of them, as most of them may have a fault.
inline constexpr size_t kBetterPercentile = 25;

struct Rank {
  size_t process = 0;  // A position in RunIndex::streams.
  uint32_t finish = kNone;
  int64_t zero_ns = 0;  // The graph's time 0, on this rank's clock as the trace has it.
  int64_t counted_from_ns = 0;
  int64_t queued_gap_ns = 0;  // Its usual time between two pieces of work that are queued,
  int64_t latency_ns = 0;     // and from a launch to its work on a free stream.
  int64_t late_ns = 0;        // At all collectives together, against the better ranks.
  int64_t waiting_ns = 0;     // In them, for later ranks.
  bool is_measured = true;    // Else the step does not wait for it to finish.
  std::vector<Selection::Window> page_faults = {};  // The waits before migrations, in order.
};

// What the trace does not say.
struct Assumed {
  int64_t stream_waits = 0;
  int64_t syncs = 0;
  int64_t handoffs = 0;
  int64_t idle_helpers = 0;
  int64_t lone_collectives = 0;
  int64_t unlaunched = 0;
  int64_t pauses = 0;
  int64_t largest_clock_shift_ns = 0;
};

struct Graph {
  uint32_t Add(const Task& task) {
    tasks.push_back(task);
    order.clear();
    return static_cast<uint32_t>(tasks.size() - 1);
  }
  void Link(uint32_t from, uint32_t to, Dependency::Kind kind = Dependency::Kind::kOrder,
            int64_t lag_ns = 0) {
    dependencies.push_back({from, tasks[to].first_dependency, lag_ns, kind});
    tasks[to].first_dependency = static_cast<uint32_t>(dependencies.size() - 1);
    order.clear();
  }
  // A new task that stands for something of an earlier step.
  uint32_t AddEarlier(uint32_t rank, int64_t end_ns, uint32_t twin = kNone, uint32_t laps = 1) {
    return Add({.kind = Task::Kind::kEarlier,
                .rank = rank,
                .start_ns = end_ns,
                .end_ns = end_ns,
                .twin = twin,
                .laps = laps});
  }

  template <typename Visitor>
  void ForEachDependency(uint32_t task, Visitor visit) const {
    for (uint32_t i = tasks[task].first_dependency; i != kNone; i = dependencies[i].next)
      visit(dependencies[i]);
  }
  // `keep` may change a dependency, and drops it by returning false.
  template <typename Keep>
  void FilterDependencies(uint32_t task, Keep keep) {
    for (uint32_t* link = &tasks[task].first_dependency; *link != kNone;) {
      Dependency& dependency = dependencies[*link];
      if (keep(dependency)) {
        link = &dependency.next;
      } else {
        *link = dependency.next;
      }
    }
  }
  void Unlink(uint32_t task, Dependency::Kind kind) {
    FilterDependencies(task, [&](const Dependency& one) { return one.kind != kind; });
  }

  // Fills `order`. A dependency that would close a cycle is dropped.
  void Sort();

  std::shared_ptr<const Catalog> catalog;
  bool repeats = false;
  std::vector<Task> tasks = {};
  std::vector<Dependency> dependencies = {};
  std::vector<uint32_t> order = {};  // Each task comes after those that it depends on.
  std::vector<GpuWork> work = {};    // By rank, and then in order of its start.
  std::vector<Rank> ranks = {};
  uint32_t streams = 0;
  Assumed assumed = {};
};

// It is sorted. A process without GPU work in the step gets no rank.
Graph BuildGraph(const RunIndex& index, const ChosenStep& step, std::vector<Excerpt> excerpts,
                 std::shared_ptr<const Catalog> catalog);

}  // namespace brick::replay
