// What the metrics count for one rank of one run.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "collector/analysis/report/run_summary.h"

namespace brick {

// The label of what has no series of its own.
inline constexpr const char* kOtherSeries = "(other)";

// A name that fits a label.
std::string ShortLabel(const std::string& name);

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

struct RankCounters {
  // A rate misses what a series counted before its first sample, so most start at zero.
  RankCounters();

  // All but its devices. `factor` is what its traced work stands for, under a duty cycle.
  void Add(const RunSummary::Part& part, const Summary::Process& process, double factor,
           double elapsed_seconds);
  void AddDevice(const std::string& key, Summary::DeviceTime time, double factor);
  void AddUnexplainedIdle(const std::string& key, int64_t ns);

  std::map<std::string, int64_t> category_ns;
  std::map<std::string, int64_t> idle_ns;
  std::map<std::string, Summary::DeviceTime> devices;  // By key.
  TopSeries kernels;
  TopSeries bricks;
  StepTimes steps;
};

}  // namespace brick
