// Finds the launches that waited for room in their stream's queue, and how deep each queue is.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <optional>
#include <vector>

#include "collector/analysis/replay/draft.h"

namespace brick::replay {

class LaunchQueues {
 public:
  explicit LaunchQueues(const Draft& draft);

  // All three are for a call that has launched work.

  // If it waited for room: the time that it would have taken otherwise.
  std::optional<int64_t> OwnTimeIfFull(const Draft::Call& call) const;
  // The work whose end let it return.
  uint32_t LastToLeave(const Draft::Call& call) const;
  // The work that must have left the queue for its own to fit. kNone if that is not on record.
  uint32_t MustLeaveFor(const Draft::Call& call) const;

 private:
  struct Queue {
    uint32_t fullest = 0;
    bool has_filled = false;
  };

  const Draft::Op& LastOf(const Draft::Call& call) const {
    return draft_.ops[call.launched.back()];
  }
  uint32_t QueuedAfter(const Draft::Call& call) const;
  bool IsNearlyFull(const Draft::Call& call) const;

  const Draft& draft_;
  std::vector<Queue> queues_;                        // By stream.
  absl::flat_hash_map<uint32_t, int64_t> usual_ns_;  // By the name of a call that found room.
};

}  // namespace brick::replay
