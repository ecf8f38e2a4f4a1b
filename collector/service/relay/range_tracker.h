// Follows the NVTX ranges of every thread, and records each when it closes.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>

#include <cstdint>
#include <optional>

#include "collector/trace/model/open_ranges.h"

namespace brick::relay {

// A start/end range encloses the work of the thread that started it, until any thread ends it.
class RangeTracker {
 public:
  class Thread {
   public:
    Thread(BatchBuilder& builder, uint32_t writer, int64_t thread)
        : ranges_(builder, thread), writer_(writer) {}

    int64_t id() const { return ranges_.thread(); }
    // Times must not go back from one call to the next.
    EntryId ScopeAt(int64_t time_ns) {
      ranges_.CloseEndedBy(time_ns);
      return ranges_.CurrentScope();
    }
    OpenRanges& ranges() { return ranges_; }
    OpenRanges& RangesAt(int64_t time_ns) {
      ranges_.CloseEndedBy(time_ns);
      return ranges_;
    }
    void Push(OpenRanges::Entry entry);
    void Pop(uint64_t pushed_index, int64_t time_ns);
    void Unwind(uint64_t keep);

   private:
    friend class RangeTracker;
    // The position of the nth pushed range. Those have the id 0.
    std::optional<size_t> FindPushed(uint64_t nth) const;

    OpenRanges ranges_;
    uint32_t writer_;
    bool exited_ = false;
  };

  explicit RangeTracker(BatchBuilder& builder) : builder_(builder) {}

  // Valid until the next call of Exit, End or CloseStarted.
  Thread& Get(uint32_t writer, int64_t thread);
  void Exit(Thread& thread, int64_t time_ns);

  void Start(Thread& thread, OpenRanges::Entry entry);
  // Whether a range has enclosed nothing, though none of its sort was open to stand for it.
  bool has_lost_a_brick() const { return has_lost_a_brick_; }
  void End(uint64_t id, int64_t time_ns);
  // That of a start/end range that is open or has just ended, or else 0.
  EntryId ScopeOfStarted(uint64_t id);
  // The names of the outermost few ranges that are open on a thread.
  std::vector<std::string> OpenOn(int64_t thread) const;
  // After each drain of the ring.
  void ForgetOldEnds();

  // Closes the start/end ranges, when some end was dropped; or all, when the process is gone.
  void CloseStarted(int64_t time_ns) { CloseOpen(time_ns, /*pushed_too=*/false); }
  void CloseAll(int64_t time_ns) { CloseOpen(time_ns, /*pushed_too=*/true); }

 private:
  struct Unnested {
    int64_t thread = 0;
    OpenRanges::Entry entry;
  };

  struct Ended {
    std::string name;
    std::string domain;
    EntryId scope = 0;  // In the dictionary with this number.
    uint32_t dictionary = 0;
  };

  void RememberEnded(const OpenRanges::Entry& entry, EntryId scope);
  void CloseOpen(int64_t time_ns, bool pushed_too);
  void Record(Unnested range, int64_t end_ns, bool unclosed);

  BatchBuilder& builder_;
  bool has_lost_a_brick_ = false;
  absl::node_hash_map<uint32_t, Thread> threads_;
  // Start/end ranges that enclose nothing, because their thread has too many open.
  absl::flat_hash_map<uint64_t, Unnested> unnested_;
  // Ends that were read before their starts, in this drain and in the one before.
  absl::flat_hash_map<uint64_t, int64_t> early_ends_;
  absl::flat_hash_map<uint64_t, int64_t> older_early_ends_;
  // The same for ranges that have ended: another thread may have notes for them that are unread.
  absl::flat_hash_map<uint64_t, Ended> ended_;
  absl::flat_hash_map<uint64_t, Ended> older_ended_;
};

}  // namespace brick::relay
