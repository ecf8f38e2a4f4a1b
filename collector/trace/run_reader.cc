#include "collector/trace/run_reader.h"

#include <algorithm>
#include <future>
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
// In a run of this many, the next batch is decoded on another thread.
constexpr size_t kManyBatches = 256;

// A dictionary is loaded for its first batch, and lives until its last is read.
struct Source {
  Dictionary dictionary;
  std::unique_ptr<EventSink> sink;
  int64_t from_ns = 0;  // Its stream's.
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
  TableCursor(std::vector<Row> rows, const IndexedBatch& batch, std::shared_ptr<Source> source)
      : rows_(std::move(rows)), batch_(batch), source_(std::move(source)) {
    const auto earlier = [this](const Row& a, const Row& b) { return KeyOf(a) < KeyOf(b); };
    if (!std::is_sorted(rows_.begin(), rows_.end(), earlier)) {
      std::stable_sort(rows_.begin(), rows_.end(), earlier);
    }
    std::tie(next_ns, next_correlation) = KeyOf(rows_.front());
  }

  bool DeliverUpTo(int64_t limit_ns) override {
    do {
      source_->sink->is_context = IsContext(rows_[next_]);
      source_->sink->On(rows_[next_++]);
      if (next_ == rows_.size()) return false;
      std::tie(next_ns, next_correlation) = KeyOf(rows_[next_]);
    } while (next_ns < limit_ns);
    return true;
  }

 private:
  int64_t StartOf(const Row& row) const { return IsTimed(row) ? row.start_ns : batch_.first_ns; }

  bool IsContext(const Row& row) const {
    const int64_t start_ns = StartOf(row);
    return start_ns < batch_.from_ns || (start_ns >= batch_.to_ns && batch_.to_ns != INT64_MAX) ||
           (IsTimed(row) ? row.end_ns : batch_.last_ns) < source_->from_ns;
  }

  std::pair<int64_t, int64_t> KeyOf(const Row& row) const {
    const int64_t start_ns = StartOf(row);
    if constexpr (std::is_same_v<Row, Work>) {
      return {std::min(start_ns, INT64_MAX - kWorkLagNs) + kWorkLagNs, row.correlation};
    }
    return {start_ns, 0};
  }

  std::vector<Row> rows_;
  size_t next_ = 0;
  const IndexedBatch& batch_;
  std::shared_ptr<Source> source_;
};

class Merger {
 public:
  template <typename Row>
  void Add(std::vector<Row> rows, const IndexedBatch& batch,
           const std::shared_ptr<Source>& source) {
    if (rows.empty()) return;
    heap_.push_back(std::make_unique<TableCursor<Row>>(std::move(rows), batch, source));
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

RunReader::RunReader(RunIndex index, ChunkSource chunks, std::vector<std::string> names)
    : index_(std::move(index)), chunks_(std::move(chunks)), names_(std::move(names)) {
  std::ranges::stable_sort(index_.batches, {}, &IndexedBatch::first_ns);
}

ProcessDetails RunReader::ReadDetails(size_t stream) const {
  ProcessDetails details;
  for (const ChunkPlace place : index_.streams[stream].details) {
    if (const auto chunk = chunks_(place)) details.Extend(chunk->batch().details()).IgnoreError();
  }
  return details;
}

std::optional<std::string> RunReader::ReadPtx(const std::string& hash) const {
  const auto place = index_.code.find(hash);
  const auto chunk = place != index_.code.end() ? chunks_(place->second) : nullptr;
  v1::Ptx ptx;
  if (chunk == nullptr || !Decompress(chunk->code().content(), ptx).ok()) return std::nullopt;
  return std::move(*ptx.mutable_text());
}

size_t RunReader::ReadEvents(const SinkFactory& make_sink) const {
  size_t undecodable = 0;
  const auto load = [&](const IndexedDictionary& entry) {
    auto source = std::make_shared<Source>();
    for (const ChunkPlace place : entry.definitions) {
      const auto chunk = chunks_(place);
      if (chunk == nullptr || !source->dictionary.Extend(chunk->batch().definitions()).ok())
        ++undecodable;
    }
    source->sink = make_sink(entry.stream, source->dictionary);
    source->from_ns = index_.streams[entry.stream].from_ns;
    return source;
  };

  const auto decode = [this](const IndexedBatch* batch) {
    const auto chunk = chunks_(batch->place);
    return chunk != nullptr ? DecodeEvents(chunk->batch().events())
                            : absl::DataLossError("it changed");
  };

  Merger merger;
  std::future<absl::StatusOr<EventTables>> next;
  std::vector<std::shared_ptr<Source>> sources(index_.dictionaries.size());
  std::vector<size_t> batches_left(index_.dictionaries.size());
  for (const IndexedBatch& batch : index_.batches) ++batches_left[batch.dictionary];
  for (const IndexedBatch& batch : index_.batches) {
    if (on_progress_) {
      on_progress_(static_cast<double>(&batch - index_.batches.data()) /
                   static_cast<double>(index_.batches.size()));
    }
    merger.DeliverUpTo(batch.first_ns);
    std::shared_ptr<Source>& source = sources[batch.dictionary];
    if (source == nullptr) source = load(index_.dictionaries[batch.dictionary]);

    absl::StatusOr<EventTables> tables = next.valid() ? next.get() : decode(&batch);
    if (index_.batches.size() >= kManyBatches && &batch != &index_.batches.back())
      next = std::async(std::launch::async | std::launch::deferred, decode, &batch + 1);
    if (tables.ok()) {
      tables->ForEachTable([&](auto& rows) { merger.Add(std::move(rows), batch, source); });
    } else {
      ++undecodable;
    }
    if (--batches_left[batch.dictionary] == 0) source = nullptr;
  }
  merger.DeliverUpTo(std::numeric_limits<int64_t>::max());
  return undecodable;
}

absl::Status RunFiles::Add(std::vector<File> files, std::string name) {
  absl::Status status = absl::DataLossError("no part of it is an intact brick run");
  for (File& file : files) {
    const absl::Status added = indexer_.Add(file, files_.size(), names_.size());
    files_.push_back(std::move(file));
    // A recorder's newest file may still be empty. One that is lost shows as missing batches.
    if (!absl::IsDataLoss(added)) status = added;
    if (!status.ok() && !absl::IsDataLoss(status)) break;
  }
  if (status.ok()) names_.push_back(std::move(name));
  return status;
}

RunReader RunFiles::Finish() && {
  const auto read = [files = std::make_shared<std::vector<File>>(std::move(files_))](
                        ChunkPlace place) -> std::shared_ptr<const v1::Chunk> {
    std::optional<StoredChunk> stored = ReadChunk((*files)[place.file], place.offset);
    return stored ? std::make_shared<v1::Chunk>(std::move(stored->chunk)) : nullptr;
  };
  return {std::move(indexer_).Finish(), read, std::move(names_)};
}

}  // namespace brick
