#include "collector/trace/summary_chunk.h"

#include <fcntl.h>

#include <chrono>
#include <thread>
#include <utility>
#include <variant>

#include "collector/base/binary.h"
#include "collector/trace/chunks.h"
#include "collector/trace/model/compression.h"
#include "collector/trace/model/versions.h"

namespace brick {
namespace {

// The effort is shown by a lock from here on, with a byte for each millisecond.
constexpr off_t kFirstEffortByte = 16;
constexpr std::chrono::milliseconds kPatience{500};
constexpr std::chrono::milliseconds kLeastEffort{100};  // In that time.
constexpr std::chrono::milliseconds kPollPeriod{5};

std::string FrameEnd(uint64_t summary_offset) {
  v1::Chunk chunk;
  chunk.mutable_end()->set_summary_offset(summary_offset);
  return FrameChunk(chunk);
}

// The end mark with which the file ends. All that have a summary are of one length.
std::optional<StoredChunk> LastEnd(const File& file, bool has_summary) {
  const uint64_t size = file.size();
  const uint64_t length = FrameEnd(has_summary ? 1 : 0).size();
  std::optional<StoredChunk> last = size >= length ? ReadChunk(file, size - length) : std::nullopt;
  return last && last->chunk.has_end() ? last : std::nullopt;
}

// Each part has one byte of the file. These locks are not the writer's, which is an flock.
struct flock BytesOf(int16_t type, StoredPart first, StoredPart last) {
  struct flock range {};
  range.l_type = type;
  range.l_start = static_cast<off_t>(first);
  range.l_len = static_cast<off_t>(last) - range.l_start + 1;
  return range;
}

// The length of the lock that lies in the range, or 0.
off_t LockedLength(struct flock range, const File& file) {
  return fcntl(file.fd(), F_OFD_GETLK, &range) == 0 && range.l_type == F_RDLCK ? range.l_len : 0;
}

}  // namespace

std::string FrameSteps(const std::string& steps) {
  v1::Chunk chunk;
  chunk.mutable_summary()->set_steps(Compress(steps));
  return FrameChunk(chunk);
}

std::string FrameSummary(const RunIndex& index, const std::string& summary,
                         const std::string& profile, uint64_t steps_offset, uint64_t offset) {
  BinaryWriter places;
  places.Write(index);
  v1::Chunk chunk;
  v1::StoredSummary& stored = *chunk.mutable_summary();
  stored.set_analysis_version(AnalysisVersion());
  stored.set_index(Compress(std::move(places).Finish()));
  stored.set_summary(Compress(summary));
  if (!profile.empty()) stored.set_profile(Compress(profile));
  stored.set_steps_offset(steps_offset);
  return FrameChunk(chunk) + FrameEnd(offset);
}

std::optional<RunIndex> ReadStoredIndex(const File& file) {
  const std::optional<StoredChunk> end = LastEnd(file, /*has_summary=*/true);
  const std::optional<StoredChunk> stored =
      end ? ReadChunk(file, end->chunk.end().summary_offset()) : std::nullopt;
  if (!end || !stored || stored->end != end->offset ||
      stored->chunk.summary().analysis_version() != AnalysisVersion())
    return std::nullopt;
  const absl::StatusOr<std::string> places = Decompress(stored->chunk.summary().index());
  std::monostate no_ids;
  RunIndex index;
  if (!places.ok() || !BinaryReader(*places, no_ids).Read(index)) return std::nullopt;
  index.summary = {0, stored->offset};
  index.intact_end = end->end;
  return index;
}

void PromiseFrom(StoredPart part, const File& file) {
  struct flock promised = BytesOf(F_RDLCK, part, StoredPart::kProfile);
  fcntl(file.fd(), F_OFD_SETLK, &promised);
  if (part == StoredPart::kSummary) return;
  struct flock kept = BytesOf(F_UNLCK, StoredPart::kSummary, part);
  --kept.l_len;
  fcntl(file.fd(), F_OFD_SETLK, &kept);
}

void ShowEffort(std::chrono::milliseconds cpu_time, const File& file) {
  struct flock range {};
  range.l_type = F_RDLCK;
  range.l_start = kFirstEffortByte;
  range.l_len = 1 + cpu_time.count();
  fcntl(file.fd(), F_OFD_SETLK, &range);
}

void PromiseHistory(bool is_promised, const File& file) {
  struct flock promise =
      BytesOf(is_promised ? F_RDLCK : F_UNLCK, StoredPart::kSummary, StoredPart::kSummary);
  fcntl(file.fd(), F_OFD_SETLK, &promise);
}

void AwaitHistory(const File& file) {
  const struct flock promise = BytesOf(F_WRLCK, StoredPart::kSummary, StoredPart::kSummary);
  for (auto waited = kPollPeriod; waited <= 4 * kPatience && LockedLength(promise, file) > 0;
       waited += kPollPeriod)
    std::this_thread::sleep_for(kPollPeriod);
}

void AwaitPart(StoredPart part, const File& file) {
  const auto locked = [&](struct flock range) { return LockedLength(range, file); };
  const struct flock promise = BytesOf(F_WRLCK, part, part);
  struct flock effort = promise;
  effort.l_start = kFirstEffortByte;
  if (locked(promise) <= 0 ||
      (!LastEnd(file, /*has_summary=*/false) && !LastEnd(file, /*has_summary=*/true)))
    return;
  for (off_t before = locked(effort);;) {
    for (auto waited = kPollPeriod; waited <= kPatience; waited += kPollPeriod) {
      if (locked(promise) <= 0) return;
      std::this_thread::sleep_for(kPollPeriod);
    }
    if (const off_t now = locked(effort); now - std::exchange(before, now) < kLeastEffort.count())
      return;
  }
}

}  // namespace brick
