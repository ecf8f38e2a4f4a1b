// Gives each kernel its share of its operator's work. The others are left to their PTX.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>
#include <absl/container/node_hash_map.h>

#include <deque>
#include <tuple>
#include <vector>

#include "collector/analysis/roofline/shape_work.h"
#include "collector/analysis/summary/sums.h"

namespace brick {

class Operators {
 public:
  Operators(Scan& scan, const StatedPeaks& peaks) : scan_(scan), peaks_(peaks) {}

  // Whether no operator can give the work of a site's kernels.
  static bool IsPlain(const WorkSite& site) {
    return site.operands == OperandTable::kNone && site.shape->kind != Category::kCommunication;
  }
  // Only for a timed kernel that is not plain.
  void Add(const WorkRow& work, const Sums::Site& sums) {
    if (!AddToItsCall(work, sums.key)) sums.work->by_ptx += {1, work.exclusive_ns()};
  }
  void Finish();

 private:
  struct Run {
    Summary::WorkKey key;
    int64_t start_ns;
    int64_t ns;
  };
  using Runs = absl::InlinedVector<Run, 2>;  // The kernels of one call.
  struct Meaning {
    std::optional<Operation> operation;
    std::optional<Collective> collective;
    std::optional<DeclaredWork> declared;
  };
  // What follows from a setup on its device.
  struct Placed {
    const RoofedDevice* device = nullptr;
    Launches launches;
  };
  using Call =
      std::tuple<size_t, int64_t, uint32_t, int64_t>;  // Process, thread, operands, number.

  // Returns false if it has no operator that gives its work.
  bool AddToItsCall(const WorkRow& work, const Summary::WorkKey& key);
  const Placed& PlacedOf(size_t process, SetupId id);
  const Meaning& MeaningOf(uint32_t operands);
  const KernelTraits& TraitsOf(uint32_t kernel);
  void CloseOldestCall();

  Scan& scan_;
  const StatedPeaks peaks_;
  absl::node_hash_map<std::pair<size_t, uint32_t>, RoofedDevice> devices_;  // By process.
  absl::node_hash_map<std::pair<size_t, uint32_t>, Placed> placed_;         // The same.
  absl::node_hash_map<uint32_t, Meaning> meanings_;
  absl::node_hash_map<uint32_t, KernelTraits> traits_;
  // An operator's kernels may come between those of others, on several streams.
  absl::flat_hash_map<Call, Runs> open_calls_;
  std::deque<Call> call_order_;
};

}  // namespace brick
