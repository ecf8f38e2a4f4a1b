// Keeps the summaries of a store's epochs under one filter, and merges them for a window of time.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "collector/service/live/epoch_parts.h"
#include "collector/service/live/whole_window.h"

namespace brick {

inline constexpr int64_t kLongestWindowNs = 60 * kSecondNs;
// A window ends at most this long before now, to wait for a backlog.
inline constexpr int64_t kLongestShiftNs = 5 * kSecondNs;

class LiveWindows {
 public:
  struct Window {
    LivePart part;
    Activity activity;                  // All that is known, whatever the window.
    int64_t whole_from_ns = INT64_MIN;  // Nothing later is missing, whatever the window.
    bool catching_up = false;
    bool truncated = false;
    // If the part was summarised in one piece. Predictions read these again.
    std::optional<RunReader> events;
  };

  // `opening_bytes` is the size of a run's opening: see whole_window.h.
  LiveWindows(const Filter& filter, EpochParts& parts, size_t opening_bytes)
      : filter_(filter), source_(&parts), opening_bytes_(opening_bytes), whole_(filter) {}

  // Summarises what is new, in the time that windows may cover or in all. It starts no more epochs
  // once `budget` is spent on them, and a later call goes on from there.
  void Update(const LiveStore::Snapshot& snapshot, bool needs_all, int64_t now_ns,
              std::chrono::milliseconds budget);
  Backlog BacklogOf(uint64_t stream) const;
  // With the snapshot and the time of the last Update. `from_ns` is INT64_MIN for the window `all`.
  // With `may_take_long`, that window is summarised in one piece if the store has all its events.
  Window Take(const LiveStore::Snapshot& snapshot, int64_t from_ns, int64_t now_ns,
              bool may_take_long);
  // As LivePart::StackOf, from all that it has summarised.
  std::optional<LivePart::Stack> StackOf(const std::string& kernel) const;

 private:
  // One epoch, or a few short ones that follow each other.
  struct Span {
    LivePart part;
    int64_t first = 0;  // The number of its first epoch.
    int64_t begin_ns = 0;
    int64_t end_ns = 0;
  };

  void Add(const Epoch& epoch, const LivePart& part);
  // Returns the end of the latest epoch that it had no time for.
  int64_t CatchUp(const LiveStore::Snapshot& snapshot, int64_t from_ns,
                  std::chrono::steady_clock::time_point deadline);
  void Fold(const LiveStore::Snapshot& snapshot, int64_t now_ns);
  void MergeSpans(const LiveStore::Snapshot& snapshot, int64_t from_ns, int64_t now_ns,
                  Window& window) const;

  Filter filter_;
  EpochParts* source_;
  size_t opening_bytes_;
  WholeWindow whole_;
  uint64_t resets_ = 0;
  std::set<int64_t> summarised_;   // Of the epochs that the store still has.
  LivePart older_;                 // The epochs before any window but "all".
  std::map<int64_t, Span> spans_;  // By the number of their last epoch.
  LivePart tail_;
  uint64_t tail_changes_ = 0;
  int64_t pending_until_ns_ = INT64_MIN;  // As CatchUp last gave it.
  int64_t first_epoch_ = 0;               // In the store, when last seen.
  int64_t last_missed_ = -1;              // It left the store before it was summarised.
  int64_t missed_until_ns_ = INT64_MIN;
};

}  // namespace brick
