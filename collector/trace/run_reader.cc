#include "collector/trace/run_reader.h"

#include <algorithm>
#include <limits>
#include <tuple>
#include <type_traits>
#include <vector>

#include "collector/trace/chunks.h"
#include "proto/compression.h"
#include "proto/event_codec.h"

namespace brick {
namespace {

// So that a launch comes before its work, even where the GPU's clock is a little off.
constexpr int64_t kWorkLagNs = 2'000'000;

// A dictionary is loaded for its first batch, and lives until its last is read.
struct Source {
  Dictionary dictionary;
  std::unique_ptr<EventSink> sink;
};

// One table of one batch, sorted.
class Cursor {
 public:
  virtual ~Cursor() = default;
  // Delivers the next row and those after it up to `limit_ns`. Returns false when none is left.
  virtual bool DeliverUpTo(int64_t limit_ns) = 0;

  int64_t next_ns = 0;
  // These break ties: work by its launch, and the rest in the order of the batches and tables.
  int64_t next_correlation = 0;
  size_t serial = 0;
};

template <typename Row>
class TableCursor final : public Cursor {
 public:
  TableCursor(std::vector<Row> rows, int64_t first_ns, std::shared_ptr<Source> source)
      : rows_(std::move(rows)), first_ns_(first_ns), source_(std::move(source)) {
    const auto earlier = [this](const Row& a, const Row& b) { return KeyOf(a) < KeyOf(b); };
    if (!std::is_sorted(rows_.begin(), rows_.end(), earlier)) {
      std::stable_sort(rows_.begin(), rows_.end(), earlier);
    }
    std::tie(next_ns, next_correlation) = KeyOf(rows_.front());
  }

  bool DeliverUpTo(int64_t limit_ns) override {
    do {
      source_->sink->On(rows_[next_++]);
      if (next_ == rows_.size()) return false;
      std::tie(next_ns, next_correlation) = KeyOf(rows_[next_]);
    } while (next_ns < limit_ns);
    return true;
  }

 private:
  std::pair<int64_t, int64_t> KeyOf(const Row& row) const {
    const int64_t start_ns = IsTimed(row) ? row.start_ns : first_ns_;
    if constexpr (std::is_same_v<Row, Work>) {
      return {std::min(start_ns, INT64_MAX - kWorkLagNs) + kWorkLagNs, row.correlation};
    }
    return {start_ns, 0};
  }

  std::vector<Row> rows_;
  size_t next_ = 0;
  int64_t first_ns_;
  std::shared_ptr<Source> source_;
};

class Merger {
 public:
  template <typename Row>
  void Add(std::vector<Row> rows, int64_t first_ns, const std::shared_ptr<Source>& source) {
    if (rows.empty()) return;
    heap_.push_back(std::make_unique<TableCursor<Row>>(std::move(rows), first_ns, source));
    heap_.back()->serial = ++last_serial_;
    std::push_heap(heap_.begin(), heap_.end(), Later);
  }

  void DeliverUpTo(int64_t limit_ns) {
    while (!heap_.empty() && heap_.front()->next_ns <= limit_ns) {
      std::pop_heap(heap_.begin(), heap_.end(), Later);
      const int64_t rival_ns = heap_.size() > 1 ? heap_.front()->next_ns : limit_ns;
      if (heap_.back()->DeliverUpTo(std::min(limit_ns, rival_ns))) {
        std::push_heap(heap_.begin(), heap_.end(), Later);
      } else {
        heap_.pop_back();
      }
    }
  }

 private:
  static bool Later(const std::unique_ptr<Cursor>& a, const std::unique_ptr<Cursor>& b) {
    return std::tie(a->next_ns, a->next_correlation, a->serial) >
           std::tie(b->next_ns, b->next_correlation, b->serial);
  }

  std::vector<std::unique_ptr<Cursor>> heap_;
  size_t last_serial_ = 0;
};

}  // namespace

absl::StatusOr<RunReader> RunReader::Open(File file, std::string name) {
  absl::StatusOr<RunIndex> index = RunIndex::Build(file);
  if (!index.ok()) return index.status();
  RunReader reader;
  reader.files_.push_back(std::move(file));
  reader.names_.push_back(std::move(name));
  reader.index_ = *std::move(index);
  std::ranges::stable_sort(reader.index_.batches, {}, &IndexedBatch::first_ns);
  return reader;
}

void RunReader::Append(RunReader other) {
  index_.Append(std::move(other.index_), files_.size());
  std::ranges::stable_sort(index_.batches, {}, &IndexedBatch::first_ns);
  files_.push_back(std::move(other.files_.front()));
  names_.push_back(std::move(other.names_.front()));
}

ProcessDetails RunReader::ReadDetails(size_t stream) const {
  ProcessDetails details;
  for (const uint64_t offset : index_.streams[stream].detail_offsets) {
    if (const std::optional<StoredChunk> stored = ReadChunk(FileOf(stream), offset)) {
      details.Extend(stored->chunk.batch().details()).IgnoreError();
    }
  }
  return details;
}

std::optional<std::string> RunReader::ReadPtx(const std::string& hash) const {
  const auto offset = index_.code_offsets.find(hash);
  if (offset == index_.code_offsets.end()) return std::nullopt;
  const std::optional<StoredChunk> stored =
      ReadChunk(files_[offset->second.first], offset->second.second);
  v1::Ptx ptx;
  if (!stored || !Decompress(stored->chunk.code().content(), ptx).ok()) return std::nullopt;
  return std::move(*ptx.mutable_text());
}

size_t RunReader::ReadEvents(const SinkFactory& make_sink) const {
  size_t undecodable = 0;
  const auto load = [&](const IndexedDictionary& entry) {
    auto source = std::make_shared<Source>();
    for (const uint64_t offset : entry.definition_offsets) {
      const std::optional<StoredChunk> stored = ReadChunk(FileOf(entry.stream), offset);
      if (!stored || !source->dictionary.Extend(stored->chunk.batch().definitions()).ok()) {
        ++undecodable;
      }
    }
    source->sink = make_sink(entry.stream, source->dictionary);
    return source;
  };

  Merger merger;
  std::vector<std::shared_ptr<Source>> sources(index_.dictionaries.size());
  std::vector<size_t> batches_read(index_.dictionaries.size());
  for (const IndexedBatch& batch : index_.batches) {
    if (on_progress_) {
      on_progress_(static_cast<double>(&batch - index_.batches.data()) /
                   static_cast<double>(index_.batches.size()));
    }
    merger.DeliverUpTo(batch.first_ns);
    const IndexedDictionary& dictionary = index_.dictionaries[batch.dictionary];
    std::shared_ptr<Source>& source = sources[batch.dictionary];
    if (source == nullptr) source = load(dictionary);

    const std::optional<StoredChunk> stored = ReadChunk(FileOf(dictionary.stream), batch.offset);
    absl::StatusOr<EventTables> tables =
        stored ? DecodeEvents(stored->chunk.batch().events()) : absl::DataLossError("it changed");
    if (tables.ok()) {
      tables->ForEachTable(
          [&](auto& rows) { merger.Add(std::move(rows), batch.first_ns, source); });
    } else {
      ++undecodable;
    }
    if (++batches_read[batch.dictionary] == dictionary.batch_count) source = nullptr;
  }
  merger.DeliverUpTo(std::numeric_limits<int64_t>::max());
  return undecodable;
}

}  // namespace brick
