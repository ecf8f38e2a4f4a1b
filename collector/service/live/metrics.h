// Counters for Prometheus, from each epoch in turn.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "collector/service/live/part.h"

namespace brick {

// Keeps a series for the few names with the most recent time, and one for all others. A name that
// loses its place disappears, so that each series only grows and their rates add up to the whole.
class TopSeries {
 public:
  struct Counts {
    double seconds = 0;
    int64_t calls = 0;
  };

  // What an epoch added, and how long after the last it ended.
  void Add(const std::map<std::string, Counts>& added, double elapsed_seconds);
  const std::map<std::string, Counts>& series() const { return series_; }

 private:
  std::map<std::string, Counts> series_;
  std::map<std::string, double> recent_seconds_;  // Of the leading names, named or not.
};

class MetricCounters {
 public:
  MetricCounters();

  void Add(const LivePart& part, const LiveStore::Snapshot& snapshot, const Epoch& epoch);
  void AddMissed(int64_t epochs);
  // Trust is judged on what the live view shows, which a reset or a new job clears.
  void FollowResets(uint64_t resets);
  // `processes` are those of the live view, and need no events.
  std::string Text(const LiveStore::Snapshot& snapshot, const RunReader& processes) const;

 private:
  struct Device {
    std::string host;
    Summary::DeviceTime time;
    int64_t last_ns = INT64_MIN;
  };

  void AddDevices(const LivePart& part, const LiveStore::Snapshot& snapshot);
  void AddWork(const Summary& summary, double factor, double elapsed_seconds);

  std::map<std::string, int64_t> category_ns_;
  std::map<std::string, int64_t> idle_ns_;
  std::map<std::string, Device> devices_;  // By key.
  TopSeries kernels_;
  TopSeries bricks_;
  StepTimes steps_;
  std::optional<int64_t> counted_until_ns_;
  int64_t missed_epochs_ = 0;
  int64_t untimed_ = 0;
  LivePart evidence_;
  uint64_t resets_ = 0;
};

}  // namespace brick
