#include "collector/service/live/live_store.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <filesystem>
#include <set>
#include <utility>

#include "collector/base/utf8.h"
#include "collector/trace/model/events.h"

namespace brick {
namespace {

// By then an event's neighbours have come too, unless a long kernel holds them back.
constexpr int64_t kSettleNs = 3 * kSecondNs / 4;
// A batch whose times lie in the future leaves the tail after this.
constexpr int64_t kLongestOpenNs = 10 * kSecondNs;
constexpr int64_t kShortestEpochNs = kSecondNs;
constexpr int64_t kLongestEpochNs = 30 * kSecondNs;
// A flood is cut at this size without settling, so that no event is analysed many times over. Sums
// stay exact, but a gap at the cut may get no cause.
constexpr size_t kFloodBytes = 512 << 10;
constexpr int64_t kLongestFloodEpochNs = kSecondNs / 2;
constexpr size_t kMaxEpochs = 4096;
constexpr size_t kMaxEndedStreams = 256;
constexpr size_t kMaxLogBytes = 16 << 20;
constexpr size_t kMaxCodeBytes = 32 << 20;
constexpr size_t kBatchOverheadBytes = 512;

uint64_t Beyond(uint64_t count, uint64_t part) { return count - std::min(count, part); }

LiveStore::Losses LossesOf(const v1::Progress& progress) {
  return {progress.dropped_work(), progress.dropped_host(), progress.dropped_by_cupti(),
          progress.unanswered_launches(), progress.unanswered_graph_launches()};
}

void Subtract(const LiveStore::Losses& earlier, v1::Progress& progress) {
  progress.set_dropped_work(Beyond(progress.dropped_work(), earlier.work));
  progress.set_dropped_host(Beyond(progress.dropped_host(), earlier.host));
  progress.set_dropped_by_cupti(Beyond(progress.dropped_by_cupti(), earlier.by_cupti));
  progress.set_unanswered_launches(Beyond(progress.unanswered_launches(), earlier.launches));
  progress.set_unanswered_graph_launches(
      Beyond(progress.unanswered_graph_launches(), earlier.graph_launches));
}

// A launch whose kernel was dropped is one loss, and not two.
std::map<std::string, uint64_t> LostEventsOf(const v1::Progress& progress) {
  const v1::Unstored& unstored = progress.unstored();
  const uint64_t dropped_work = Beyond(progress.dropped_work(), unstored.work());
  return {
      {"buffer_full", dropped_work + Beyond(progress.dropped_host(), unstored.host())},
      {"cupti", progress.dropped_by_cupti()},
      {"disk_full", unstored.work() + unstored.host()},
      {"no_record", Beyond(progress.unanswered_launches() + progress.unanswered_graph_launches(),
                           dropped_work + progress.dropped_by_cupti())}};
}

// A process's steady clock and the collector's each began as the wall clock, which may have been
// set between their starts.
int64_t LocalClockOffsetNs(const v1::Progress& progress, int64_t now_ns, int64_t wall_ns) {
  int64_t offset_ns = WrappingSub(now_ns, wall_ns);
  for (const v1::ClockStep& step : progress.clock_steps())
    offset_ns = WrappingAdd(offset_ns, step.step_ns());
  constexpr int64_t kNegligibleNs = 10 * kSmallestClockStepNs;
  return offset_ns > kNegligibleNs || offset_ns < -kNegligibleNs ? offset_ns : 0;
}

int64_t OnItsClock(const LiveStream& stream, int64_t time_ns) {
  return WrappingSub(time_ns, stream.indexed.progress.clock_offset_ns());
}

}  // namespace

size_t ChunkLog::Add(const std::string& content, v1::Chunk chunk) {
  const size_t hash = absl::Hash<std::string>()(content);
  const std::lock_guard lock(mutex_);
  if (bytes_ > kMaxLogBytes || !hashes_.insert(hash).second) return 0;
  chunks_.push_back(std::make_shared<v1::Chunk>(std::move(chunk)));
  bytes_ += content.size() + kBatchOverheadBytes;
  return content.size();
}

std::vector<SharedChunk> ChunkLog::chunks() const {
  const std::lock_guard lock(mutex_);
  return chunks_;
}

// A run has its file's name, or with no file its program's. Those that run at once are told apart.
std::string LiveStore::NameFor(const v1::Process& process, const std::string& run,
                               uint64_t run_id) const {
  constexpr size_t kMostBytes = 120;
  std::set<std::string> taken;
  for (const auto& [id, other] : streams_) {
    const std::string& name = other.shown.indexed.run_name;
    if (name.empty() || (run_id == 0 && other.shown.run_id == 0)) continue;
    if (other.shown.run_id == run_id) return name;
    if (other.shown.connections > 0 && other.shown.is_running()) taken.insert(name);
  }
  const std::filesystem::path path = !run.empty() ? run : process.command();
  const std::string wanted = ValidUtf8(
      (path.extension() == ".pb" ? path.stem() : path.filename()).string().substr(0, kMostBytes));
  const std::string first = wanted.empty() ? "run" : wanted;
  std::string name = first;
  for (int number = 2; taken.contains(name); ++number) name = absl::StrCat(first, "#", number);
  return name;
}

void LiveStore::Connect(uint64_t id, const v1::Process& process, const std::string& run,
                        uint64_t run_id, int64_t now_ns) {
  const std::lock_guard lock(mutex_);
  const auto is_active = [](const auto& entry) {
    return entry.second.shown.connections > 0 && entry.second.shown.is_running();
  };
  if (!streams_.contains(id) && std::ranges::none_of(streams_, is_active)) {
    for (auto& [other_id, other] : streams_) {
      if (!other.is_hidden && (run_id == 0 || other.shown.run_id != run_id))
        ResetStream(other, now_ns);
    }
  }
  const auto [entry, added] = streams_.try_emplace(id);
  LiveStream& stream = entry->second.shown;
  if (added) {
    entry->second.serial = ++last_serial_;
    stream.indexed.id = id;
    stream.indexed.process = process;
    stream.first_epoch = state_.tail.number;
    stream.indexed.run_name = NameFor(process, run, run_id);
  }
  if (stream.details == nullptr) stream.details = std::make_shared<ChunkLog>();
  stream.run = run;
  stream.run_id = run_id;
  ++stream.connections;
  entry->second.is_hidden = entry->second.is_hidden && !stream.is_running();
  if (cut_ns_ == 0) cut_ns_ = now_ns;
  ++state_.changes;
  Evict();
}

void LiveStore::Disconnect(uint64_t id) {
  const std::lock_guard lock(mutex_);
  if (const auto found = streams_.find(id); found != streams_.end())
    --found->second.shown.connections;
}

void LiveStore::Add(const v1::Batch& batch, int64_t now_ns, int64_t wall_ns) {
  const std::lock_guard lock(mutex_);
  const auto found = streams_.find(batch.stream());
  if (found == streams_.end() || found->second.shown.connections <= 0) return;
  Stream& stream = found->second;
  IndexedStream& indexed = stream.shown.indexed;
  if (batch.sequence() != 0 && batch.sequence() <= indexed.last_sequence) return;
  ++state_.changes;
  if (batch.has_process()) indexed.process = batch.process();
  if (stream.definitions == nullptr || batch.dictionary() != stream.dictionary)
    stream.definitions = std::make_shared<ChunkLog>();
  stream.dictionary = batch.dictionary();
  if (!batch.definitions().empty()) {
    v1::Chunk chunk;
    chunk.mutable_batch()->set_definitions(batch.definitions());
    stream.definitions->Add(batch.definitions(), std::move(chunk));
  }
  if (!batch.details().empty()) {
    v1::Chunk chunk;
    chunk.mutable_batch()->set_details(batch.details());
    stream.shown.details->Add(batch.details(), std::move(chunk));
  }
  for (const v1::Code& code : batch.code()) {
    if (code_bytes_ > kMaxCodeBytes || state_.code.contains(code.hash())) continue;
    auto chunk = std::make_shared<v1::Chunk>();
    *chunk->mutable_code() = code;
    state_.code[code.hash()] = std::move(chunk);
    code_bytes_ += code.ByteSizeLong() + kBatchOverheadBytes;
  }
  if (batch.sequence() == 0) return;

  if (indexed.last_sequence == 0 && batch.sequence() > 1) stream.shown.first_epoch = -1;
  for (const auto& [reason, count] : LostEventsOf(batch.progress())) {
    uint64_t& counted = stream.shown.lost_events[reason];
    state_.lost_events[reason] += Beyond(count, counted);
    counted = std::max(counted, count);
  }
  if (indexed.last_sequence == 0)
    stream.clock_offset_ns = LocalClockOffsetNs(batch.progress(), now_ns, wall_ns);
  indexed.last_sequence = batch.sequence();
  indexed.progress = batch.progress();
  if (stream.clock_offset_ns != 0 && !indexed.progress.has_clock_offset_ns())
    indexed.progress.set_clock_offset_ns(stream.clock_offset_ns);
  if (!batch.events().empty()) AddEvents(stream, batch, now_ns);
  CutIfDue(now_ns);
}

void LiveStore::AddEvents(Stream& stream, const v1::Batch& batch, int64_t now_ns) {
  auto chunk = std::make_shared<v1::Chunk>();
  v1::Batch& events = *chunk->mutable_batch();
  events.set_stream(batch.stream());
  events.set_first_ns(batch.first_ns());
  events.set_last_ns(batch.last_ns());
  events.set_events(batch.events());
  auto kept = std::make_shared<LiveBatch>();
  kept->chunk = std::move(chunk);
  kept->definitions = stream.definitions;
  kept->previous = std::exchange(stream.latest, kept);
  kept->serial = state_.changes;
  kept->arrived_ns = now_ns;
  kept->bytes = batch.events().size() + batch.definitions().size() + kBatchOverheadBytes;
  bytes_ += kept->bytes;
  bytes_since_cut_ += kept->bytes;
  state_.tail.pieces.push_back({std::move(kept)});
}

size_t LiveStore::Reset(int64_t pid, int64_t now_ns) {
  const std::lock_guard lock(mutex_);
  size_t count = 0;
  for (auto& [id, stream] : streams_) {
    if (stream.is_hidden || (pid != 0 && stream.shown.indexed.process.pid() != pid)) continue;
    ResetStream(stream, now_ns);
    ++count;
  }
  return count;
}

void LiveStore::ResetStream(Stream& stream, int64_t now_ns) {
  stream.shown.indexed.from_ns = OnItsClock(stream.shown, now_ns);
  stream.shown.first_epoch = state_.tail.number;
  stream.shown.lacks_peers = false;
  stream.at_reset = LossesOf(stream.shown.indexed.progress);
  stream.is_hidden = !stream.shown.is_running() || stream.shown.connections <= 0;
  ++state_.resets;
}

void LiveStore::Cut(int64_t now_ns) {
  const std::lock_guard lock(mutex_);
  CutLocked(now_ns);
}

bool LiveStore::IsFlooded() const {
  return bytes_since_cut_ > std::min(kFloodBytes, limits_.bytes / 4);
}

void LiveStore::CutIfDue(int64_t now_ns) {
  const int64_t age_ns = now_ns - cut_ns_;
  if (age_ns < 0 || IsFlooded() ||
      age_ns >= (bytes_since_cut_ >= limits_.epoch_bytes ? kShortestEpochNs : kLongestEpochNs))
    CutLocked(now_ns);
}

void LiveStore::CutLocked(int64_t now_ns) {
  Epoch epoch{.number = state_.tail.number,
              .begin_ns = state_.tail.begin_ns,
              .end_ns = now_ns - kSettleNs,
              .pieces = {}};
  std::vector<Epoch::Piece> open;
  bool counts_any = false;
  for (Epoch::Piece piece : state_.tail.pieces) {
    const LiveBatch& batch = *piece.batch;
    const auto stream = streams_.find(batch.batch().stream());
    if (stream != streams_.end() && stream->second.shown.is_running() &&
        now_ns - batch.arrived_ns < kLongestOpenNs && !IsFlooded()) {
      const int64_t settled_ns =
          std::max(piece.from_ns, OnItsClock(stream->second.shown, epoch.end_ns));
      if (settled_ns <= batch.batch().last_ns()) piece.to_ns = settled_ns;
    }
    if (piece.to_ns == INT64_MAX) {
      epoch.bytes += batch.bytes;
    } else {
      open.push_back({piece.batch, piece.to_ns});
    }
    counts_any = counts_any || piece.to_ns > batch.batch().first_ns();
    epoch.pieces.push_back(std::move(piece));
  }
  if (IsFlooded() && now_ns - last_flood_ns_ < kLongestFloodEpochNs)
    flooded_until_ns_ = now_ns + kLongestFloodEpochNs;
  if (IsFlooded()) last_flood_ns_ = now_ns;
  cut_ns_ = now_ns;
  if (!counts_any) return;
  bytes_since_cut_ = 0;
  state_.tail = {.number = epoch.number + 1, .begin_ns = epoch.end_ns, .pieces = std::move(open)};
  state_.epochs.push_back(std::make_shared<Epoch>(std::move(epoch)));
  ++state_.changes;
  Evict();
}

void LiveStore::Evict() {
  for (auto& epochs = state_.epochs;
       !epochs.empty() && (bytes_ > limits_.bytes || epochs.size() > kMaxEpochs);
       epochs.pop_front()) {
    bytes_ -= epochs.front()->bytes;
    state_.evicted_until_ns = epochs.front()->end_ns;
  }
  std::map<uint64_t, uint64_t> ended;  // By arrival.
  bool needs_code = false;
  for (auto& [id, stream] : streams_) {
    const bool is_gone = stream.shown.connections <= 0;
    if (is_gone) ended[stream.serial] = id;
    if (is_gone && stream.latest.expired()) stream.shown.details = stream.definitions = nullptr;
    needs_code = needs_code || (!stream.is_hidden && stream.shown.indexed.last_sequence > 0);
  }
  for (; ended.size() > kMaxEndedStreams; ended.erase(ended.begin())) {
    const Stream gone = std::move(streams_.extract(ended.begin()->second).mapped());
    for (auto& [id, stream] : streams_) {
      if (!gone.is_hidden && stream.shown.run_id == gone.shown.run_id)
        stream.shown.lacks_peers = true;
    }
  }
  if (needs_code) return;
  state_.code.clear();
  code_bytes_ = 0;
}

LiveStore::Snapshot LiveStore::Take(int64_t now_ns, bool for_counters) {
  const std::lock_guard lock(mutex_);
  CutIfDue(now_ns);
  std::map<uint64_t, const Stream*> by_arrival;
  for (const auto& [id, stream] : streams_) {
    if (for_counters || !stream.is_hidden) by_arrival[stream.serial] = &stream;
  }
  Snapshot snapshot = state_;
  snapshot.is_flooded = now_ns < flooded_until_ns_;
  snapshot.lost_events.merge(LostEventsOf({}));
  for (const auto& [serial, stream] : by_arrival) {
    IndexedStream& indexed = snapshot.streams.emplace_back(stream->shown).indexed;
    indexed.process.set_time_base_ns(indexed.progress.clock_offset_ns());
    if (for_counters) indexed.from_ns = INT64_MIN;
    Subtract(stream->at_reset, indexed.progress);
  }
  return snapshot;
}

}  // namespace brick
