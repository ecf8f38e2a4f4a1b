// Merges the tables of a run's batches into one order of time.
//
// A table is written in blocks, from several threads and buffers, and each block is in order. The
// blocks of GPU work are merged in one lane and those of the host's events in another, and the two
// lanes take turns. Merging reads only a column of start times, and gives the sinks lists of spans,
// because the host's tables often alternate row by row.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "collector/trace/run_reader.h"

namespace brick {

// A dictionary and its sink, which are held from its first batch until its last is read.
struct EventSource {
  std::shared_ptr<const Dictionary> dictionary;
  std::unique_ptr<EventSink> sink;
  int64_t from_ns = 0;  // Its stream's.
};

class EventMerger {
 public:
  struct Batch;
  // The rows of a block that have not been delivered.
  struct Cursor {
    const int64_t* start_ns;  // Of the next row.
    const int64_t* end;
    const std::byte* row;
    uint32_t row_bytes;
    RowSpan::Table table;
    Batch* batch;
    // Null if some of the batch's rows may be context. Each row is then delivered alone.
    EventSink* sink = nullptr;
    size_t serial = 0;
  };
  // A batch's memory, which the next may use again.
  struct Rows {
    EventTables tables;
    std::vector<int64_t> starts_ns;  // Of all tables. An untimed event's is that of its batch.
  };
  struct Batch {
    // This does what can be done ahead, on any thread.
    Batch(Rows own_rows, const IndexedBatch& own_indexed);

    Rows rows;
    IndexedBatch indexed;
    std::vector<Cursor> cursors;
    std::shared_ptr<const Dictionary> dictionary;
    std::shared_ptr<EventSource> source;  // Null once all rows have been delivered.
    size_t cursors_left = 0;
  };

  void Add(std::unique_ptr<Batch> batch, std::shared_ptr<EventSource> source);
  void DeliverUpTo(int64_t limit_ns);
  // Those whose rows have all been delivered. The rows and their dictionary last as long.
  std::vector<std::unique_ptr<Batch>> TakeDelivered();

 private:
  struct Next {
    int64_t start_ns;  // A copy of the cursor's, which saves a look at it.
    Cursor* cursor;
  };
  using Lane = std::vector<Next>;  // A heap.

  static bool IsLater(const Next& a, const Next& b);
  static void Put(Cursor& cursor, Lane& lane);
  static Cursor* TakeFirst(Lane& lane);
  void Merge(Lane& lane, int64_t last_ns);
  bool Take(Cursor& cursor, int64_t before_ns);
  void DeliverWithContext(const Cursor& cursor, size_t count);
  void Flush();

  std::vector<std::unique_ptr<Batch>> batches_;
  Lane host_;
  Lane work_;
  size_t last_serial_ = 0;
  // What `sink_` has yet to be given.
  EventSink* sink_ = nullptr;
  std::array<RowSpan, 256> spans_ = {};
  size_t span_count_ = 0;
};

}  // namespace brick
