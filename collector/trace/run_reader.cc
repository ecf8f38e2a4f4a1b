#include "collector/trace/run_reader.h"

#include <algorithm>
#include <array>
#include <deque>
#include <map>
#include <tuple>
#include <utility>
#include <vector>

#include "collector/trace/event_merger.h"
#include "collector/trace/model/compression.h"
#include "collector/trace/model/event_codec.h"

namespace brick {

RunReader::RunReader(RunIndex index, ChunkSource chunks, std::vector<std::string> names)
    : index_(std::move(index)), chunks_(std::move(chunks)), names_(std::move(names)) {
  std::ranges::stable_sort(index_.batches, {}, &IndexedBatch::first_ns);
}

// A batch's own `first_ns` and `last_ns` are on the wall clock as it was.
RunReader RunReader::OfFiles(RunIndex index, ChunkSource chunks, std::vector<std::string> names) {
  RunReader run(std::move(index), std::move(chunks), std::move(names));
  for (IndexedBatch& batch : run.index_.batches) {
    const IndexedStream& stream =
        run.index_.streams[run.index_.dictionaries[batch.dictionary].stream];
    if (stream.clock.empty()) continue;
    const int64_t start_ns = stream.clock.Steady(batch.first_ns, stream.progress.realtime_ns());
    EventTables events = run.Decode(batch).value_or(EventTables());
    std::tie(batch.first_ns, batch.last_ns) = TimeSpanOf(events, start_ns);
  }
  std::ranges::stable_sort(run.index_.batches, {}, &IndexedBatch::first_ns);
  return run;
}

absl::StatusOr<EventTables> RunReader::Decode(const IndexedBatch& batch, EventTables spare) const {
  const auto chunk = chunks_(batch.place);
  if (chunk == nullptr) return absl::DataLossError("it changed");
  absl::StatusOr<EventTables> events = DecodeEvents(
      batch.is_restated ? chunk->batch().allocations() : chunk->batch().events(), std::move(spare));
  const IndexedStream& stream = index_.streams[index_.dictionaries[batch.dictionary].stream];
  if (!events.ok() || stream.clock.empty()) return events;
  const int64_t cut_ns =
      WrappingSub(stream.progress.realtime_ns(),
                  WrappingSub(stream.progress.monotonic_ns(), batch.monotonic_ns));
  events->ForEachTable([&](auto& rows) {
    for (auto& row : rows) stream.clock.MakeSteady(row.start_ns, row.end_ns, cut_ns);
  });
  return events;
}

ProcessDetails RunReader::ReadDetails(size_t stream) const {
  ProcessDetails details;
  UpdateDetails(stream, details);
  return details;
}

void RunReader::UpdateDetails(size_t stream, ProcessDetails& details) const {
  const std::vector<ChunkPlace>& places = index_.streams[stream].details;
  while (details.parts() < places.size()) {
    const auto chunk = chunks_(places[details.parts()]);
    details.Extend(chunk != nullptr ? chunk->batch().details() : "").IgnoreError();
  }
}

std::string RunReader::ReadStored(StoredPart part) const {
  auto chunk = index_.summary ? chunks_(*index_.summary) : nullptr;
  if (chunk != nullptr && part == StoredPart::kSteps)
    chunk = chunks_({index_.summary->file, chunk->summary().steps_offset()});
  if (chunk == nullptr) return "";
  const v1::StoredSummary& stored = chunk->summary();
  return Decompress(part == StoredPart::kSummary ? stored.summary()
                    : part == StoredPart::kSteps ? stored.steps()
                                                 : stored.profile())
      .value_or("");
}

std::string RunReader::ReadHistory(const IndexedHistory& history) const {
  const auto chunk = chunks_(history.place);
  return chunk != nullptr ? chunk->history().content() : "";
}

std::vector<RunReader> RunReader::ByInput() const {
  std::vector<RunReader> inputs;
  for (RunIndex& index : index_.ByInput(names_.size()))
    inputs.emplace_back(std::move(index), chunks_, names_);
  return inputs;
}

std::optional<RunReader> RunReader::ExcerptThat(
    absl::FunctionRef<bool(const v1::Excerpt&)> holds) const {
  const int64_t origin_ns = index_.OriginNs();
  std::vector<size_t> positions;
  for (size_t i = 0; i < excerpts_.list.size(); ++i) {
    if (excerpts_.list[i].start_ns() < origin_ns && holds(excerpts_.list[i]))
      positions.push_back(i);
  }
  return positions.empty() ? std::nullopt : std::optional(excerpts_.open(positions));
}

RunReader RunReader::ForSteps(uint64_t first, uint64_t last) && {
  return ExcerptThat([&](const v1::Excerpt& excerpt) {
           return excerpt.first_step() <= first && last <= excerpt.last_step();
         })
      .value_or(std::move(*this));
}

std::optional<std::string> RunReader::ReadPtx(const std::string& hash) const {
  const auto place = index_.code.find(hash);
  const auto chunk = place != index_.code.end() ? chunks_(place->second) : nullptr;
  v1::Ptx ptx;
  if (chunk == nullptr || !Decompress(chunk->code().content(), ptx).ok()) return std::nullopt;
  return std::move(*ptx.mutable_text());
}

// Processes are merged by time if they may share a GPU or a host's pinned memory. A PyTorch trace
// names neither, so it is a group of its own.
size_t RunReader::GroupOf(size_t stream) const {
  const IndexedStream& own = index_.streams[stream];
  const bool has_uuid = std::ranges::any_of(
      own.process.devices(), [](const v1::Device& device) { return !device.uuid().empty(); });
  return own.process.source() == v1::Process::SOURCE_KINETO && !has_uuid ? own.input + 1 : 0;
}

// Gets a dictionary and makes its sink for its first batch, and lets go of both after its last.
class RunReader::Sources {
 public:
  Sources(const RunReader& run, const SinkFactory& make_sink) : run_(run), make_sink_(make_sink) {}

  void Expect(const IndexedBatch& batch) { ++entries_[batch.dictionary].batches_left; }

  std::shared_ptr<EventSource> Take(const IndexedBatch& batch) {
    const IndexedDictionary& indexed = run_.index_.dictionaries[batch.dictionary];
    Entry& entry = entries_[batch.dictionary];
    const size_t undecodable_before = entry.loaded.undecodable;
    if (entry.source == nullptr && !run_.index_.is_growing)
      entry.loaded = run_.dictionaries_->Get(indexed, [&] { return Extended({}, indexed); });
    entry.loaded = Extended(std::move(entry.loaded), indexed);
    undecodable += entry.loaded.undecodable - undecodable_before;
    if (entry.source == nullptr) {
      entry.source = std::make_shared<EventSource>(EventSource{
          entry.loaded.dictionary, make_sink_(indexed.stream, *entry.loaded.dictionary)});
    }
    const std::shared_ptr<EventSource> source = entry.source;
    source->from_ns = run_.index_.streams[indexed.stream].from_ns;
    --entry.batches_left;
    // A growing run's newest dictionaries may get more batches.
    size_t& newest = newest_[indexed.stream];
    const size_t earlier = std::exchange(newest, std::max(newest, batch.dictionary));
    for (const size_t dictionary : {earlier, batch.dictionary}) {
      const auto done = entries_.find(dictionary);
      if (done != entries_.end() && done->second.batches_left == 0 &&
          run_.index_.dictionaries[dictionary].stream == indexed.stream &&
          (!run_.index_.is_growing || dictionary != newest))
        entries_.erase(done);
    }
    return source;
  }

  size_t undecodable = 0;

 private:
  struct Entry {
    std::shared_ptr<EventSource> source;
    LoadedDictionary loaded;
    size_t batches_left = 0;
  };

  // Reads the chunks of definitions that `loaded` does not have yet.
  LoadedDictionary Extended(LoadedDictionary loaded, const IndexedDictionary& indexed) const {
    for (; loaded.chunks < indexed.definitions.size(); ++loaded.chunks) {
      const auto chunk = run_.chunks_(indexed.definitions[loaded.chunks]);
      if (chunk != nullptr) loaded.bytes += PlainSize(chunk->batch().definitions());
      if (chunk == nullptr || !loaded.dictionary->Extend(chunk->batch().definitions()).ok())
        ++loaded.undecodable;
    }
    return loaded;
  }

  const RunReader& run_;
  const SinkFactory& make_sink_;
  std::map<size_t, Entry> entries_;
  std::map<size_t, size_t> newest_;  // By stream.
};

// One call of ReadEvents.
class RunReader::Reading {
 public:
  Reading(const RunReader& run, const SinkFactory& make_sink, const ReadHooks& hooks)
      : run_(run), hooks_(hooks), sources_(run, make_sink) {
    for (size_t stream = 0; stream < run.index_.streams.size(); ++stream)
      groups_[run.GroupOf(stream)].streams.push_back(stream);
    group_ = groups_.begin();
    ListNewBatches();
    if (run.grow_ || run.index_.is_live) return;
    if (run.index_.IsLong()) {
      threads_ = CoresUpTo(kMostThreads);
      // Longer slices fall out of the cache. With shorter ones, a batch is too often finished on
      // another core.
      if (threads_ > 1) batches_of_a_slice_ = 2;
    } else if (hooks.has_several_stages && groups_.size() == 1 && listed_ > 1) {
      threads_ = CoresUpTo(2);
      // With only a few slices, the threads would mostly wait for each other.
      if (threads_ > 1 && listed_ < kFewBatches) parts_of_a_batch_ = 6;
    }
  }

  size_t ReadAll() {
    Turn::TakeAll(threads_, [&](Turn& turn) { return TakeSlice(turn); });
    return sources_.undecodable;
  }

 private:
  // Processes that are merged by time.
  struct Group {
    std::vector<size_t> streams;
    std::vector<size_t> batches;
    size_t taken = 0;
  };
  struct Slice {
    std::vector<IndexedBatch> batches;
    std::optional<int64_t> next_ns;      // Where the batch after those starts, if that is known.
    const Group* ended_group = nullptr;  // If none follows.
  };
  using Decoded = std::unique_ptr<EventMerger::Batch>;

  static constexpr size_t kFewBatches = 16;

  void ListNewBatches() {
    for (const std::vector<IndexedBatch>& all = run_.index_.batches; listed_ < all.size();
         ++listed_) {
      groups_[run_.GroupOf(all[listed_])].batches.push_back(listed_);
      sources_.Expect(all[listed_]);
    }
  }

  std::optional<Slice> NextBatches() {
    if (group_ == groups_.end()) return std::nullopt;
    Group& group = group_->second;
    while (group.taken == group.batches.size() && run_.grow_) {
      if (!run_.grow_(run_.index_)) run_.grow_ = nullptr;
      ListNewBatches();
    }
    Slice slice;
    for (; group.taken < group.batches.size(); ++group.taken) {
      const IndexedBatch& batch = run_.index_.batches[group.batches[group.taken]];
      if (slice.batches.size() == batches_of_a_slice_) {
        slice.next_ns = batch.first_ns;
        return slice;
      }
      slice.batches.push_back(batch);
    }
    if (!run_.grow_) slice.ended_group = &(group_++)->second;
    return slice;
  }

  // Of the parts of a batch, the first decodes it, and the others only deliver more of its time.
  std::optional<Slice> NextSlice() {
    if (parts_.empty()) {
      std::optional<Slice> whole = NextBatches();
      if (!whole || whole->batches.empty() || parts_of_a_batch_ == 1) return whole;
      const int64_t from_ns = whole->batches.front().first_ns;
      const int64_t to_ns = whole->next_ns.value_or(whole->batches.back().last_ns);
      const int64_t part_ns = std::max<int64_t>(0, WrappingSub(to_ns, from_ns)) / parts_of_a_batch_;
      for (int64_t part = 1; part < parts_of_a_batch_; ++part)
        parts_.push_back({{}, WrappingAdd(from_ns, part * part_ns)});
      parts_.push_back({{}, whole->next_ns, whole->ended_group});
      parts_.front().batches = std::move(whole->batches);
    }
    Slice part = std::move(parts_.front());
    parts_.pop_front();
    return part;
  }

  bool TakeSlice(Turn& turn) {
    std::optional<Slice> slice;
    turn.Stage([&] { slice = NextSlice(); });
    if (!slice) return false;
    // New memory for each batch would cost a page fault for every 40 rows.
    std::vector<EventMerger::Rows>& spares = spares_[turn.thread()];
    std::vector<Decoded> decoded;
    for (const IndexedBatch& batch : slice->batches) {
      if (spares.empty()) spares.emplace_back();
      EventMerger::Rows rows = std::move(spares.back());
      spares.pop_back();
      absl::StatusOr<EventTables> tables = run_.Decode(batch, std::move(rows.tables));
      Decoded& own = decoded.emplace_back();
      if (!tables.ok()) continue;
      rows.tables = *std::move(tables);
      own = std::make_unique<EventMerger::Batch>(std::move(rows), batch);
    }
    std::vector<Decoded>& delivered = delivered_[turn.thread()];
    const auto deliver = [&] {
      Deliver(*slice, decoded);
      delivered = merger_.TakeDelivered();
    };
    hooks_.take_slice ? hooks_.take_slice(turn, deliver) : turn.Stage(deliver);
    for (const Decoded& batch : delivered) {
      if (spares.size() < batches_of_a_slice_) spares.push_back(std::move(batch->rows));
    }
    delivered.clear();
    return true;
  }

  void Deliver(const Slice& slice, std::vector<Decoded>& decoded) {
    for (size_t i = 0; i < decoded.size(); ++i) {
      const IndexedBatch& batch = slice.batches[i];
      if (run_.on_progress_)
        run_.on_progress_(static_cast<double>(done_++) / static_cast<double>(listed_));
      merger_.DeliverUpTo(batch.first_ns);
      if (hooks_.on_reached && groups_.size() == 1) hooks_.on_reached(batch.first_ns);
      std::shared_ptr<EventSource> source = sources_.Take(batch);
      decoded[i] != nullptr ? merger_.Add(std::move(decoded[i]), std::move(source))
                            : void(++sources_.undecodable);
    }
    if (slice.next_ns) merger_.DeliverUpTo(*slice.next_ns);
    if (slice.ended_group == nullptr) return;
    merger_.DeliverUpTo(INT64_MAX);
    if (hooks_.on_end) std::ranges::for_each(slice.ended_group->streams, hooks_.on_end);
  }

  const RunReader& run_;
  const ReadHooks& hooks_;
  size_t threads_ = 1;
  size_t batches_of_a_slice_ = 1;
  int64_t parts_of_a_batch_ = 1;
  std::deque<Slice> parts_;  // Those that are left of the latest batch.
  std::map<size_t, Group> groups_;
  std::map<size_t, Group>::iterator group_;
  size_t listed_ = 0;
  size_t done_ = 0;
  Sources sources_;
  EventMerger merger_;
  // Both by thread. One that fails must not free batches that an earlier slice is still reading.
  std::array<std::vector<EventMerger::Rows>, kMostThreads> spares_;
  std::array<std::vector<Decoded>, kMostThreads> delivered_;
};

size_t RunReader::ReadEvents(const SinkFactory& make_sink, const ReadHooks& hooks) const {
  return Reading(*this, make_sink, hooks).ReadAll();
}

}  // namespace brick
