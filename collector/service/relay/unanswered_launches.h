// Counts the launches after which CUPTI has delivered no work, for Progress.
#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>

#include "run.pb.h"

namespace brick::relay {

// The counts only grow, so a launch is counted only once its work cannot be merely late.
class UnansweredLaunches {
 public:
  // CUPTI is flushed ten times a second.
  static constexpr int64_t kOverdueNs = 2'000'000'000;

  void NoteLaunch(int64_t correlation, int64_t time_ns, bool is_graph) {
    if (correlation > answered_) waiting_.push_back({correlation, time_ns, is_graph});
  }

  void NoteWork(int64_t correlation) {
    answered_ = std::max(answered_, correlation);
    is_silent_ = false;
    while (!waiting_.empty() && waiting_.front().correlation <= answered_) waiting_.pop_front();
  }

  // Returns whether `progress` has changed.
  bool Count(int64_t now_ns, bool has_ended, v1::Progress& progress) {
    if (!has_ended && !is_silent_ &&
        (waiting_.size() <= kDeepestQueue || waiting_[kDeepestQueue].time_ns > now_ns - kOverdueNs))
      return false;
    is_silent_ = true;
    const size_t before = waiting_.size();
    for (; !waiting_.empty() && (has_ended || waiting_.front().time_ns <= now_ns - kOverdueNs);
         waiting_.pop_front()) {
      if (waiting_.front().correlation <= answered_) continue;
      waiting_.front().is_graph
          ? progress.set_unanswered_graph_launches(progress.unanswered_graph_launches() + 1)
          : progress.set_unanswered_launches(progress.unanswered_launches() + 1);
    }
    return waiting_.size() != before;
  }

  // These launches may get no work by design, as at the edge of a pause.
  void ExcuseSince(int64_t time_ns) {
    for (auto launch = waiting_.rbegin();
         launch != waiting_.rend() && launch->time_ns >= time_ns && !launch->is_excused; ++launch)
      launch->is_excused = true;
  }

  // Returns whether `progress` has changed.
  bool NoteOverdue(int64_t now_ns, v1::Progress& progress) const {
    const auto oldest = std::ranges::find_if(waiting_, [&](const Launch& launch) {
      return !launch.is_excused && launch.correlation > answered_;
    });
    const int64_t since_ns =
        oldest != waiting_.end() && oldest->time_ns <= now_ns - kOverdueNs ? oldest->time_ns : 0;
    if (since_ns == progress.overdue_since_ns()) return false;
    progress.set_overdue_since_ns(since_ns);
    return true;
  }

 private:
  struct Launch {
    int64_t correlation;
    int64_t time_ns;
    bool is_graph;
    bool is_excused = false;
  };

  // Behind a kernel that hangs, the launch queue and CUPTI's buffer hold fewer launches than this.
  static constexpr size_t kDeepestQueue = 4096;

  std::deque<Launch> waiting_;
  int64_t answered_ = 0;
  bool is_silent_ = false;
};

}  // namespace brick::relay
