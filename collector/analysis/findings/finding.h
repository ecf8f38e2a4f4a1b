// What the functions that make findings share.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "collector/analysis/findings/findings.h"
#include "collector/analysis/summary/rows/suspects.h"

namespace brick {

// Time that is summed over the devices.
struct Finding {
  const char* id;
  int64_t saves_at_most_ns;
  std::string evidence;
  std::string place;  // May be empty.
  std::string fix;
  // What a replay changes for it. With no remedy, that is the one of its id.
  replay::Change change = {};
};

struct Case : Evidence {
  // "12.3 ms (29% of the run)".
  std::string Cost(int64_t ns) const;
  // The steady steps of all processes. 0 if there are none.
  int64_t SteadySteps() const;
  Suspects Showing(Pattern pattern) const { return {source, pattern}; }
  // The change that takes this much from the kernels of each short name.
  replay::Change Shortening(const std::map<std::string, int64_t>& savings_ns) const;
  // Advice in the program's own terms.
  std::string InPyTorch(const char* text, const char* otherwise = "") const {
    return is_pytorch ? text : otherwise;
  }

  const v1::Report& report;
  int64_t span_ns;
  bool is_pytorch;
};

using Found = std::optional<Finding>;

// Each gives a finding of any size, or nothing.

// About idle time.
Found FindWarmUp(const Case& run);
Found FindCompilation(const Case& run);
Found FindInputPipeline(const Case& run);
Found FindLaunchBound(const Case& run);
Found FindHostStalls(const Case& run);
Found FindSyncs(const Case& run);
Found FindAllocations(const Case& run);

// About the GPU's own work.
Found FindCopies(const Case& run);
Found FindMigrations(const Case& run);
Found FindDeviceCopies(const Case& run);
Found FindLayoutConversions(const Case& run);
Found FindUnfusedChains(const Case& run);
Found FindFusibleChains(const Case& run);
Found FindUnfusedNorms(const Case& run);
Found FindUnfusedAttention(const Case& run);
Found FindPlainMath(const Case& run);
Found FindMisaligned(const Case& run);
Found FindSmallGrids(const Case& run);
Found FindSmallBlocks(const Case& run);
Found FindFarBelowRoof(const Case& run);
Found FindExposedCommunication(const Case& run);
Found FindLateRank(const Case& run);

}  // namespace brick
