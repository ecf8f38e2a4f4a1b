// Finds the steps of the wall clock that are still in a run's times, from its monotonic readings.
//
// A relay takes out the steps that happen while its process runs. Two kinds are left: those in runs
// of the first release, and those that came before a process started, while an earlier one ran.
#pragma once

#include <cstdint>
#include <vector>

namespace brick {

struct IndexedStream;

struct ClockReading {
  int64_t monotonic_ns = 0;
  int64_t realtime_ns = 0;
};

// `readings` is by stream. Sets each stream's `clock`, and makes the times of its progress steady.
void FindClockSteps(std::vector<std::vector<ClockReading>> readings,
                    std::vector<IndexedStream>& streams);

}  // namespace brick
