// Adds up the blocks of a launch.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <map>

#include "collector/ptx/budget.h"
#include "collector/ptx/footprint.h"
#include "collector/ptx/machine.h"
#include "collector/ptx/tally.h"

namespace brick::ptx {

// Midi and macro bytes are without those at unknown addresses, which the tally has.
struct Work {
  void Add(const Work& other, double times) {
    tally.Add(other.tally, times);
    midi.Add(other.midi, times);
    is_sampled |= other.is_sampled;
  }

  Tally tally = {};
  Range midi = {};
  Range macro = {};
  bool is_sampled = false;
};

// Covers the grid with regions of blocks that do the same work. If there are too many regions for
// the budget, it samples blocks instead.
absl::StatusOr<Work> CountGrid(Machine& machine, const Triple& grid, Budget& budget);

// `covered` is the work of the blocks counted so far, and `touched` their footprint.
Work SampleGrid(Machine& machine, const Triple& grid, const Work& covered, Footprint touched,
                Budget& budget);

inline double BlocksIn(const Triple& size) { return 1.0 * size[0] * size[1] * size[2]; }

Range SumOf(const std::map<Stream, Footprint::Extent>& streams);

// Point `n` of a sequence that fills `size` evenly from its first few points on.
Triple EvenPoint(uint64_t n, const Triple& size);

}  // namespace brick::ptx
