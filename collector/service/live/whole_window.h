// The window `all`, with warm-up told apart from the steady steps as a file's report does it.
//
// That takes a summary of the run in one piece, which costs more as the run grows. So a viewer of a
// running job gets one only while the run is short. Those first epochs are its *opening*. From then
// on the opening's summary is kept, and each later epoch is added to it as steady work.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "collector/service/live/epoch_reader.h"
#include "collector/service/live/part.h"

namespace brick {

class WholeWindow {
 public:
  explicit WholeWindow(Filter filter) : filter_(std::move(filter)) {}

  // Call it with each snapshot, before adding any of that snapshot's epochs.
  void Follow(const LiveStore::Snapshot& snapshot, size_t opening_bytes);
  // Each epoch once, in any order.
  void Add(const Epoch& epoch, const LivePart& part);
  // LivePart::CloseSeams for the epochs that were added, so that few edges are kept.
  void CloseSeams() {
    if (opening_) opening_->later.CloseSeams();
  }

  // Whether the run has outgrown its opening.
  bool has_opening() const { return opening_.has_value(); }
  // The run in one piece, and its events. Nothing unless the store has all of them.
  std::optional<std::pair<LivePart, RunReader>> InOnePiece(const LiveStore::Snapshot& snapshot);
  // The opening, the epochs that were added since, and `tail`. It needs an opening.
  LivePart Continued(const LivePart& tail);

 private:
  struct Opening {
    int64_t end = 0;                  // The number of the first epoch after it.
    std::optional<RunReader> events;  // Until they are summarised, which most viewers never need.
    LivePart part = {};
    LivePart later = {};
  };

  Filter filter_;
  int64_t added_end_ = 0;  // One more than the number of the latest epoch that was added.
  std::optional<Opening> opening_;
  // The last summary in one piece, with the store's count of changes then.
  std::optional<std::pair<uint64_t, LivePart>> piece_;
};

}  // namespace brick
