// Follows how far a process has come on each NCCL communicator, for Progress.
//
// A report finds a hang by comparing this among ranks. It is in every batch, so it outlasts the
// events that a flight recorder deletes while the job hangs.
#pragma once

#include <absl/container/btree_map.h>

#include <map>
#include <string>
#include <vector>

#include "run.pb.h"

namespace brick::relay {

class Communicators {
 public:
  // One that has not yet launched its kernel.
  struct Call {
    uint64_t communicator = 0;
    v1::Communicator::Call row;
  };

  // A size of 0 is unknown.
  void NoteMade(uint64_t id, uint32_t size);
  // The name is that of a collective, or "send" or "recv".
  Call NoteCall(uint64_t id, const std::string& name, uint64_t bytes, int64_t time_ns);
  void NoteLaunch(std::vector<Call> calls, int64_t correlation, int64_t time_ns);
  void NoteCaptured(const std::vector<Call>& calls);

  void NoteWork(int64_t correlation) {
    answered_ = std::max(answered_, correlation);
    if (!pending_.empty() && correlation >= pending_.begin()->first) Answer(correlation);
  }

  // A device-wide sync has ended every collective launched before this time, although CUPTI may not
  // have delivered their records yet.
  void NoteFinishedBefore(int64_t time_ns);

  // These launches may get no work by design, as at the edge of a pause.
  void ExcuseSince(int64_t time_ns);

  // Returns whether the overdue calls in `progress` have changed.
  bool Update(int64_t now_ns, v1::Progress& progress);

  // Zero if there has been none.
  int64_t last_call_ns() const { return last_call_ns_; }

 private:
  struct State {
    v1::Communicator row;
    int64_t answered = 0;  // The correlation of its latest launch that has work.
  };

  // Null if there are too many.
  State* StateOf(uint64_t id);
  void Answer(int64_t correlation);

  std::map<uint64_t, State> states_;
  absl::btree_multimap<int64_t, Call> pending_;  // By correlation.
  int64_t answered_ = 0;
  int64_t last_call_ns_ = 0;
  size_t overdue_ = 0;
  bool has_changed_ = false;
};

}  // namespace brick::relay
