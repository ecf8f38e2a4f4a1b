#include "collector/trace/run_index.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "collector/trace/chunks.h"
#include "collector/trace/model/compression.h"
#include "collector/trace/model/events.h"
#include "collector/trace/model/versions.h"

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

bool RunIndex::IsWhole() const {
  return damaged_bytes == 0 && cut_off_bytes == 0 && !lacks_end &&
         std::ranges::none_of(left_out, &LeftOutInput::is_unreadable) &&
         std::ranges::all_of(streams, [&](const IndexedStream& stream) {
           return stream.missing_batches == 0 && stream.progress.loss_cause().empty() &&
                  (is_excerpt || stream.progress.state() == v1::Progress::STATE_EXITED);
         });
}

int64_t RunIndex::OriginNs() const {
  int64_t origin_ns = INT64_MAX;
  for (const IndexedBatch& batch : batches) {
    const v1::Process& process = streams[dictionaries[batch.dictionary].stream].process;
    origin_ns = std::min(origin_ns, WrappingAdd(batch.first_ns, process.time_base_ns()));
  }
  return origin_ns;
}

int64_t RunIndex::EndNs() const {
  int64_t end_ns = INT64_MIN;
  for (const IndexedBatch& batch : batches) {
    const v1::Process& process = streams[dictionaries[batch.dictionary].stream].process;
    end_ns = std::max(end_ns, WrappingAdd(batch.last_ns, process.time_base_ns()));
  }
  return end_ns;
}

bool RunIndex::IsValid() const {
  return std::ranges::all_of(dictionaries,
                             [&](const auto& own) { return own.stream < streams.size(); }) &&
         std::ranges::all_of(batches,
                             [&](const auto& own) { return own.dictionary < dictionaries.size(); });
}

bool RunIndex::IsLong() const {
  size_t bytes = 0;
  return std::ranges::any_of(
      batches, [&](const IndexedBatch& batch) { return (bytes += batch.bytes) >= kLongBytes; });
}

bool RunIndex::HasAddresses() const {
  return std::ranges::any_of(streams,
                             [](const IndexedStream& stream) { return stream.process.dataflow(); });
}

bool RunIndex::IsOfALargeJob() const {
  return std::ranges::any_of(streams, [](const IndexedStream& stream) {
    return stream.process.world_size() > kMostJointRanks;
  });
}

void RunIndex::Append(RunIndex stored, size_t file, size_t input) {
  for (IndexedBatch& batch : stored.batches) {
    batch.place.file = file;
    batch.dictionary += dictionaries.size();
    batches.push_back(batch);
  }
  for (IndexedDictionary& dictionary : stored.dictionaries) {
    dictionary.stream += streams.size();
    for (ChunkPlace& place : dictionary.definitions) place.file = file;
    dictionaries.push_back(std::move(dictionary));
  }
  for (IndexedStream& stream : stored.streams) {
    stream.input = input;
    for (ChunkPlace& place : stream.details) place.file = file;
    streams.push_back(std::move(stream));
  }
  for (const auto& [hash, place] : stored.code) code[hash] = {file, place.offset};
  if (stored.summary) input_summaries[input] = {file, stored.summary->offset};
  run_id = stored.run_id;
  intact_end = stored.intact_end;
}

std::vector<RunIndex> RunIndex::ByInput(size_t inputs) const {
  RunIndex empty = *this;
  empty.streams = {};
  empty.dictionaries = {};
  empty.batches = {};
  empty.history = {};
  empty.input_summaries = {};
  std::vector<RunIndex> parts(inputs, empty);
  std::vector<size_t> stream_places;
  for (const IndexedStream& stream : streams) {
    stream_places.push_back(parts[stream.input].streams.size());
    parts[stream.input].streams.push_back(stream);
  }
  std::vector<size_t> dictionary_places;
  for (const IndexedDictionary& dictionary : dictionaries) {
    auto& own = parts[streams[dictionary.stream].input].dictionaries;
    dictionary_places.push_back(own.size());
    own.emplace_back(dictionary).stream = stream_places[dictionary.stream];
  }
  for (const IndexedBatch& batch : batches) {
    parts[streams[dictionaries[batch.dictionary].stream].input]
        .batches.emplace_back(batch)
        .dictionary = dictionary_places[batch.dictionary];
  }
  for (const IndexedHistory& kept : history) parts[kept.input].history.push_back(kept);
  for (const auto& [input, place] : input_summaries) parts[input].summary = place;
  return parts;
}

void RunIndexer::AddHistory(const v1::StoredHistory& history, ChunkPlace place, size_t input) {
  constexpr size_t kMostMarks = 64;
  if (!history.content().empty())
    index_.history.push_back(
        {place, input, history.start_ns(), history.end_ns(), history.is_steps()});
  if (history.is_steps()) return;
  index_.lacks_history = index_.lacks_history || history.follows_a_hole();
  uint64_t& summarised = summarised_files_[index_.run_id];
  summarised = std::max(summarised, history.end_file());
  for (const v1::StoredHistory::StepMark& mark : history.marks()) {
    std::deque<v1::StoredHistory::StepMark>& marks = marks_[mark.stream()];
    marks.push_back(mark);
    if (marks.size() > kMostMarks) marks.pop_front();
  }
}

void RunIndexer::AddBatch(const v1::Batch& batch, ChunkPlace place, size_t input) {
  if (left_out_streams_.contains(batch.stream())) return;
  const auto [known, added] = streams_.try_emplace(batch.stream(), index_.streams.size());
  const size_t position = known->second;
  if (added) {
    index_.streams.emplace_back().id = batch.stream();
    index_.streams.back().input = input;
    pending_.emplace_back().run_id = index_.run_id;
  }
  IndexedStream& stream = index_.streams[position];
  const bool restated = batch.sequence() == 0;
  Pending& pending = pending_[position];
  if (!restated) {
    std::vector<IndexedBatch> allocations = std::exchange(pending.restated, {});
    if (!Insert(pending.sequences, batch.sequence())) return;
    if (batch.sequence() == pending.sequences.begin()->first)
      pending.allocations = std::move(allocations);
    if (batch.progress().monotonic_ns() != 0)
      pending.readings.push_back({batch.progress().monotonic_ns(), batch.progress().realtime_ns()});
  }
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
  if (!batch.allocations().empty())
    pending.restated.push_back({.place = place, .dictionary = dictionary, .is_restated = true});
  if (restated) return;
  uint64_t& first_file = first_file_numbers_.try_emplace(index_.run_id, file_number_).first->second;
  first_file = std::min(first_file, file_number_);
  index_.end_file = std::max(index_.end_file, file_number_ + 1);
  if (is_latest) {
    stream.last_sequence = batch.sequence();
    stream.progress = batch.progress();
  }
  if (batch.events().empty()) return;
  index_.batches.push_back({.place = place,
                            .first_ns = batch.first_ns(),
                            .last_ns = batch.last_ns(),
                            .dictionary = dictionary,
                            .monotonic_ns = batch.progress().monotonic_ns(),
                            .bytes = PlainSize(batch.events()),
                            .file_number = file_number_});
}

size_t RunIndexer::DictionaryOf(size_t stream, uint32_t number) {
  const auto [known, added] = dictionaries_.try_emplace({stream, number}, dictionaries_.size());
  if (added) index_.dictionaries.emplace_back().stream = stream;
  return known->second;
}

absl::Status RunIndexer::Add(const File& file, Extent extent, size_t number, size_t input) {
  if (file.HasWriter()) index_.open_inputs.insert(input);
  uint64_t end = extent.begin;
  absl::flat_hash_map<uint64_t, std::pair<uint64_t, bool>> ends;
  file_number_ = 0;
  bool is_closed = false;
  bool is_history = false;  // The run is whole without the end of such a file.
  for (std::optional<StoredChunk> stored;
       (stored = FindChunk(file, end, extent.end)) && stored->offset < extent.end;) {
    const v1::Chunk& chunk = stored->chunk;
    // Between two end marks there are only summaries, which the run is whole without.
    if (!is_closed || !(chunk.has_end() || chunk.has_summary()))
      index_.damaged_bytes += stored->offset - end;
    is_closed = chunk.has_end() || (is_closed && chunk.has_summary());
    end = stored->end;
    append_offset_ = chunk.has_end() ? stored->offset : end;
    if (chunk.has_batch()) AddBatch(chunk.batch(), {number, stored->offset}, input);
    if (chunk.has_code()) index_.code[chunk.code().hash()] = {number, stored->offset};
    if (chunk.has_history()) AddHistory(chunk.history(), {number, stored->offset}, input);
    is_history = chunk.has_history();
    if (chunk.has_end()) ends[index_.run_id] = {file_number_, true};
    if (!chunk.has_segment()) continue;
    const v1::Segment& segment = chunk.segment();
    if (segment.format_version() > kFormatVersion) {
      return absl::InvalidArgumentError(
          absl::StrCat("it has format version ", segment.format_version(), ", and this brickctl ",
                       "reads up to ", kFormatVersion, ": use a newer brickctl"));
    }
    index_.run_id = segment.run_id();
    file_number_ = segment.file_number();
    index_.is_excerpt = index_.is_excerpt || segment.has_excerpt();
    if (segment.promises_end()) ends[index_.run_id] = {file_number_, false};
  }
  if (end == extent.begin) return absl::DataLossError("no part of it is an intact brick run");
  for (const auto& [run, last] : ends) ends_[run] = std::max(ends_[run], last);
  index_.intact_end = end;
  if (extent.end > end && !is_history && !(is_closed && StartsASummary(file, end)))
    index_.cut_off_bytes += extent.end - end;
  return absl::OkStatus();
}

// A stream whose first batches are gone starts with the allocations that were live by then.
void RunIndexer::AddEarlierAllocations() {
  std::vector<int64_t> starts_ns(pending_.size(), INT64_MAX);
  for (const IndexedBatch& batch : index_.batches) {
    int64_t& start_ns = starts_ns[index_.dictionaries[batch.dictionary].stream];
    start_ns = std::min(start_ns, batch.first_ns);
  }
  std::vector<IndexedBatch> batches;
  for (size_t i = 0; i < pending_.size(); ++i) {
    for (IndexedBatch batch : pending_[i].allocations) {
      batch.first_ns = batch.last_ns =
          std::min(starts_ns[i], index_.streams[i].progress.realtime_ns());
      batches.push_back(batch);
    }
  }
  index_.batches.insert(index_.batches.begin(), batches.begin(), batches.end());
}

RunIndex RunIndexer::Finish() && {
  for (const auto& [run, first_file] : first_file_numbers_) {
    if (first_file > summarised_files_[run] && !index_.is_excerpt) index_.lacks_history = true;
  }
  index_.lacks_start = index_.is_trimmed =
      index_.is_excerpt ||
      std::ranges::any_of(first_file_numbers_, [](const auto& run) { return run.second > 0; });
  index_.lacks_end = std::ranges::any_of(ends_, [](const auto& run) { return !run.second.second; });
  AddEarlierAllocations();
  std::vector<std::vector<ClockReading>> readings;
  for (size_t i = 0; i < index_.streams.size(); ++i) {
    IndexedStream& stream = index_.streams[i];
    // Hosts' clocks differ, and the collector's is the common one.
    stream.process.set_time_base_ns(
        WrappingAdd(stream.process.time_base_ns(), stream.progress.clock_offset_ns()));
    readings.push_back(std::move(pending_[i].readings));
    stream.step_marks = {marks_[stream.id].begin(), marks_[stream.id].end()};
    stream.summarised_files = summarised_files_[pending_[i].run_id];
    stream.awaits_work = index_.is_excerpt;
    const auto& sequences = pending_[i].sequences;
    if (sequences.empty()) continue;
    uint64_t previous = index_.is_trimmed ? sequences.begin()->first - 1 : 0;
    for (const auto& [first, last] : sequences)
      stream.missing_batches += first - std::exchange(previous, last) - 1;
  }
  FindClockSteps(std::move(readings), index_.streams);
  return std::move(index_);
}

}  // namespace brick
