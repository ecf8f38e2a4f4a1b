#include "collector/service/live/epoch_reader.h"

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "collector/trace/model/compression.h"

namespace brick {
namespace {

// Enough to find the step and the idle gap that an epoch begins in.
constexpr int64_t kEpochContextNs = 2 * kSecondNs;
constexpr size_t kContextBytes = 64 << 10;

const Correlations& ContentsOf(const LiveBatch& batch) {
  std::call_once(batch.decoded,
                 [&] { batch.correlations = DecodeCorrelations(batch.batch().events()); });
  return batch.correlations;
}

// `pieces` are one process's, by arrival, and so is the result. Those before the first that counts
// are replaced by the context that is needed.
std::vector<Epoch::Piece> WithContext(std::vector<Epoch::Piece> pieces, int64_t from_ns) {
  const auto first = std::ranges::find_if(
      pieces, [&](const Epoch::Piece& piece) { return piece.batch->batch().last_ns() >= from_ns; });
  pieces.erase(pieces.begin(), first);
  if (pieces.empty()) return {};
  Correlations::Span launches;
  for (const Epoch::Piece& piece : pieces) {
    const Correlations::Span& work = ContentsOf(*piece.batch).work;
    launches = {std::min(launches.low, work.low), std::max(launches.high, work.high)};
  }
  const int64_t begin_ns = pieces.front().batch->arrived_ns;
  std::vector<Epoch::Piece> chosen;
  std::vector<std::shared_ptr<const LiveBatch>> skipped;
  size_t bytes = 0;
  bool has_earlier_work = false;
  for (auto batch = pieces.back().batch; batch != nullptr; batch = batch->previous.lock()) {
    if (!pieces.empty()) {
      const bool is_own = batch == pieces.back().batch;
      chosen.push_back(is_own ? pieces.back() : Epoch::Piece{batch, 0, 0});
      if (is_own) pieces.pop_back();
      continue;
    }
    const auto& [calls, work] = ContentsOf(*batch);
    const bool is_near = bytes < kContextBytes &&
                         (!has_earlier_work || begin_ns - batch->arrived_ns < kEpochContextNs);
    if (is_near || (calls.low <= launches.high && calls.high >= launches.low)) {
      // A range is recorded when it ends, so one around these launches may be in a later batch.
      for (const auto& later : std::exchange(skipped, {})) {
        if (later->batch().first_ns() <= batch->batch().last_ns()) chosen.push_back({later, 0, 0});
      }
      chosen.push_back({batch, 0, 0});
    } else if (calls.low <= calls.high && calls.high < launches.low) {
      break;
    } else {
      skipped.push_back(batch);
    }
    bytes += batch->bytes;
    has_earlier_work = has_earlier_work || work.low <= work.high;
  }
  std::ranges::reverse(chosen);
  return chosen;
}

class IndexBuilder {
 public:
  // Else only the processes with events have theirs, which a walk would read.
  explicit IndexBuilder(bool has_all_details) : has_all_details_(has_all_details) {}

  void AddStream(const LiveStream& live, std::vector<Epoch::Piece> pieces, int64_t from_ns) {
    IndexedStream& stream = index_.streams.emplace_back(live.indexed);
    if (from_ns != INT64_MIN)
      stream.from_ns =
          std::max(stream.from_ns, WrappingSub(from_ns, stream.process.time_base_ns()));
    stream.awaits_work = live.is_running();
    index_.lacks_start = index_.lacks_start || live.first_epoch < 0;
    if (live.details != nullptr && (has_all_details_ || !pieces.empty()))
      stream.details = Place(*live.details);
    const ChunkLog* definitions = nullptr;
    for (const Epoch::Piece& piece : pieces) {
      const v1::Batch& batch = piece.batch->batch();
      stream.awaits_work = stream.awaits_work || piece.to_ns != INT64_MAX;
      index_.lacks_start = index_.lacks_start || piece.from_ns > batch.first_ns() ||
                           stream.from_ns > batch.first_ns();
    }
    if (!pieces.empty() && !pieces.front().batch->previous.expired()) index_.lacks_start = true;
    for (const Epoch::Piece& piece : WithContext(std::move(pieces), stream.from_ns)) {
      if (std::exchange(definitions, piece.batch->definitions.get()) !=
          piece.batch->definitions.get())
        index_.dictionaries.push_back({index_.streams.size() - 1, Place(*definitions)});
      const v1::Batch& batch = piece.batch->batch();
      index_.batches.push_back({.place = Place(piece.batch->chunk),
                                .first_ns = batch.first_ns(),
                                .last_ns = batch.last_ns(),
                                .dictionary = index_.dictionaries.size() - 1,
                                .from_ns = piece.from_ns,
                                .to_ns = piece.to_ns,
                                .bytes = PlainSize(batch.events())});
    }
  }

  RunReader Finish(const LiveStore::Snapshot& snapshot) && {
    for (const auto& [hash, chunk] : snapshot.code) index_.code[hash] = Place(chunk);
    index_.is_live = index_.is_epoch = true;
    index_.lacks_start =
        index_.lacks_start || std::ranges::any_of(snapshot.streams, [&](const LiveStream& stream) {
          return stream.first_epoch < snapshot.first_epoch();
        });
    return {std::move(index_),
            [chunks = std::move(chunks_)](ChunkPlace place) { return chunks[place.offset]; },
            {"live"}};
  }

 private:
  ChunkPlace Place(const SharedChunk& chunk) {
    chunks_.push_back(chunk);
    return {0, chunks_.size() - 1};
  }

  std::vector<ChunkPlace> Place(const ChunkLog& log) {
    std::vector<ChunkPlace> places;
    for (const SharedChunk& chunk : log.chunks()) places.push_back(Place(chunk));
    return places;
  }

  const bool has_all_details_;
  RunIndex index_;
  std::vector<SharedChunk> chunks_;
};

}  // namespace

RunReader ReadEpoch(const LiveStore::Snapshot& snapshot, const Epoch& epoch, const Filter& filter,
                    int64_t from_ns) {
  absl::flat_hash_map<uint64_t, std::vector<Epoch::Piece>> pieces;
  for (const Epoch::Piece& piece : epoch.pieces)
    pieces[piece.batch->batch().stream()].push_back(piece);
  IndexBuilder builder(/*has_all_details=*/epoch.pieces.empty());
  for (const LiveStream& stream : snapshot.streams) {
    if (filter.Has(stream.indexed))
      builder.AddStream(stream, std::move(pieces[stream.indexed.id]), from_ns);
  }
  return std::move(builder).Finish(snapshot);
}

bool HasAllEvents(const LiveStore::Snapshot& snapshot, const Filter& filter) {
  bool has_any = false;
  for (const LiveStream& stream : snapshot.streams) {
    if (!filter.Has(stream.indexed)) continue;
    if (stream.indexed.from_ns != INT64_MIN || stream.first_epoch < snapshot.first_epoch())
      return false;
    has_any = true;
  }
  return has_any && !LacksProcesses(snapshot, filter);
}

bool LacksProcesses(const LiveStore::Snapshot& snapshot, const Filter& filter) {
  return filter.pid == 0 && filter.stream == 0 &&
         std::ranges::any_of(snapshot.streams, [&](const LiveStream& stream) {
           return filter.Has(stream.indexed) && stream.lacks_peers;
         });
}

bool IsRunning(const LiveStore::Snapshot& snapshot, const Filter& filter) {
  return std::ranges::any_of(snapshot.streams, [&](const LiveStream& stream) {
    return filter.Has(stream.indexed) && stream.is_running();
  });
}

RunReader ReadFromTheStart(const LiveStore::Snapshot& snapshot, const Filter& filter,
                           int64_t end_epoch) {
  // A batch's last piece stands for the earlier ones too.
  Epoch all;
  const auto add = [&](const Epoch& epoch) {
    if (epoch.number >= end_epoch) return;
    for (const Epoch::Piece& piece : epoch.pieces) {
      if (piece.to_ns == INT64_MAX || epoch.number + 1 == end_epoch)
        all.pieces.push_back({.batch = piece.batch, .to_ns = piece.to_ns});
    }
  };
  for (const auto& epoch : snapshot.epochs) add(*epoch);
  add(snapshot.tail);
  std::ranges::stable_sort(all.pieces, {},
                           [](const Epoch::Piece& piece) { return piece.batch->serial; });
  const RunReader run = ReadEpoch(snapshot, all, filter);
  RunIndex index = run.index();
  const bool has_tail = end_epoch > snapshot.tail.number;
  index.is_live = !has_tail || IsRunning(snapshot, filter);
  index.is_epoch = index.lacks_start = false;
  // As for an open file, the report then lists the launches whose work is not on record yet.
  for (IndexedStream& stream : index.streams) {
    stream.awaits_work = !has_tail;
    if (index.is_live) index.open_inputs.insert(stream.input);
  }
  return run.With(std::move(index));
}

}  // namespace brick
