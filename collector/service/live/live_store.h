// The latest batches of a collector's processes, still compressed, and their division into epochs.
//
//   evicted | epoch | epoch | epoch | tail
//
// An epoch never changes, so it is analysed once. The tail is analysed for each view. A batch may
// be divided between several by the starts of its events, so each event is in exactly one, however
// late it comes.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "collector/trace/model/event_codec.h"
#include "collector/trace/run_index.h"

namespace brick {

inline constexpr int64_t kSecondNs = 1'000'000'000;

using SharedChunk = std::shared_ptr<const v1::Chunk>;

// One dictionary's definitions, or one process's details. Any thread may use it.
class ChunkLog {
 public:
  // `content` tells it from a restatement. Returns the bytes that it added.
  size_t Add(const std::string& content, v1::Chunk chunk);
  std::vector<SharedChunk> chunks() const;

 private:
  mutable std::mutex mutex_;
  std::vector<SharedChunk> chunks_;
  absl::flat_hash_set<size_t> hashes_;
  size_t bytes_ = 0;
};

struct LiveBatch {
  const v1::Batch& batch() const { return chunk->batch(); }

  SharedChunk chunk;
  std::shared_ptr<const ChunkLog> definitions;
  std::weak_ptr<const LiveBatch> previous;  // Of its process.
  uint64_t serial = 0;                      // Later batches have higher ones.
  int64_t arrived_ns = 0;
  size_t bytes = 0;
  // Filled by the first analysis that needs it.
  mutable std::once_flag decoded;
  mutable Correlations correlations;
};

struct Epoch {
  // The events of a batch that start in this time. The others are context.
  struct Piece {
    std::shared_ptr<const LiveBatch> batch;
    int64_t from_ns = INT64_MIN;
    int64_t to_ns = INT64_MAX;
  };

  int64_t number = 0;
  // On the collector's clock. Late events are older.
  int64_t begin_ns = 0;
  int64_t end_ns = INT64_MAX;
  std::vector<Piece> pieces;  // By arrival.
  size_t bytes = 0;           // Of the batches that end in it.
};

struct LiveStream {
  bool is_running() const { return indexed.progress.state() == v1::Progress::STATE_RUNNING; }

  // Its losses count from the last reset, which is `from_ns`.
  IndexedStream indexed;
  std::string run;
  uint64_t run_id = 0;
  int connections = 0;
  bool lacks_peers = false;  // The store has forgotten other processes of its run.
  // The first that it may have events in. Negative if another collector got its first batches.
  int64_t first_epoch = 0;
  std::map<std::string, uint64_t> lost_events;  // By reason, whatever the resets.
  std::shared_ptr<ChunkLog> details;            // Null once it has ended and its batches are gone.
};

// Any thread may use it, and none is kept waiting for more than a copy.
class LiveStore {
 public:
  struct Limits {
    size_t bytes = 64 << 20;
    size_t epoch_bytes = 128 << 10;
  };
  struct Losses {
    uint64_t work = 0;
    uint64_t host = 0;
    uint64_t by_cupti = 0;
    uint64_t launches = 0;  // With no work on record.
    uint64_t graph_launches = 0;
  };
  struct Snapshot {
    int64_t first_epoch() const { return epochs.empty() ? tail.number : epochs.front()->number; }

    std::vector<LiveStream> streams;  // By arrival, without those that ended before a reset.
    std::deque<std::shared_ptr<const Epoch>> epochs;
    Epoch tail;
    absl::flat_hash_map<std::string, SharedChunk> code;
    int64_t evicted_until_ns = INT64_MIN;
    uint64_t resets = 0;
    uint64_t changes = 0;
    bool is_flooded = false;                      // So the tail will become an epoch in a moment.
    std::map<std::string, uint64_t> lost_events;  // By reason, of all processes, ever.
  };

  explicit LiveStore(Limits limits) : limits_(limits) {}

  // A process that starts alone resets those of other runs.
  void Connect(uint64_t id, const v1::Process& process, const std::string& run, uint64_t run_id,
               int64_t now_ns);
  // `wall_ns` is the wall clock, which `now_ns` is without its steps.
  void Add(const v1::Batch& batch, int64_t now_ns, int64_t wall_ns);
  void Disconnect(uint64_t id);
  size_t Reset(int64_t pid, int64_t now_ns);

  // Moves all that has settled from the tail into an epoch.
  void Cut(int64_t now_ns);
  // With `for_counters`, resets are ignored.
  Snapshot Take(int64_t now_ns, bool for_counters = false);

 private:
  struct Stream {
    LiveStream shown;
    uint64_t serial = 0;
    bool is_hidden = false;
    Losses at_reset;
    int64_t clock_offset_ns = 0;  // For a process on this machine.
    uint32_t dictionary = 0;
    std::shared_ptr<ChunkLog> definitions;
    std::weak_ptr<const LiveBatch> latest;
  };

  std::string NameFor(const v1::Process& process, const std::string& run, uint64_t run_id) const;
  void AddEvents(Stream& stream, const v1::Batch& batch, int64_t now_ns);
  void ResetStream(Stream& stream, int64_t now_ns);
  bool IsFlooded() const;
  void CutIfDue(int64_t now_ns);
  void CutLocked(int64_t now_ns);
  void Evict();

  const Limits limits_;
  std::mutex mutex_;
  absl::flat_hash_map<uint64_t, Stream> streams_;
  Snapshot state_;  // Without `streams`.
  uint64_t last_serial_ = 0;
  int64_t cut_ns_ = 0;
  int64_t last_flood_ns_ = 0;  // The last cut for an epoch's size.
  int64_t flooded_until_ns_ = INT64_MIN;
  size_t bytes_ = 0;
  size_t bytes_since_cut_ = 0;
  size_t code_bytes_ = 0;
};

}  // namespace brick
