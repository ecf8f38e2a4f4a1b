// Reads every event of a run, in order of its start.
//
//   file of chunks --RunIndexer--> RunIndex --RunReader--> decoded batches --EventMerger--> sinks
//
// A run is a list of checksummed chunks (chunks.h), most of which are batches: a short time of one
// process, as compressed columns (model/event_codec.h). The index is the first pass, and looks
// only at each batch's head. A part of a run, the live view and a folder of ranks are all just
// other indexes, so all of them are read by this one class.
#pragma once

#include <absl/status/statusor.h>

#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "collector/base/file.h"
#include "collector/base/progress.h"
#include "collector/base/turns.h"
#include "collector/trace/dictionary_cache.h"
#include "collector/trace/event_sink.h"
#include "collector/trace/model/details.h"
#include "collector/trace/model/dictionary.h"
#include "collector/trace/model/events.h"
#include "collector/trace/run_index.h"
#include "collector/trace/summary_chunk.h"

namespace brick {

// `stream` is a position in RunIndex::streams. The dictionary outlives the sink.
using SinkFactory =
    std::function<std::unique_ptr<EventSink>(size_t stream, const Dictionary& dictionary)>;

// What else a reader of events may be told. Each may be empty.
struct ReadHooks {
  // No more events of this process will come.
  std::function<void(size_t stream)> on_end = {};
  // Between batches: no event that has been delivered starts after this time.
  std::function<void(int64_t time_ns)> on_reached = {};
  // Takes a slice of one or two batches through its stages, one of which must call `deliver`. Its
  // events and their dictionaries last until this returns.
  std::function<void(Turn& turn, absl::FunctionRef<void()> deliver)> take_slice = {};
  // Whether `take_slice` has stages after `deliver`. Even a short run then gains by a second
  // thread.
  bool has_several_stages = false;
};

// Thrown through the reader of a growing run, if what has now come changes what it has read.
struct Overtaken : std::exception {};

class RunReader {
 public:
  // Null if the chunk cannot be read.
  using ChunkSource = std::function<std::shared_ptr<const v1::Chunk>(ChunkPlace place)>;

  // `names` is how results refer to the inputs.
  RunReader(RunIndex index, ChunkSource chunks, std::vector<std::string> names);
  // For an index that is fresh from a RunIndexer.
  static RunReader OfFiles(RunIndex index, ChunkSource chunks, std::vector<std::string> names);
  // Makes it a run that is still being written. Its first reading of events calls `grow` whenever
  // it has read all batches. That waits for more, appends them to the index, and returns false at
  // the end. It must not change the number of streams.
  void Follow(std::function<bool(RunIndex& index)> grow) { grow_ = std::move(grow); }
  // Reads the same chunks through another index.
  RunReader With(RunIndex index) const {
    index.summary.reset();
    index.input_summaries.clear();
    index.is_growing = false;
    RunReader part(std::move(index), chunks_, names_);
    part.dictionaries_ = dictionaries_;
    return part;
  }

  // A reader for each input, with that input's own summary.
  std::vector<RunReader> ByInput() const;

  // The events that flight recorders have kept around anomalous steps.
  struct Excerpts {
    std::vector<v1::Excerpt> list;
    // Opens those at these positions, one for each input, as a run of their own.
    std::function<RunReader(const std::vector<size_t>& positions)> open;
  };
  void set_excerpts(Excerpts excerpts) { excerpts_ = std::move(excerpts); }
  // Opens the excerpts that reach into deleted time and satisfy `holds`. Nothing if there is none.
  std::optional<RunReader> ExcerptThat(absl::FunctionRef<bool(const v1::Excerpt&)> holds) const;
  // The kept events of these steps, if the recorder has deleted them. Else this run itself.
  RunReader ForSteps(uint64_t first, uint64_t last) &&;
  const std::vector<v1::Excerpt>& excerpts() const { return excerpts_.list; }

  void set_on_progress(OnProgress on_progress) { on_progress_ = std::move(on_progress); }
  const std::vector<std::string>& names() const { return names_; }
  const RunIndex& index() const { return index_; }

  // Batches are merged by their time ranges, so only those that overlap are in memory at once,
  // however late a record was written. An untimed event comes at the start of its batch. GPU work
  // comes 2 to 2.3 ms late, so that it follows its launch even if the GPU's clock is a little off.
  //
  // Returns the number of batches that passed their checksum and still could not be decoded.
  //
  // Inputs that share nothing, such as each rank's PyTorch trace, are read one after the other.
  // A run may be decoded on several threads. They take turns to call the sinks and the hooks.
  size_t ReadEvents(const SinkFactory& make_sink, const ReadHooks& hooks = {}) const;
  static constexpr size_t kMostThreads = 6;  // More would only wait for the longest stage.

  // What cannot be decoded is left out.
  ProcessDetails ReadDetails(size_t stream) const;
  // Adds those that a growing run has got since.
  void UpdateDetails(size_t stream, ProcessDetails& details) const;
  // Empty if there is none.
  std::string ReadStored(StoredPart part) const;
  // A zstd frame, which is empty if its chunk cannot be read.
  std::string ReadHistory(const IndexedHistory& history) const;
  // Nothing if its chunk is missing or damaged.
  std::optional<std::string> ReadPtx(const std::string& hash) const;

 private:
  class Sources;
  class Reading;

  size_t GroupOf(size_t stream) const;
  size_t GroupOf(const IndexedBatch& batch) const {
    return GroupOf(index_.dictionaries[batch.dictionary].stream);
  }
  // With steady times.
  absl::StatusOr<EventTables> Decode(const IndexedBatch& batch, EventTables spare = {}) const;

  // Both change only in a run that is followed.
  mutable RunIndex index_;
  mutable std::function<bool(RunIndex& index)> grow_;
  ChunkSource chunks_;
  std::shared_ptr<DictionaryCache> dictionaries_ = std::make_shared<DictionaryCache>();
  std::vector<std::string> names_;
  OnProgress on_progress_;
  Excerpts excerpts_;
};

}  // namespace brick
