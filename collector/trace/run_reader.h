// The second pass over a run: every event, in order of its start.
#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "collector/trace/file.h"
#include "collector/trace/progress.h"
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
  // `name` is how results refer to it.
  static absl::StatusOr<RunReader> Open(File file, std::string name);
  // Makes one job of this and a reader of one other file.
  void Append(RunReader other);

  void set_on_progress(OnProgress on_progress) { on_progress_ = std::move(on_progress); }
  const std::vector<std::string>& names() const { return names_; }
  const RunIndex& index() const { return index_; }

  // Batches are merged by their time ranges, so only those that overlap are in memory at once,
  // however late a record was written. An untimed event comes at the start of its batch. GPU work
  // comes 2 ms late, so that it follows its launch even if the GPU's clock is a little off.
  //
  // Returns the number of batches that passed their checksum and still could not be decoded.
  size_t ReadEvents(const SinkFactory& make_sink) const;

  // What cannot be decoded is left out.
  ProcessDetails ReadDetails(size_t stream) const;
  // Nothing if its chunk is missing or damaged.
  std::optional<std::string> ReadPtx(const std::string& hash) const;

 private:
  RunReader() = default;
  const File& FileOf(size_t stream) const { return files_[index_.streams[stream].input]; }

  std::vector<File> files_;
  std::vector<std::string> names_;
  OnProgress on_progress_;
  RunIndex index_;
};

}  // namespace brick
