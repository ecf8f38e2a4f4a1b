// What the functions that make findings share.
#pragma once

#include <absl/functional/function_ref.h>

#include <cstdint>
#include <optional>
#include <set>
#include <string>

#include "collector/analysis/findings/findings.h"
#include "collector/analysis/summary/rows/suspects.h"

namespace brick {

// Time that is summed over the devices.
struct Finding {
  const char* id;
  Grounds grounds;
  int64_t saves_at_most_ns;
  std::string evidence;
  std::string place;  // May be empty.
  std::string fix;
  Sites sites = {};
  // What a replay changes for it. With no remedy, that is the one of its id.
  replay::Change change = {};
  std::vector<int32_t> ranks = {};  // If comparing them has shown whose fault it is.
};

struct Case : Evidence {
  // "12.3 ms (29% of the run)".
  std::string Cost(int64_t ns) const;
  // The steady steps of all processes. 0 if there are none.
  int64_t SteadySteps() const;
  Suspects Showing(Pattern pattern) const { return {source, pattern}; }
  // The change that takes this much from the kernels of each short name.
  replay::Change Shortening(const std::map<std::string, int64_t>& savings_ns) const;
  // Where the timed work that `is_chosen` was launched.
  Sites LaunchSites(absl::FunctionRef<bool(const Setup&, BrickId)> is_chosen) const;
  // The same for the kernels with these short names.
  Sites LaunchSites(const std::map<std::string, int64_t>& kernels) const;
  // All launches of the kernels with these short names.
  Grounds Launches(const std::map<std::string, int64_t>& kernels) const;
  // Advice in the program's own terms.
  std::string InPyTorch(const char* text, const char* otherwise = "") const {
    return is_pytorch ? text : otherwise;
  }

  const v1::Report& report;
  int64_t span_ns;
  bool is_pytorch;
  // The kernels, by recorded name, whose slowness a finding about their inside explains.
  std::set<std::string> explained_kernels = {};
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
// About ranks.
Found FindLateRank(const Case& run);
Found FindSlowLink(const Case& run);
Finding OfAHang(const v1::Report::Hang& hang);

// Those about what happens inside the longest kernels, which need their PTX.
std::vector<Finding> FindInsideKernels(const Case& run);

}  // namespace brick
