#include "collector/trace/event_merger.h"

#include <algorithm>
#include <iterator>
#include <span>
#include <type_traits>

namespace brick {
namespace {

// So that a launch comes before its work, even where the GPU's clock is a little off.
constexpr int64_t kWorkLagNs = 2'000'000;
// Work is due only at the end of each such span. Otherwise the lanes would take turns row by row.
constexpr int64_t kWorkSpanNs = 1 << 18;
// If a table's blocks are shorter than this on average, sorting costs less than merging.
constexpr size_t kShortestBlock = 64;

template <typename Row>
int64_t StartOf(const Row& row, const IndexedBatch& batch) {
  return IsTimed(row) ? row.start_ns : batch.first_ns;
}

// Work that starts together comes in the order of its launches.
template <typename Row>
int64_t CorrelationOf(const Row& row) {
  if constexpr (std::is_same_v<Row, Work>) return row.correlation;
  return 0;
}

int64_t DueNsOfWork(int64_t start_ns) {
  return (std::min(start_ns, INT64_MAX - kWorkLagNs) + kWorkLagNs) | (kWorkSpanNs - 1);
}

template <typename Row>
bool IsContext(const Row& row, const EventMerger::Batch& batch) {
  const IndexedBatch& indexed = batch.indexed;
  const int64_t row_ns = StartOf(row, indexed);
  return row_ns < indexed.from_ns || (row_ns >= indexed.to_ns && indexed.to_ns != INT64_MAX) ||
         (IsTimed(row) ? row.end_ns : indexed.last_ns) < batch.source->from_ns;
}

// Fills `starts_ns`, and returns the position at which each block ends.
template <typename Row>
std::vector<size_t> FindBlocks(const std::vector<Row>& rows, const IndexedBatch batch,
                               int64_t* starts_ns) {
  std::vector<size_t> ends;
  const Row* const first = rows.data();
  int64_t last_ns = *starts_ns = StartOf(*first, batch);
  for (const Row& row : std::span(rows).subspan(1)) {
    const int64_t start_ns = *++starts_ns = StartOf(row, batch);
    if (start_ns <= last_ns) [[unlikely]] {
      if (start_ns < last_ns || CorrelationOf(row) < CorrelationOf((&row)[-1]))
        ends.push_back(static_cast<size_t>(&row - first));
    }
    last_ns = start_ns;
  }
  ends.push_back(rows.size());
  return ends;
}

template <typename Row>
void SortRows(std::vector<Row>& rows, std::span<int64_t> starts_ns) {
  using Place = std::pair<int64_t, const Row*>;
  thread_local std::vector<Place> order;
  thread_local std::vector<Row> sorted;
  order.clear();
  for (size_t i = 0; i < rows.size(); ++i) order.emplace_back(starts_ns[i], &rows[i]);
  std::stable_sort(order.begin(), order.end(), [](const Place& a, const Place& b) {
    return a.first != b.first ? a.first < b.first
                              : CorrelationOf(*a.second) < CorrelationOf(*b.second);
  });
  sorted.clear();
  for (const auto& [start_ns, row] : order) {
    starts_ns[sorted.size()] = start_ns;
    sorted.push_back(*row);
  }
  rows.swap(sorted);
}

}  // namespace

EventMerger::Batch::Batch(Rows own_rows, const IndexedBatch& own_indexed)
    : rows(std::move(own_rows)), indexed(own_indexed) {
  rows.starts_ns.resize(rows.tables.size());
  int64_t* starts_ns = rows.starts_ns.data();
  uint8_t tables = 0;
  rows.tables.ForEachTable([&]<typename Row>(std::vector<Row>& all) {
    const auto table = static_cast<RowSpan::Table>(tables++);
    if (all.empty()) return;
    std::vector<size_t> ends = FindBlocks(all, indexed, starts_ns);
    if (ends.size() > all.size() / kShortestBlock + 1) {
      SortRows(all, {starts_ns, all.size()});
      ends = {all.size()};
    }
    size_t first = 0;
    for (const size_t end : ends) {
      cursors.push_back({starts_ns + first, starts_ns + end,
                         reinterpret_cast<const std::byte*>(&all[first]), sizeof(Row), table,
                         this});
      first = end;
    }
    starts_ns += all.size();
  });
}

// Ties go by work's launch, and then by the order of the batches, tables and rows.
inline bool EventMerger::IsLater(const Next& a, const Next& b) {
  if (a.start_ns != b.start_ns) [[likely]]
    return a.start_ns > b.start_ns;
  const auto order = [](const Cursor& cursor) {
    const bool is_work = cursor.table == RowSpan::Table::kWorks;
    return std::pair(is_work ? reinterpret_cast<const Work*>(cursor.row)->correlation : 0,
                     cursor.serial);
  };
  return order(*a.cursor) > order(*b.cursor);
}

void EventMerger::Put(Cursor& cursor, Lane& lane) {
  lane.push_back({*cursor.start_ns, &cursor});
  std::ranges::push_heap(lane, [](const Next& a, const Next& b) { return IsLater(a, b); });
}

EventMerger::Cursor* EventMerger::TakeFirst(Lane& lane) {
  if (lane.empty()) return nullptr;
  std::ranges::pop_heap(lane, [](const Next& a, const Next& b) { return IsLater(a, b); });
  Cursor* first = lane.back().cursor;
  lane.pop_back();
  return first;
}

void EventMerger::Add(std::unique_ptr<Batch> batch, std::shared_ptr<EventSource> source) {
  const IndexedBatch& indexed = batch->indexed;
  const bool may_have_context = indexed.from_ns > indexed.first_ns || indexed.to_ns != INT64_MAX ||
                                source->from_ns > indexed.first_ns;
  for (Cursor& cursor : batch->cursors) {
    cursor.sink = may_have_context ? nullptr : source->sink.get();
    cursor.serial = ++last_serial_;
    Put(cursor, cursor.table == RowSpan::Table::kWorks ? work_ : host_);
  }
  batch->dictionary = source->dictionary;
  if (!batch->cursors.empty()) batch->source = std::move(source);
  batch->cursors_left = batch->cursors.size();
  batches_.push_back(std::move(batch));
}

void EventMerger::Flush() {
  if (span_count_ > 0) sink_->OnEach({spans_.data(), std::exchange(span_count_, 0)});
}

[[gnu::noinline]] void EventMerger::DeliverWithContext(const Cursor& cursor, size_t count) {
  EventSink& sink = *cursor.batch->source->sink;
  for (size_t i = 0; i < count; ++i) {
    const RowSpan one{cursor.row + i * cursor.row_bytes, 1, cursor.table};
    one.Visit([&](auto rows) { sink.is_context = IsContext(rows.front(), *cursor.batch); });
    sink.OnEach({&one, 1});
  }
  sink.is_context = false;
}

// Takes the next row, and those after it that start before `before_ns`. Returns whether the cursor
// has more.
[[gnu::always_inline]] inline bool EventMerger::Take(Cursor& cursor, int64_t before_ns) {
  const int64_t* const first = cursor.start_ns;
  const int64_t* const end = cursor.end;
  const int64_t* next = first + 1;
  while (next != end && *next < before_ns) ++next;
  const auto count = static_cast<uint32_t>(next - first);
  if (cursor.sink != sink_ || span_count_ == spans_.size()) [[unlikely]] {
    Flush();
    sink_ = cursor.sink;
  }
  if (cursor.sink != nullptr) [[likely]] {
    spans_[span_count_++] = {cursor.row, count, cursor.table};
  } else {
    DeliverWithContext(cursor, count);
  }
  cursor.start_ns = next;
  cursor.row += size_t{count} * cursor.row_bytes;
  if (next != end) [[likely]]
    return true;
  if (--cursor.batch->cursors_left == 0) {
    Flush();
    cursor.batch->source.reset();
  }
  return false;
}

// Two cursors often take turns row by row, such as launches and the ranges around them. So the
// first two are kept out of the heap for as long as no other is due.
void EventMerger::Merge(Lane& lane, int64_t last_ns) {
  const int64_t end_ns = std::min(last_ns, INT64_MAX - 1) + 1;
  while (!lane.empty() && lane.front().start_ns <= last_ns) {
    Cursor* first = TakeFirst(lane);
    Cursor* second = TakeFirst(lane);
    const int64_t others_ns = lane.empty() ? end_ns : std::min(end_ns, lane.front().start_ns);
    for (int64_t second_ns = second != nullptr ? *second->start_ns : INT64_MAX;;) {
      if (!Take(*first, std::min(others_ns, second_ns))) break;
      const int64_t first_ns = *first->start_ns;
      if (second_ns >= std::min(others_ns, first_ns)) {
        Put(*first, lane);
        break;
      }
      std::swap(first, second);
      second_ns = first_ns;
    }
    if (second != nullptr) Put(*second, lane);
  }
}

void EventMerger::DeliverUpTo(int64_t limit_ns) {
  while (!work_.empty()) {
    const int64_t due_ns = DueNsOfWork(work_.front().start_ns);
    if (due_ns > limit_ns) break;
    Merge(host_, due_ns - 1);
    Merge(work_, due_ns == INT64_MAX ? due_ns : due_ns - kWorkLagNs);
  }
  Merge(host_, limit_ns);
  Flush();
}

std::vector<std::unique_ptr<EventMerger::Batch>> EventMerger::TakeDelivered() {
  const auto first = std::partition(batches_.begin(), batches_.end(),
                                    [](const auto& batch) { return batch->cursors_left > 0; });
  std::vector delivered(std::make_move_iterator(first), std::make_move_iterator(batches_.end()));
  batches_.erase(first, batches_.end());
  return delivered;
}

}  // namespace brick
