// The first pass over a run: who is in it, where each batch is, and what is missing.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/status/status.h>

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "collector/base/file.h"
#include "collector/trace/clock_repair.h"
#include "collector/trace/model/clock_history.h"
#include "run.pb.h"

namespace brick {

// Where a chunk is.
struct ChunkPlace {
  static auto Fields(auto& self) { return std::tie(self.offset); }

  size_t file = 0;
  uint64_t offset = 0;
};

struct IndexedStream {
  static auto Fields(auto& self) {
    return std::tie(self.id, self.process, self.progress, self.last_sequence, self.missing_batches,
                    self.details);
  }

  uint64_t id = 0;
  size_t input = 0;  // Which of a job's inputs it is in.
  v1::Process process;
  v1::Progress progress;
  uint64_t last_sequence = 0;
  uint64_t missing_batches = 0;
  std::vector<ChunkPlace> details;
  // In a part of a run: what ends before this is only context, and no time before it counts.
  int64_t from_ns = INT64_MIN;
  // Its latest launches may have work that the index does not reach.
  bool awaits_work = false;
  // The steps of the wall clock that are still in its events' times. See clock_repair.h.
  ClockHistory clock = ClockHistory();
  std::string run_name = {};  // Only in a live view.
  // In a flight recorder: its latest marks, oldest first, and the number of the first file of
  // events that has not been summarised.
  std::vector<v1::StoredHistory::StepMark> step_marks = {};
  uint64_t summarised_files = 0;
};

struct IndexedDictionary {
  static auto Fields(auto& self) { return std::tie(self.stream, self.definitions); }

  size_t stream = 0;
  std::vector<ChunkPlace> definitions;
};

// A batch that holds events.
struct IndexedBatch {
  static auto Fields(auto& self) {
    return std::tie(self.place, self.first_ns, self.last_ns, self.dictionary, self.bytes,
                    self.is_restated);
  }

  ChunkPlace place;
  int64_t first_ns = 0;
  int64_t last_ns = 0;
  size_t dictionary = 0;
  // In a part of a run, an event that starts outside these is only context: it helps to explain the
  // others, and is not counted.
  int64_t from_ns = INT64_MIN;
  int64_t to_ns = INT64_MAX;
  int64_t monotonic_ns = 0;  // When it was cut.
  size_t bytes = 0;          // Of its events once unpacked: 5 to 20 for each kernel.
  bool is_restated = false;  // Its events are `Batch.allocations`.
  uint64_t file_number = 0;  // In a flight recorder.
};

// A StoredHistory that has content.
struct IndexedHistory {
  ChunkPlace place;
  size_t input = 0;
  int64_t start_ns = 0;  // Both are since the epoch.
  int64_t end_ns = 0;
  bool is_steps = false;
};

// A file among a job's that was not read, or not to its end.
struct LeftOutInput {
  std::string name;
  std::string reason;
  bool is_unreadable = false;  // Else the job is whole without it.
};

// Some traces count from their own start, or from that of the machine.
inline bool IsATimeOfDay(int64_t time_ns) { return time_ns >= 1'000'000'000'000'000'000; }

struct RunIndex {
  // Those that are stored with a summary: all that a whole, single file can have.
  static auto Fields(auto& self) {
    return std::tie(self.run_id, self.streams, self.dictionaries, self.batches, self.code);
  }
  bool IsValid() const;

  // Every process has ended normally, and no part of an input is missing.
  bool IsWhole() const;
  // The first event's time, on the clock that the processes' time bases lead to.
  int64_t OriginNs() const;
  int64_t EndNs() const;  // The last one's.
  // Whether its events are worth reading in a way that has a cost of its own.
  static constexpr size_t kLongBytes = 8 << 20;
  bool IsLong() const;
  bool HasAddresses() const;  // Some process was recorded for dataflow.
  // Whether it has a few ranks of a job whose files are too many to be read together.
  static constexpr size_t kMostJointRanks = 64;
  bool IsOfALargeJob() const;

  // Adds the index that was stored in a file, which has none of this one's processes.
  void Append(RunIndex stored, size_t file, size_t input);
  // An index for each of its inputs. Their processes keep their order.
  std::vector<RunIndex> ByInput(size_t inputs) const;

  uint64_t run_id = 0;
  std::vector<IndexedStream> streams;
  std::vector<IndexedDictionary> dictionaries;
  std::vector<IndexedBatch> batches;
  absl::flat_hash_map<std::string, ChunkPlace> code;  // By hash.
  std::optional<ChunkPlace> summary;                  // A StoredSummary of just these batches.
  std::map<size_t, ChunkPlace> input_summaries;       // Those of single inputs.
  std::vector<IndexedHistory> history;
  uint64_t intact_end = 0;     // Where the last intact chunk of the last file ends.
  uint64_t damaged_bytes = 0;  // Before that, in each file.
  uint64_t cut_off_bytes = 0;  // After that.
  bool lacks_end = false;      // Its writer promised an end mark.
  std::vector<LeftOutInput> left_out;
  absl::flat_hash_set<size_t> open_inputs;  // A collector is writing them now.
  bool is_folder = false;                   // Or several files: it is meant to hold all ranks.
  bool is_trimmed = false;                  // A flight recorder has deleted its start.
  bool lacks_history = false;               // It has deleted files that it has not summarised.
  bool is_excerpt = false;  // It has only the events that a flight recorder kept around a step.
  // Its first events are missing: it is trimmed, an excerpt, or a later piece of a live view.
  bool lacks_start = false;
  // For a flight recorder: one more than its newest numbered file with events.
  uint64_t end_file = 0;
  bool is_growing = false;  // More batches may come while it is being read.
  bool is_live = false;     // So a process that has not ended is no fault.
  bool is_epoch = false;    // Its summary is one epoch of a live view, or is merged from several.
};

// The bytes of a file that hold a run.
struct Extent {
  uint64_t begin = 0;
  uint64_t end = 0;
};

// A process may be spread over several files, in any order. A batch that is in two counts once.
class RunIndexer {
 public:
  // Fails only if the file has no intact chunk, or a newer format.
  absl::Status Add(const File& file, Extent extent, size_t number, size_t input);
  void LeaveOut(uint64_t stream) { left_out_streams_.insert(stream); }
  // Where a writer goes on with the last file: after its intact chunks, but over its end mark.
  uint64_t append_offset() const { return append_offset_; }
  RunIndex Finish() &&;

 private:
  // What is known of a stream only while it is being indexed.
  struct Pending {
    std::map<uint64_t, uint64_t> sequences;  // The first and the last of each run of them.
    std::vector<IndexedBatch> restated;      // Allocations, since its last batch,
    std::vector<IndexedBatch> allocations;   // and before its earliest.
    std::vector<ClockReading> readings;
    uint64_t run_id = 0;
  };

  void AddBatch(const v1::Batch& batch, ChunkPlace place, size_t input);
  void AddHistory(const v1::StoredHistory& history, ChunkPlace place, size_t input);
  size_t DictionaryOf(size_t stream, uint32_t number);
  void AddEarlierAllocations();

  RunIndex index_;
  uint64_t append_offset_ = 0;
  absl::flat_hash_set<uint64_t> left_out_streams_;
  // By run: the number of its last file of events, and whether that has its end mark.
  absl::flat_hash_map<uint64_t, std::pair<uint64_t, bool>> ends_;
  absl::flat_hash_map<uint64_t, size_t> streams_;
  std::vector<Pending> pending_;  // By stream.
  absl::flat_hash_map<std::pair<size_t, uint32_t>, size_t> dictionaries_;
  // Each segment repeats them. One intact copy, from any segment, is enough.
  absl::flat_hash_set<std::pair<size_t, size_t>> definitions_;
  absl::flat_hash_set<std::pair<size_t, size_t>> details_;
  uint64_t file_number_ = 0;                                    // Of the segment being read.
  absl::flat_hash_map<uint64_t, uint64_t> first_file_numbers_;  // With batches, by run.
  absl::flat_hash_map<uint64_t, uint64_t> summarised_files_;    // By run.
  absl::flat_hash_map<uint64_t, std::deque<v1::StoredHistory::StepMark>> marks_;  // By stream.
};

}  // namespace brick
