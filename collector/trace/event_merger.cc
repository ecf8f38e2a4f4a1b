#include "collector/trace/event_merger.h"

#include <algorithm>
#include <iterator>
#include <span>
#include <tuple>
#include <type_traits>

namespace brick {
namespace {

using Cursor = EventMerger::Cursor;

// So that a launch comes before its work, even where the GPU's clock is a little off.
constexpr int64_t kWorkLagNs = 2'000'000;
// Work is due only at the end of each such span. Otherwise calls and work would take turns, and
// every event would pass through the heap.
constexpr int64_t kWorkSpanNs = 1 << 18;
// A table is written in blocks, from several threads and buffers, and each block is in order. If
// they are shorter than this on average, sorting costs less than merging.
constexpr size_t kShortestBlock = 64;

template <typename Row>
int64_t StartOf(const Row& row, const IndexedBatch& batch) {
  return IsTimed(row) ? row.start_ns : batch.first_ns;
}

template <typename Row>
int64_t CorrelationOf(const Row& row) {
  if constexpr (std::is_same_v<Row, Work>) return row.correlation;
  return 0;
}

template <typename Row>
int64_t DueNs(const Row& row, const IndexedBatch& batch) {
  const int64_t row_ns = StartOf(row, batch);
  if constexpr (std::is_same_v<Row, Work>)
    return (std::min(row_ns, INT64_MAX - kWorkLagNs) + kWorkLagNs) | (kWorkSpanNs - 1);
  return row_ns;
}

template <typename Row>
void MoveTo(const Row& row, Cursor& cursor) {
  cursor.next = &row;
  cursor.due_ns = DueNs(row, cursor.batch->indexed);
  cursor.start_ns = StartOf(row, cursor.batch->indexed);
  cursor.correlation = CorrelationOf(row);
}

template <typename Row>
bool IsContext(const Row& row, const EventMerger::Batch& batch) {
  const IndexedBatch& indexed = batch.indexed;
  const int64_t row_ns = StartOf(row, indexed);
  return row_ns < indexed.from_ns || (row_ns >= indexed.to_ns && indexed.to_ns != INT64_MAX) ||
         (IsTimed(row) ? row.end_ns : indexed.last_ns) < batch.source->from_ns;
}

template <typename Row>
bool Deliver(Cursor& cursor, int64_t limit_ns) {
  const EventMerger::Batch& batch = *cursor.batch;
  EventSink& sink = *batch.source->sink;
  const Row* const first = static_cast<const Row*>(cursor.next);
  const Row* const end = static_cast<const Row*>(cursor.end);
  const auto is_due = [&](const Row& own) { return DueNs(own, batch.indexed) < limit_ns; };
  // Where many rows are due together, their end is sought in strides.
  constexpr ptrdiff_t kStride = 16;
  const Row* row = first + 1;
  while (row != end && is_due(*row)) {
    ++row;
    if (row - first < kStride) continue;
    while (end - row > kStride && is_due(row[kStride - 1])) row += kStride;
  }
  if (batch.may_have_context) [[unlikely]] {
    for (const Row& own : std::span(first, row)) {
      sink.is_context = IsContext(own, batch);
      sink.OnEach(std::span(&own, 1));
    }
    sink.is_context = false;
  } else {
    sink.OnEach(std::span(first, row));
  }
  if (row == end) return false;
  MoveTo(*row, cursor);
  return true;
}

template <typename Row>
auto OrderOf(const Row& row, const IndexedBatch& batch) {
  return std::pair(StartOf(row, batch), CorrelationOf(row));
}

// The first row that is out of order.
template <typename Row>
Row* EndOfBlock(Row* row, Row* end, const IndexedBatch& batch) {
  int64_t last_ns = StartOf(*row, batch);
  while (++row != end) {
    const int64_t start_ns = StartOf(*row, batch);
    if (start_ns <= last_ns && OrderOf(*row, batch) < OrderOf(row[-1], batch)) break;
    last_ns = start_ns;
  }
  return row;
}

}  // namespace

EventMerger::Batch::Batch(EventTables own_tables, const IndexedBatch& own_indexed)
    : tables(std::move(own_tables)), indexed(own_indexed) {
  tables.ForEachTable([&]<typename Row>(std::vector<Row>& rows) {
    const auto earlier = [&](const Row& a, const Row& b) {
      return OrderOf(a, indexed) < OrderOf(b, indexed);
    };
    const size_t first_cursor = cursors.size();
    Row* const end = rows.data() + rows.size();
    for (Row* first = rows.data(); first != end;) {
      Row* block_end = EndOfBlock(first, end, indexed);
      if (cursors.size() - first_cursor > rows.size() / kShortestBlock) {
        cursors.resize(first_cursor);
        std::stable_sort(first = rows.data(), block_end = end, earlier);
      }
      Cursor cursor{&Deliver<Row>, first, block_end, this, 0, 0, 0};
      MoveTo(*first, cursors.emplace_back(cursor));
      first = block_end;
    }
  });
}

inline bool EventMerger::IsLater(const Due& a, const Due& b) {
  if (a.ns != b.ns) [[likely]]
    return a.ns > b.ns;
  return std::tie(a.cursor->start_ns, a.cursor->correlation, a.cursor->serial) >
         std::tie(b.cursor->start_ns, b.cursor->correlation, b.cursor->serial);
}

void EventMerger::Add(std::unique_ptr<Batch> batch, std::shared_ptr<EventSource> source) {
  const IndexedBatch& indexed = batch->indexed;
  batch->may_have_context = indexed.from_ns > indexed.first_ns || indexed.to_ns != INT64_MAX ||
                            source->from_ns > indexed.first_ns;
  batch->dictionary = source->dictionary;
  if (!batch->cursors.empty()) batch->source = std::move(source);
  batch->cursors_left = batch->cursors.size();
  for (Cursor& cursor : batch->cursors) {
    cursor.serial = ++last_serial_;
    heap_.push_back({cursor.due_ns, &cursor});
    std::ranges::push_heap(heap_, IsLater);
  }
  batches_.push_back(std::move(batch));
}

// Puts it in the place of the first.
inline void EventMerger::SiftDown(Due moved) {
  size_t place = 0;
  for (size_t child = 1; child < heap_.size(); child = 2 * place + 1) {
    if (child + 1 < heap_.size() && IsLater(heap_[child], heap_[child + 1])) ++child;
    if (!IsLater(moved, heap_[child])) break;
    heap_[place] = heap_[child];
    place = child;
  }
  heap_[place] = moved;
}

inline EventMerger::Due EventMerger::TakeFirst() {
  const Due first = heap_.front();
  const Due last = heap_.back();
  heap_.pop_back();
  if (!heap_.empty()) SiftDown(last);
  return first;
}

// Two cursors often take turns row by row, such as launches and CUPTI's records of their overhead.
// So the first two are kept out of the heap for as long as no other is due.
void EventMerger::DeliverUpTo(int64_t limit_ns) {
  const auto put_back = [&](Cursor* cursor) {
    if (cursor == nullptr) return;
    heap_.push_back({cursor->due_ns, cursor});
    std::ranges::push_heap(heap_, IsLater);
  };
  while (!heap_.empty() && heap_.front().ns <= limit_ns) {
    Cursor* first = TakeFirst().cursor;
    Cursor* second = heap_.empty() ? nullptr : TakeFirst().cursor;
    const int64_t others_ns = heap_.empty() ? limit_ns : std::min(limit_ns, heap_.front().ns);
    for (;; std::swap(first, second)) {
      const int64_t second_ns = second != nullptr ? second->due_ns : INT64_MAX;
      if (!first->deliver(*first, std::min(others_ns, second_ns))) {
        if (--first->batch->cursors_left == 0) first->batch->source.reset();
        first = nullptr;
        break;
      }
      if (second_ns >= others_ns || second_ns >= first->due_ns) break;
    }
    put_back(first);
    put_back(second);
  }
}

std::vector<std::unique_ptr<EventMerger::Batch>> EventMerger::TakeDelivered() {
  const auto first = std::partition(batches_.begin(), batches_.end(),
                                    [](const auto& batch) { return batch->cursors_left > 0; });
  std::vector delivered(std::make_move_iterator(first), std::make_move_iterator(batches_.end()));
  batches_.erase(first, batches_.end());
  return delivered;
}

}  // namespace brick
