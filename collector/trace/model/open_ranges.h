// The ranges open on one thread, and the scope that they add up to.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "collector/trace/model/batch_builder.h"

namespace brick {

// Ranges are kept in the order they were opened, and may close in any order: NVTX domains and
// start/end ranges need not nest.
class OpenRanges {
 public:
  static constexpr int64_t kEndUnknown = INT64_MAX;

  struct Entry {
    std::string name = {};
    std::string domain = {};
    int64_t start_ns = 0;
    int64_t end_ns = kEndUnknown;  // For CloseEndedBy.
    int64_t sequence = 0;
    uint64_t id = 0;  // The caller's own.
  };

  OpenRanges(BatchBuilder& builder, int64_t thread) : builder_(builder), thread_(thread) {}

  size_t size() const { return open_.size(); }
  const Entry& operator[](size_t index) const { return open_[index].entry; }
  int64_t thread() const { return thread_; }

  void Open(Entry entry);
  void ExtendInnermostName(const std::string& suffix);
  // Removes a range and adds it to the batch.
  void Close(size_t index, int64_t end_ns, bool unclosed = false);
  // Removes a range and records nothing.
  void Discard(size_t index);

  // For a range whose end is known before the thread's earlier events are.
  void SetEnd(size_t index, int64_t end_ns);
  void CloseEndedBy(int64_t time_ns) {
    if (earliest_end_ns_ <= time_ns) CloseEnded(time_ns);
  }

  // Those opened since then are part of a graph node's path.
  void MarkInGraph(int64_t since_ns) {
    for (Slot& slot : open_) slot.in_graph = slot.in_graph || slot.entry.start_ns >= since_ns;
  }

  // The scope of an event that happens now. 0 outside all ranges.
  EntryId CurrentScope();
  EntryId ScopeOf(size_t index) {
    CurrentScope();
    return open_[index].own_scope;
  }

 private:
  struct Slot {
    Entry entry;
    bool in_graph = false;
    EntryId own_scope = 0;   // Its path when it was opened.
    EntryId path_scope = 0;  // Its path now, which differs once an outer range has closed.
  };

  void CloseEnded(int64_t time_ns);

  BatchBuilder& builder_;
  int64_t thread_;
  std::vector<Slot> open_;
  size_t resolved_ = 0;  // How many slots have a valid `path_scope`.
  uint32_t dictionary_number_ = 0;
  int64_t earliest_end_ns_ = kEndUnknown;
};

}  // namespace brick
