// Finds the launch of work in the body of a conditional node, whose records CUPTI gives no
// correlation id.
//
// The launches of one executable graph run one after another, and the records of its other nodes
// show when. A body that was added after one of those nodes is taken to start after it, and any
// other body to start before the last of them ends. Where there are no such nodes, the launch is
// the last that the host had made.
#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>

namespace brick::relay {

// Those of one executable graph. A node's `order` grows with the time when it was added.
class GraphReplays {
 public:
  void NoteNodeOutsideBodies(uint64_t order) { first_order_ = std::min(first_order_, order); }

  void AddLaunch(int64_t correlation, int64_t time_ns) {
    if (launches_.size() == kMostLaunches) launches_.pop_front();
    launches_.push_back({correlation, time_ns});
  }

  // For work that has a correlation id.
  void NoteWork(int64_t correlation, uint64_t order, int64_t start_ns, int64_t end_ns) {
    const auto launch = std::ranges::lower_bound(launches_, correlation, {}, &Launch::correlation);
    if (launch == launches_.end() || launch->correlation != correlation || start_ns == 0) return;
    launch->begun_ns = std::min(launch->begun_ns, start_ns);
    launch->done_ns = std::max(launch->done_ns, end_ns);
    NoteNodeOutsideBodies(order);
  }

  // The correlation id for work that has none, or 0.
  int64_t LaunchOf(uint64_t order, int64_t start_ns) const {
    const auto end = std::ranges::upper_bound(launches_, start_ns, {}, &Launch::called_ns);
    if (end == launches_.begin()) return 0;
    if (first_order_ == UINT64_MAX) return std::prev(end)->correlation;
    auto waiting = end;
    while (waiting != launches_.begin() && std::prev(waiting)->begun_ns > start_ns) --waiting;
    if (waiting == launches_.begin()) return waiting->correlation;
    const Launch& begun = *std::prev(waiting);
    const bool is_next = order < first_order_ && begun.done_ns <= start_ns && waiting != end;
    return is_next ? waiting->correlation : begun.correlation;
  }

 private:
  struct Launch {
    int64_t correlation;
    int64_t called_ns;
    int64_t begun_ns = INT64_MAX;
    int64_t done_ns = 0;
  };

  // More than the launch queue holds, and than run between two of CUPTI's flushes.
  static constexpr size_t kMostLaunches = 1 << 15;

  std::deque<Launch> launches_;
  uint64_t first_order_ = UINT64_MAX;  // Of the nodes with work outside the bodies.
};

}  // namespace brick::relay
