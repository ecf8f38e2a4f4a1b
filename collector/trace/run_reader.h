// The second pass over a run: every event, in order of its start.
#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "collector/trace/file.h"
#include "collector/trace/run_index.h"
#include "proto/details.h"
#include "proto/dictionary.h"
#include "proto/events.h"

namespace brick {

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
};

// `stream` is a position in RunIndex::streams. The dictionary outlives the sink.
using SinkFactory =
    std::function<std::unique_ptr<EventSink>(size_t stream, const Dictionary& dictionary)>;

class RunReader {
 public:
  static absl::StatusOr<RunReader> Open(File file);

  const RunIndex& index() const { return index_; }

  // Batches are merged by their time ranges, so only those that overlap are in memory at once,
  // however late a record was written. An untimed event comes at the start of its batch.
  // Returns the number of batches that passed their checksum and still could not be decoded.
  size_t ReadEvents(const SinkFactory& make_sink) const;

  // What cannot be decoded is left out.
  ProcessDetails ReadDetails(size_t stream) const;
  // Nothing if its chunk is missing or damaged.
  std::optional<std::string> ReadPtx(const std::string& hash) const;

 private:
  RunReader(File file, RunIndex index) : file_(std::move(file)), index_(std::move(index)) {}

  File file_;
  RunIndex index_;
};

}  // namespace brick
