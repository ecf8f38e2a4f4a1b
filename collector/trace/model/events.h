// The event model: one row of each table in events.proto, with its coding undone.
// Captured and imported traces both become these rows.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace brick {

// The id of a dictionary's string, scope, shape or invocation, or of a stack in a process's
// details. Narrow rows make a long run faster to read, so ids have 32 bits and flags have 8.
using EntryId = int32_t;

struct Range {
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  int64_t thread = 0;
  EntryId scope = 0;
  bool unclosed = false;
  bool in_graph = false;
  bool untraced = false;
  int64_t sequence = 0;
  bool operator==(const Range&) const = default;
};

struct Mark {
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  int64_t thread = 0;
  EntryId scope = 0;
  bool operator==(const Mark&) const = default;
};

struct Call {
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  int64_t thread = 0;
  EntryId scope = 0;
  EntryId name = 0;
  int64_t correlation = 0;
  int32_t result = 0;
  bool nested = false;
  bool captured = false;
  bool added = false;
  EntryId invocation = 0;
  EntryId stack = 0;
  bool operator==(const Call&) const = default;
  // It is no call, but time that CUPTI accounts for, such as the loading inside a launch.
  bool is_overhead() const { return nested && correlation == 0; }
};

struct Work {
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  EntryId shape = 0;
  int64_t correlation = 0;
  int64_t driver_correlation = 0;
  int64_t bytes = 0;
  int64_t graph_node = 0;
  EntryId node_scope = 0;
  int32_t node_opens = 0;
  EntryId node_invocation = 0;
  EntryId node_stack = 0;
  bool operator==(const Work&) const = default;
  // False for work that no call launches, such as a migration.
  bool WasLaunchedBefore(int64_t other_correlation) const {
    return correlation != 0 && correlation < other_correlation &&
           driver_correlation < other_correlation;
  }
};

struct Sync {
  enum : int64_t { kEvent = 1, kStreamWaitsForEvent, kStream, kContext, kEventRecorded };
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  int64_t type = 0;
  int64_t correlation = 0;
  int64_t context = 0;
  int64_t stream = 0;
  int64_t event = 0;
  bool operator==(const Sync&) const = default;
};

struct MemoryEvent {
  enum : int64_t { kAllocation = 1, kRelease, kPoolChange, kGpuPageFaults, kCpuPageFaults };
  // The `pool` of a tensor in PyTorch's caching allocator. No CUDA call goes with such an event.
  static constexpr int64_t kTensorPool = 1;
  bool is_of_a_tensor() const { return pool == kTensorPool; }
  bool allocates_or_releases() const { return operation == kAllocation || operation == kRelease; }

  int64_t start_ns = 0;
  int64_t end_ns = 0;
  int64_t operation = 0;
  int64_t correlation = 0;
  int64_t device = 0;
  int64_t kind = 0;
  int64_t address = 0;
  int64_t bytes = 0;
  int64_t pool = 0;
  int64_t pool_reserved_bytes = 0;
  int64_t pool_used_bytes = 0;
  int64_t thread = 0;
  EntryId scope = 0;
  bool operator==(const MemoryEvent&) const = default;
};

// What a sampled thread of the host was doing. See Notes.state in events.proto.
enum class HostState : uint8_t {
  kNotSampled,
  kUnknown,
  kRunning,
  kCollecting,
  kGil,
  kLock,
  kIo,
  kSleep,
  kMpi,
  kNoCore,
};

struct Note {
  enum : int64_t { kText = 1, kCounter, kTensor, kPosition, kSample, kGpuReading };
  enum : int64_t { kToMark = 1, kToSpan };
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  int64_t thread = 0;
  EntryId scope = 0;
  int64_t type = 0;
  int64_t attached = 0;
  EntryId name = 0;
  int64_t position = 0;
  int64_t value = 0;
  EntryId stack = 0;
  int64_t state = 0;  // A HostState.
  std::string content;
  bool operator==(const Note&) const = default;
};

struct EventTables {
  std::vector<Range> ranges;
  std::vector<Mark> marks;
  std::vector<Call> calls;
  std::vector<Work> works;
  std::vector<Sync> syncs;
  std::vector<MemoryEvent> memory;
  std::vector<Note> notes;
  bool operator==(const EventTables&) const = default;

  template <typename Visitor>
  void ForEachTable(Visitor visit) {
    visit(ranges);
    visit(marks);
    visit(calls);
    visit(works);
    visit(syncs);
    visit(memory);
    visit(notes);
  }

  size_t size() const {
    return ranges.size() + marks.size() + calls.size() + works.size() + syncs.size() +
           memory.size() + notes.size();
  }
};

// Times and ids come from files, so arithmetic on them wraps instead of overflowing.
inline int64_t WrappingAdd(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
}
inline int64_t WrappingSub(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) - static_cast<uint64_t>(b));
}

// CUPTI gives an end of 0 to work that it could not time, and sometimes an end before the start.
template <typename Row>
bool IsTimed(const Row& row) {
  return row.end_ns != 0 && row.end_ns >= row.start_ns;
}

template <typename Row>
int64_t DurationNs(const Row& row) {
  return IsTimed(row) ? std::max<int64_t>(0, WrappingSub(row.end_ns, row.start_ns)) : 0;
}

// The earliest start and the latest end among the timed events. With none, both are `otherwise_ns`.
inline std::pair<int64_t, int64_t> TimeSpanOf(EventTables& events, int64_t otherwise_ns) {
  std::pair span(INT64_MAX, INT64_MIN);
  events.ForEachTable([&](const auto& rows) {
    for (const auto& row : rows) {
      if (IsTimed(row))
        span = {std::min(span.first, row.start_ns), std::max(span.second, row.end_ns)};
    }
  });
  return span.first <= span.second ? span : std::pair(otherwise_ns, otherwise_ns);
}

}  // namespace brick
