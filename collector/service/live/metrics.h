// Counters for Prometheus, from each epoch in turn.
//
// Each rank of each run has series of its own, which end a minute after it. The series with no run
// are the collector's: they have the time between jobs, and the losses of those that have ended.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "collector/service/live/part.h"
#include "collector/service/live/rank_counters.h"

namespace brick {

class MetricCounters {
 public:
  // Starts and ends series. It comes before Add and Text, each time with the latest snapshot.
  void Follow(const LiveStore::Snapshot& snapshot, int64_t now_ns);
  void Add(const LivePart& part, const LiveStore::Snapshot& snapshot, const Epoch& epoch);
  void AddMissed(int64_t epochs);
  // `processes` are those of the live view, and need no events.
  std::string Text(const LiveStore::Snapshot& snapshot, const RunReader& processes) const;

 private:
  using Losses = std::map<std::string, uint64_t>;  // By reason.
  struct Rank {
    RankCounters counters;
    std::map<uint64_t, Losses> losses;  // By stream.
    int64_t untimed = 0;
    int64_t active_ns = 0;  // When it last had a process.
    // These are of its connected processes.
    int64_t running = 0;
    int64_t paused = 0;
    int64_t overdue_since_ns = 0;
    double duty_factor = 1;
  };
  struct Device {
    std::string host;
    int64_t last_ns = INT64_MIN;
    std::string last_run = {};
  };

  std::string LabelsFor(const IndexedStream& stream) const;
  Rank& RankOf(uint64_t stream);
  void AddDevices(const LivePart& part, const LiveStore::Snapshot& snapshot);
  void CloseSeams(const LivePart& part, const LiveStore::Snapshot& snapshot);

  std::map<std::string, Rank> ranks_ = {{"", {}}};     // By their labels.
  absl::flat_hash_map<uint64_t, std::string> labels_;  // By stream.
  std::map<std::string, Device> devices_;              // By key.
  absl::flat_hash_map<uint64_t, StepSeams> seams_;     // By stream.
  std::optional<int64_t> counted_until_ns_;
  int64_t missed_epochs_ = 0;
  LivePart evidence_;  // Trust is judged on what the live view shows, which a reset clears.
  uint64_t resets_ = 0;
};

}  // namespace brick
