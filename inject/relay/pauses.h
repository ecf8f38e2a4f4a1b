// The times at which capture was paused.
#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <utility>

#include "proto/events.h"

namespace brick::relay {

// Ranges are followed through a pause, for nesting and for graph captures, but not kept.
class Pauses {
 public:
  void Set(bool paused, int64_t time_ns) {
    const bool was_paused = !spans_.empty() && spans_.back().second == INT64_MAX;
    if (paused && !was_paused) spans_.emplace_back(time_ns, INT64_MAX);
    if (!paused && was_paused) spans_.back().second = time_ns;
    if (spans_.size() > kMaxSpans) spans_.pop_front();
  }

  // Removes the ranges and marks that lie wholly inside one.
  void Filter(EventTables& events) const {
    const auto is_inside = [&](const auto& row) {
      const auto after = std::partition_point(spans_.begin(), spans_.end(), [&](const auto& span) {
        return span.first <= row.start_ns;
      });
      return after != spans_.begin() && row.end_ns <= std::prev(after)->second;
    };
    if (spans_.empty()) return;
    std::erase_if(events.ranges, is_inside);
    std::erase_if(events.marks, is_inside);
  }

 private:
  static constexpr size_t kMaxSpans = 1 << 16;

  std::deque<std::pair<int64_t, int64_t>> spans_;
};

}  // namespace brick::relay
