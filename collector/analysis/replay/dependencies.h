// What each piece of one process's GPU work, and each of its syncs, had to wait for.
#pragma once

#include <absl/container/btree_map.h>

#include <cstdint>
#include <deque>
#include <optional>
#include <utility>
#include <vector>

#include "collector/trace/model/event_records.h"

namespace brick::replay {

// Correlation ids give the host's order. An event stands for the last work launched on its stream
// before it was recorded.
class Dependencies {
 public:
  using Stream = std::pair<int64_t, int64_t>;  // A context, and a stream in it.

  struct Done {
    int64_t correlation = 0;
    int64_t end_ns = 0;
    int64_t id = -1;  // The caller's own. -1 is none.
  };

  struct Before {
    std::optional<Done> on_stream;
    std::vector<Done> through_events;
  };

  struct Awaited {
    // If the trace does not say what a call waited for, this is the last work of every stream.
    std::vector<Done> work;
    bool is_known = false;
  };

  void AddSync(const Sync& sync);
  // In order of their starts.
  Before AddWork(Stream stream, const Done& work);
  // For a blocking call, once all work that started before its end has been added.
  Awaited AwaitedBy(int64_t correlation);

 private:
  struct Queue {
    std::deque<Done> recent;
    absl::btree_multimap<int64_t, int64_t> waits;  // Events, by the correlation of the wait.
  };

  static std::optional<Done> LastBefore(const Queue& queue, int64_t correlation);
  // Adds what the event stood for at that call. Returns false if its place is not on record.
  bool AddEvent(int64_t event, int64_t correlation, std::vector<Done>& work, int depth = 0);
  // Adds what a stream had been given before that call: its last work, and the events since.
  void AddStream(const Stream& stream, int64_t correlation, std::vector<Done>& work, int depth);

  absl::btree_map<Stream, Queue> queues_;
  EventRecords records_;
  absl::btree_map<int64_t, Sync> host_syncs_;  // By correlation.
};

}  // namespace brick::replay
