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

  bool has_only_bodies() const { return first_order_ == UINT64_MAX; }

  void AddLaunch(int64_t correlation, int64_t time_ns) {
    if (launches_.size() >= kMostLaunches) launches_.pop_front();
    launches_.push_back({correlation, time_ns});
  }
  void RemoveLaunch(int64_t correlation) {
    const auto launch = std::ranges::lower_bound(launches_, correlation, {}, &Launch::correlation);
    if (launch != launches_.end() && launch->correlation == correlation) launches_.erase(launch);
  }

  // For work that has a correlation id. In a pause, only its work shows a launch.
  void NoteWork(int64_t correlation, uint64_t order, int64_t start_ns, int64_t end_ns) {
    if (start_ns == 0) return;
    if (launches_.size() > kMostLaunches) launches_.pop_front();
    auto launch = std::ranges::lower_bound(launches_, correlation, {}, &Launch::correlation);
    if (launch == launches_.end() || launch->correlation != correlation) {
      const int64_t called_ns = launch == launches_.begin() ? 0 : std::prev(launch)->called_ns;
      launch = launches_.insert(launch, {correlation, called_ns});
    }
    launch->begun_ns = std::min(launch->begun_ns, start_ns);
    launch->done_ns = std::max(launch->done_ns, end_ns);
    NoteNodeOutsideBodies(order);
  }

  // The correlation id for work that has none, or 0.
  int64_t LaunchOf(uint64_t order, int64_t start_ns) const {
    const auto end = std::ranges::upper_bound(launches_, start_ns, {}, &Launch::called_ns);
    if (end == launches_.begin()) return 0;
    if (has_only_bodies()) return std::prev(end)->correlation;
    auto waiting = end;
    for (; waiting != launches_.begin() && std::prev(waiting)->begun_ns > start_ns; --waiting) {
      if (end - waiting == kMostWaiting) return std::prev(end)->correlation;
    }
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

  static constexpr ptrdiff_t kMostWaiting = 4096;  // More than the launch queue holds.
  // More than run between two of CUPTI's flushes.
  static constexpr size_t kMostLaunches = 1 << 15;

  std::deque<Launch> launches_;
  uint64_t first_order_ = UINT64_MAX;  // Of the nodes with work outside the bodies.
};

}  // namespace brick::relay
