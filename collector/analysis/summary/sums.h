// Counts events, and sums time by setup, kernel, brick and call.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <span>
#include <utility>

#include "collector/analysis/summary/scan.h"
#include "collector/base/id_map.h"

namespace brick {

// A copy that holds its calling thread until it is done. `returns_after` is whether its call did.
bool IsBlockingCopy(const v1::Shape& shape, absl::string_view call, bool returns_after);
bool IsBlockingCopy(const Walk& walk, const WorkRow& work);

class Sums {
 public:
  // Where a site's work is counted.
  struct Site {
    Summary::WorkKey key;
    Summary::Work* work = nullptr;
    KernelTimes* kernel = nullptr;
  };

  explicit Sums(Scan& scan) : scan_(scan) {}

  // For routine rows.
  void AddEach(std::span<const HostRow> rows, const Stretches::Place& place);
  void AddRange(const HostRow& range, const Stretches::Place& place);
  void AddCall(const HostRow& call, const Stretches::Place& place);
  void AddReplayed(const WorkTotals& totals);
  // The rest are only for timed work that is placed.
  Site Describe(const WorkSite& site, const Stretches::Place& place);
  void AddTransfer(const WorkRow& work, const Stretches::Place& place);
  static void Add(const WorkTotals& totals, const Site& site);

 private:
  void CountCall(const HostRow& call, const Stretches::Place& place);
  Tally& RangesOf(uint32_t brick, const Stretches::Place& place);

  Scan& scan_;
  absl::flat_hash_map<std::pair<uint64_t, uint64_t>, SetupId> setups_;  // By shape and invocation.
  IdMap<RememberedRow<Summary::Calls>> calls_;                          // By the id of their name.
  IdMap<RememberedRow<Tally>> ranges_;                                  // By brick.
};

}  // namespace brick
