#include "collector/trace/excerpts.h"

#include <algorithm>
#include <map>

#include "collector/trace/chunks.h"
#include "collector/trace/model/restatement.h"
#include "collector/trace/model/versions.h"

namespace brick {
namespace {

using Position = std::pair<size_t, uint64_t>;  // A file, and an offset in it.

// The batches of one process that an excerpt takes. They follow each other, so none looks lost.
struct BatchSpan {
  Position first;
  Position last;
  int misses = 0;  // Later batches that have nothing of the excerpt's time.
};

// A batch that closes a long range reaches into every earlier time, so the search ends after a few
// that do not. GPU work comes only a batch or two after its launch.
std::map<uint64_t, BatchSpan> SpansOf(const RunIndex& index,
                                      const std::vector<IndexedBatch>& batches,
                                      const v1::Excerpt& excerpt) {
  constexpr int kMostMisses = 3;
  std::map<uint64_t, BatchSpan> spans;  // By stream.
  for (const IndexedBatch& batch : batches) {
    const IndexedStream& stream = index.streams[index.dictionaries[batch.dictionary].stream];
    const int64_t base_ns = stream.process.time_base_ns();
    const Position position(batch.place.file, batch.place.offset);
    if (batch.is_restated || WrappingAdd(batch.last_ns, base_ns) < excerpt.start_ns()) continue;
    const bool overlaps = WrappingAdd(batch.first_ns, base_ns) <= excerpt.end_ns();
    if (!overlaps && !spans.contains(stream.id)) continue;
    BatchSpan& span = spans.try_emplace(stream.id, BatchSpan{position, position}).first->second;
    if (span.misses == kMostMisses) continue;
    span.misses = overlaps ? 0 : span.misses + 1;
    if (overlaps) span.last = position;
  }
  return spans;
}

std::string Framed(const v1::Batch& batch) {
  v1::Chunk chunk;
  *chunk.mutable_batch() = batch;
  return FrameChunk(chunk);
}

std::string HeadOf(uint64_t run_id, const ExcerptDraft& draft) {
  v1::Chunk segment;
  segment.mutable_segment()->set_format_version(kFormatVersion);
  segment.mutable_segment()->set_run_id(run_id);
  *segment.mutable_segment()->mutable_excerpt() = draft.description;
  v1::Chunk marks;
  *marks.mutable_history() = draft.marks;
  return FrameChunk(segment) + FrameChunk(marks);
}

class ExcerptCopier {
 public:
  ExcerptCopier(const RunIndex& index, uint64_t most_bytes, std::vector<ExcerptDraft>& drafts)
      : most_bytes_(most_bytes), drafts_(drafts) {
    std::vector<IndexedBatch> batches = index.batches;
    std::ranges::sort(batches, {}, [](const IndexedBatch& batch) {
      return Position(batch.place.file, batch.place.offset);
    });
    for (ExcerptDraft& draft : drafts) {
      spans_.push_back(SpansOf(index, batches, draft.description));
      draft.bytes = HeadOf(index.run_id, draft);
    }
  }

  void Take(const v1::Chunk& chunk, Position position) {
    // A segment restates all that its batches need.
    if (chunk.has_segment()) restatements_.clear();
    if (!chunk.has_batch()) return;
    Restatement& restatement = restatements_[chunk.batch().stream()];
    for (size_t i = 0; i < spans_.size(); ++i) {
      const auto span = spans_[i].find(chunk.batch().stream());
      if (span == spans_[i].end() || position < span->second.first || position > span->second.last)
        continue;
      if (position == span->second.first) {
        for (const v1::Batch& earlier : restatement.Batches()) drafts_[i].bytes += Framed(earlier);
      }
      drafts_[i].bytes += Framed(chunk.batch());
    }
    restatement.Observe(chunk.batch());
    GiveUpWhatDoesNotFit();
  }

 private:
  void GiveUpWhatDoesNotFit() {
    uint64_t bytes = 0;
    for (size_t i = 0; i < drafts_.size(); ++i) {
      if (bytes + drafts_[i].bytes.size() > most_bytes_) {
        drafts_[i].bytes = std::string();
        spans_[i].clear();
      }
      bytes += drafts_[i].bytes.size();
    }
  }

  const uint64_t most_bytes_;
  std::vector<ExcerptDraft>& drafts_;
  std::vector<std::map<uint64_t, BatchSpan>> spans_;  // By draft.
  std::map<uint64_t, Restatement> restatements_;      // By stream.
};

}  // namespace

void CopyExcerpts(const RunIndex& index, const std::vector<RunPart>& files, uint64_t most_bytes,
                  std::vector<ExcerptDraft>& drafts) {
  if (drafts.empty()) return;
  ExcerptCopier copier(index, most_bytes, drafts);
  for (size_t i = 0; i < files.size(); ++i) {
    const std::shared_ptr<const File> file = files[i].Open();
    for (uint64_t offset = files[i].extent().begin; file != nullptr;) {
      const std::optional<StoredChunk> stored = FindChunk(*file, offset, files[i].extent().end);
      if (!stored) break;
      copier.Take(stored->chunk, {i, stored->offset});
      offset = stored->end;
    }
  }
}

}  // namespace brick
