// Merges the tables of a run's batches into one order of time.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "collector/trace/run_reader.h"

namespace brick {

// A dictionary is loaded for its first batch, and lives until its last is read.
struct EventSource {
  Dictionary dictionary;
  std::unique_ptr<EventSink> sink;
  int64_t from_ns = 0;  // Its stream's.
};

class EventMerger {
 public:
  // One table of one batch.
  class Cursor {
   public:
    virtual ~Cursor() = default;
    // Delivers the next row and those after it up to `limit_ns`. Returns false when none is left.
    virtual bool DeliverUpTo(int64_t limit_ns) = 0;

    // Of the next row. Ties go by its start, then work by its launch, and the rest in the order of
    // the batches and tables.
    int64_t due_ns = 0;
    int64_t start_ns = 0;
    int64_t correlation = 0;
    size_t serial = 0;
  };

  static void Sort(EventTables& tables, const IndexedBatch& batch);
  // They must be sorted.
  void Add(EventTables tables, const IndexedBatch& batch,
           const std::shared_ptr<EventSource>& source);
  void DeliverUpTo(int64_t limit_ns);

 private:
  std::vector<std::unique_ptr<Cursor>> heap_;
  size_t last_serial_ = 0;
};

}  // namespace brick
