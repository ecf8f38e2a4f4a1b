#include "collector/trace/run_index.h"

#include <absl/container/flat_hash_set.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <utility>

#include "collector/trace/chunks.h"
#include "proto/events.h"
#include "proto/versions.h"

namespace brick {
namespace {

class Indexer {
 public:
  explicit Indexer(RunIndex& index) : index_(index) {}

  void Add(const v1::Batch& batch, uint64_t offset) {
    const auto [known, added] = streams_.try_emplace(batch.stream(), index_.streams.size());
    if (added) index_.streams.emplace_back().id = batch.stream();
    IndexedStream& stream = index_.streams[known->second];
    const bool restated = batch.sequence() == 0;
    if (!restated && batch.sequence() <= stream.last_sequence) return;
    if (batch.has_process()) stream.process = batch.process();

    const size_t dictionary = DictionaryOf(known->second, batch.dictionary());
    if (!batch.definitions().empty() &&
        definitions_.emplace(dictionary, absl::Hash<std::string>()(batch.definitions())).second) {
      index_.dictionaries[dictionary].definition_offsets.push_back(offset);
    }
    if (!batch.details().empty() &&
        details_.emplace(known->second, absl::Hash<std::string>()(batch.details())).second) {
      stream.detail_offsets.push_back(offset);
    }
    if (restated) return;
    stream.missing_batches += batch.sequence() - stream.last_sequence - 1;
    stream.last_sequence = batch.sequence();
    stream.progress = batch.progress();
    if (!batch.events().empty()) {
      index_.batches.push_back({offset, batch.first_ns(), dictionary});
      ++index_.dictionaries[dictionary].batch_count;
    }
  }

 private:
  size_t DictionaryOf(size_t stream, uint32_t number) {
    const auto [known, added] = dictionaries_.try_emplace({stream, number}, dictionaries_.size());
    if (added) index_.dictionaries.emplace_back().stream = stream;
    return known->second;
  }

  RunIndex& index_;
  absl::flat_hash_map<uint64_t, size_t> streams_;
  absl::flat_hash_map<std::pair<size_t, uint32_t>, size_t> dictionaries_;
  // Each segment repeats them. One intact copy, from any segment, is enough.
  absl::flat_hash_set<std::pair<size_t, size_t>> definitions_;
  absl::flat_hash_set<std::pair<size_t, size_t>> details_;
};

}  // namespace

int64_t RunIndex::OriginNs() const {
  int64_t origin_ns = INT64_MAX;
  for (const IndexedBatch& batch : batches) {
    const v1::Process& process = streams[dictionaries[batch.dictionary].stream].process;
    origin_ns = std::min(origin_ns, WrappingAdd(batch.first_ns, process.time_base_ns()));
  }
  return origin_ns;
}

void RunIndex::Append(RunIndex other, size_t input) {
  for (IndexedBatch& batch : other.batches) batch.dictionary += dictionaries.size();
  for (IndexedDictionary& dictionary : other.dictionaries) dictionary.stream += streams.size();
  for (IndexedStream& stream : other.streams) stream.input = input;
  for (const auto& [hash, place] : other.code_offsets)
    code_offsets.try_emplace(hash, input, place.second);
  std::ranges::move(other.batches, std::back_inserter(batches));
  std::ranges::move(other.dictionaries, std::back_inserter(dictionaries));
  std::ranges::move(other.streams, std::back_inserter(streams));
  damaged_bytes += other.damaged_bytes;
  cut_off_bytes += other.cut_off_bytes;
}

absl::StatusOr<RunIndex> RunIndex::Build(const File& file) {
  RunIndex index;
  Indexer indexer(index);
  // A writer may be appending. What it adds from here on is left for a later reader.
  const uint64_t size = file.size();
  while (const std::optional<StoredChunk> stored = FindChunk(file, index.intact_end, size)) {
    index.damaged_bytes += stored->offset - index.intact_end;
    index.intact_end = stored->end;
    if (stored->chunk.has_batch()) indexer.Add(stored->chunk.batch(), stored->offset);
    if (stored->chunk.has_code())
      index.code_offsets[stored->chunk.code().hash()] = {0, stored->offset};
    if (!stored->chunk.has_segment()) continue;
    const v1::Segment& segment = stored->chunk.segment();
    index.run_id = segment.run_id();
    if (segment.format_version() > kFormatVersion) {
      return absl::InvalidArgumentError(
          absl::StrCat("it has format version ", segment.format_version(), ", and this brickctl ",
                       "reads up to ", kFormatVersion, ": use a newer brickctl"));
    }
  }
  if (index.intact_end == 0) return absl::DataLossError("no part of it is an intact brick run");
  index.cut_off_bytes = size > index.intact_end ? size - index.intact_end : 0;
  return index;
}

}  // namespace brick
