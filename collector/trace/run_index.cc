#include "collector/trace/run_index.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "collector/trace/chunks.h"
#include "proto/events.h"
#include "proto/versions.h"

namespace brick {
namespace {

// Returns false if it was there already.
bool Insert(std::map<uint64_t, uint64_t>& runs, uint64_t sequence) {
  const auto after = runs.upper_bound(sequence);
  if (after != runs.begin()) {
    uint64_t& last = std::prev(after)->second;
    if (sequence <= last) return false;
    if (sequence == last + 1) {
      ++last;
      return true;
    }
  }
  runs[sequence] = sequence;
  return true;
}

}  // namespace

int64_t RunIndex::OriginNs() const {
  int64_t origin_ns = INT64_MAX;
  for (const IndexedBatch& batch : batches) {
    const v1::Process& process = streams[dictionaries[batch.dictionary].stream].process;
    origin_ns = std::min(origin_ns, WrappingAdd(batch.first_ns, process.time_base_ns()));
  }
  return origin_ns;
}

void RunIndexer::AddBatch(const v1::Batch& batch, ChunkPlace place, size_t input) {
  const auto [known, added] = streams_.try_emplace(batch.stream(), index_.streams.size());
  const size_t position = known->second;
  if (added) {
    index_.streams.emplace_back().id = batch.stream();
    index_.streams.back().input = input;
    sequences_.emplace_back();
  }
  IndexedStream& stream = index_.streams[position];
  const bool restated = batch.sequence() == 0;
  if (!restated && !Insert(sequences_[position], batch.sequence())) return;
  const bool is_latest = batch.sequence() > stream.last_sequence;
  if (batch.has_process() && (is_latest || restated)) stream.process = batch.process();

  const size_t dictionary = DictionaryOf(position, batch.dictionary());
  if (!batch.definitions().empty() &&
      definitions_.emplace(dictionary, absl::Hash<std::string>()(batch.definitions())).second) {
    index_.dictionaries[dictionary].definitions.push_back(place);
  }
  if (!batch.details().empty() &&
      details_.emplace(position, absl::Hash<std::string>()(batch.details())).second) {
    stream.details.push_back(place);
  }
  if (restated) return;
  uint64_t& first_file = first_file_numbers_.try_emplace(index_.run_id, file_number_).first->second;
  first_file = std::min(first_file, file_number_);
  if (is_latest) {
    stream.last_sequence = batch.sequence();
    stream.progress = batch.progress();
  }
  if (!batch.events().empty())
    index_.batches.push_back({place, batch.first_ns(), batch.last_ns(), dictionary});
}

size_t RunIndexer::DictionaryOf(size_t stream, uint32_t number) {
  const auto [known, added] = dictionaries_.try_emplace({stream, number}, dictionaries_.size());
  if (added) index_.dictionaries.emplace_back().stream = stream;
  return known->second;
}

absl::Status RunIndexer::Add(const File& file, size_t number, size_t input) {
  // A writer may be appending. What it adds from here on is left for a later reader.
  const uint64_t size = file.size();
  uint64_t end = 0;
  file_number_ = 0;
  while (const std::optional<StoredChunk> stored = FindChunk(file, end, size)) {
    index_.damaged_bytes += stored->offset - end;
    end = stored->end;
    if (stored->chunk.has_batch()) AddBatch(stored->chunk.batch(), {number, stored->offset}, input);
    if (stored->chunk.has_code())
      index_.code[stored->chunk.code().hash()] = {number, stored->offset};
    if (!stored->chunk.has_segment()) continue;
    const v1::Segment& segment = stored->chunk.segment();
    if (segment.format_version() > kFormatVersion) {
      return absl::InvalidArgumentError(
          absl::StrCat("it has format version ", segment.format_version(), ", and this brickctl ",
                       "reads up to ", kFormatVersion, ": use a newer brickctl"));
    }
    index_.run_id = segment.run_id();
    file_number_ = segment.file_number();
  }
  if (end == 0) return absl::DataLossError("no part of it is an intact brick run");
  index_.intact_end = end;
  index_.cut_off_bytes += size > end ? size - end : 0;
  return absl::OkStatus();
}

RunIndex RunIndexer::Finish() && {
  index_.lacks_start = index_.is_trimmed =
      std::ranges::any_of(first_file_numbers_, [](const auto& run) { return run.second > 0; });
  for (size_t i = 0; i < index_.streams.size(); ++i) {
    IndexedStream& stream = index_.streams[i];
    // Hosts' clocks differ, and the collector's is the common one.
    stream.process.set_time_base_ns(
        WrappingAdd(stream.process.time_base_ns(), stream.progress.clock_offset_ns()));
    if (sequences_[i].empty()) continue;
    uint64_t previous = index_.is_trimmed ? sequences_[i].begin()->first - 1 : 0;
    for (const auto& [first, last] : sequences_[i])
      stream.missing_batches += first - std::exchange(previous, last) - 1;
  }
  return std::move(index_);
}

}  // namespace brick
