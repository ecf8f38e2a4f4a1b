// The first pass over a run: who is in it, where each batch is, and what is missing.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/status/statusor.h>

#include <cstdint>
#include <string>
#include <vector>

#include "collector/trace/file.h"
#include "run.pb.h"

namespace brick {

struct IndexedStream {
  uint64_t id = 0;
  size_t input = 0;  // Which of a job's files it is in.
  v1::Process process;
  v1::Progress progress;
  uint64_t last_sequence = 0;
  uint64_t missing_batches = 0;
  std::vector<uint64_t> detail_offsets;
};

struct IndexedDictionary {
  size_t stream = 0;
  std::vector<uint64_t> definition_offsets;
  size_t batch_count = 0;
};

// A batch that holds events.
struct IndexedBatch {
  uint64_t offset = 0;
  int64_t first_ns = 0;
  size_t dictionary = 0;
};

struct RunIndex {
  // Fails only if the file has no intact chunk, or a newer format.
  static absl::StatusOr<RunIndex> Build(const File& file);

  // The first event's time, on the clock that the processes' time bases lead to.
  int64_t OriginNs() const;

  // Takes in the index of another file, as the next input.
  void Append(RunIndex other, size_t input);

  uint64_t run_id = 0;
  std::vector<IndexedStream> streams;
  std::vector<IndexedDictionary> dictionaries;
  std::vector<IndexedBatch> batches;
  absl::flat_hash_map<std::string, std::pair<size_t, uint64_t>>
      code_offsets;            // With the input, by hash.
  uint64_t intact_end = 0;     // Where the last intact chunk ends.
  uint64_t damaged_bytes = 0;  // Before that.
  uint64_t cut_off_bytes = 0;  // After that.
};

}  // namespace brick
