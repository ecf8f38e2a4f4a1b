// Remembers on which streams a process has lately recorded its CUDA events.
#pragma once

#include <absl/container/btree_map.h>

#include <cstdint>
#include <deque>
#include <optional>
#include <utility>

#include "collector/trace/model/events.h"

namespace brick {

class EventRecords {
 public:
  struct Record {
    int64_t context;
    int64_t stream;
    int64_t correlation;
  };

  // For a sync of the type kEventRecorded.
  void Add(const Sync& sync) {
    const Key& key = order_.emplace_back(sync.event, sync.correlation);
    records_[key] = {sync.context, sync.stream, sync.correlation};
    if (order_.size() <= kMostRecords) return;
    records_.erase(order_.front());
    order_.pop_front();
  }

  // The event's last record before the call with this correlation id.
  std::optional<Record> Before(int64_t event, int64_t correlation) const {
    auto record = records_.lower_bound({event, correlation});
    if (record == records_.begin() || (--record)->first.first != event) return std::nullopt;
    return record->second;
  }

 private:
  using Key = std::pair<int64_t, int64_t>;  // An event, and the correlation id of its record.

  // It is far above the depth of a launch queue, and keeps memory flat.
  static constexpr size_t kMostRecords = 1 << 18;

  absl::btree_map<Key, Record> records_;
  std::deque<Key> order_;  // Oldest first.
};

}  // namespace brick
