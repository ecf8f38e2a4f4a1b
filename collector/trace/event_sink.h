// What receives a run's events, in order of time.
#pragma once

#include <cstdint>
#include <span>

#include "collector/trace/model/events.h"

namespace brick {

// Rows of one table that come one after the other, with no event of another table between them.
struct RowSpan {
  // In the order of EventTables::ForEachTable.
  enum class Table : uint8_t { kRanges, kMarks, kCalls, kWorks, kSyncs, kMemory, kNotes };

  // Calls `visit` with the rows, as a span of their own type.
  template <typename Visitor>
  [[gnu::always_inline]] void Visit(Visitor visit) const {
    if (table == Table::kCalls) return visit(As<Call>());
    if (table == Table::kRanges) return visit(As<Range>());
    if (table == Table::kWorks) return visit(As<Work>());
    if (table == Table::kMarks) return visit(As<Mark>());
    if (table == Table::kSyncs) return visit(As<Sync>());
    if (table == Table::kMemory) return visit(As<MemoryEvent>());
    visit(As<Note>());
  }
  template <typename Row>
  std::span<const Row> As() const {
    return {static_cast<const Row*>(first), count};
  }

  const void* first;
  uint32_t count;
  Table table;
};

// Receives the events that use one dictionary, so it can cache what it derives from their ids.
class EventSink {
 public:
  virtual ~EventSink() = default;
  virtual void On(const Range& /*range*/) {}
  virtual void On(const Mark& /*mark*/) {}
  virtual void On(const Call& /*call*/) {}
  virtual void On(const Work& /*work*/) {}
  virtual void On(const Sync& /*sync*/) {}
  virtual void On(const MemoryEvent& /*event*/) {}
  virtual void On(const Note& /*note*/) {}

  // A sink may loop over the rows itself, to save a virtual call for each.
  virtual void OnEach(std::span<const RowSpan> spans) {
    for (const RowSpan& span : spans) {
      span.Visit([this](auto rows) {
        for (const auto& row : rows) On(row);
      });
    }
  }

  bool is_context = false;  // Of the events that are being delivered. See IndexedBatch.
};

}  // namespace brick
