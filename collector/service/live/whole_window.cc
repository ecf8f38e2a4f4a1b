#include "collector/service/live/whole_window.h"

#include <malloc.h>

#include <algorithm>

namespace brick {
namespace {

// The number of the first epoch that has this many bytes of the filter's events before it.
std::optional<int64_t> EpochAfter(size_t bytes, const LiveStore::Snapshot& snapshot,
                                  const Filter& filter) {
  absl::flat_hash_set<uint64_t> streams;
  for (const LiveStream& stream : snapshot.streams) {
    if (filter.Has(stream.indexed)) streams.insert(stream.indexed.id);
  }
  size_t seen = 0;
  for (const auto& epoch : snapshot.epochs) {
    for (const Epoch::Piece& piece : epoch->pieces) {
      if (piece.to_ns == INT64_MAX && streams.contains(piece.batch->batch().stream()))
        seen += piece.batch->bytes;
    }
    if (seen >= bytes) return epoch->number + 1;
  }
  return std::nullopt;
}

LivePart SummariseAndTrim(const RunReader& run, const Filter& filter) {
  LivePart part = LivePart::Of(run, {.device = filter.device});
  // Otherwise malloc would keep a long run's freed tables, in the heap of each thread.
  if (run.index().IsLong()) malloc_trim(0);
  return part;
}

}  // namespace

void WholeWindow::Follow(const LiveStore::Snapshot& snapshot, size_t opening_bytes) {
  if (opening_) {
    // Once the store has forgotten a process, views merge all epochs, and say what they lack.
    if (opening_->part.Forget(snapshot) || opening_->later.Forget(snapshot)) opening_.reset();
    return;
  }
  if (!HasAllEvents(snapshot, filter_)) return piece_.reset();
  const std::optional<int64_t> end = EpochAfter(opening_bytes, snapshot, filter_);
  if (end && *end >= added_end_) opening_ = {*end, ReadFromTheStart(snapshot, filter_, *end)};
}

void WholeWindow::Add(const Epoch& epoch, const LivePart& part) {
  added_end_ = std::max(added_end_, epoch.number + 1);
  if (opening_ && epoch.number >= opening_->end) opening_->later.Merge(part);
}

std::optional<std::pair<LivePart, RunReader>> WholeWindow::InOnePiece(
    const LiveStore::Snapshot& snapshot) {
  if (!HasAllEvents(snapshot, filter_)) return std::nullopt;
  RunReader run = ReadFromTheStart(snapshot, filter_);
  if (!piece_ || piece_->first != snapshot.changes)
    piece_.emplace(snapshot.changes, SummariseAndTrim(run, filter_));
  LivePart part;
  part.Merge(piece_->second);
  return std::pair(std::move(part), std::move(run));
}

LivePart WholeWindow::Continued(const LivePart& tail) {
  Opening& opening = opening_.value();
  if (const std::optional<RunReader> events = std::exchange(opening.events, std::nullopt))
    opening.part = SummariseAndTrim(*events, filter_);
  LivePart part;
  part.Merge(opening.part);
  part.Continue(opening.later);
  part.Continue(tail);
  return part;
}

}  // namespace brick
