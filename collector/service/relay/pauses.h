// The times at which capture was paused, and what they leave out of a run.
#pragma once

#include <cstdint>
#include <deque>

#include "collector/trace/model/events.h"

namespace brick::relay {

// Ranges are followed through a pause, for nesting and for graph captures, but not kept.
//
// CUPTI's records and callbacks cannot be switched in one step. What another thread launches
// meanwhile has a record and no call. It belongs to the pause, and is known by its correlation id.
class Pauses {
 public:
  void Set(bool paused, int64_t time_ns);
  bool is_paused() const { return !spans_.empty() && spans_.back().end_ns == kOpen; }
  // For each recorded call, with whether it is of a kind that a pause turns off.
  void NoteCall(const Call& call, bool is_pausable);

  bool Holds(int64_t start_ns, int64_t end_ns) const;
  // Removes the ranges and marks that lie wholly inside a pause, and the work launched in one.
  void Filter(EventTables& events) const;

 private:
  static constexpr int64_t kOpen = INT64_MAX;

  struct Span {
    int64_t start_ns = 0;
    int64_t end_ns = kOpen;
    // The correlation ids of the calls on either side.
    int64_t last_before = 0;
    int64_t first_after = kOpen;
  };

  bool Holds(const Work& work) const;

  std::deque<Span> spans_;
  int64_t last_correlation_ = 0;
};

}  // namespace brick::relay
