// Watches the work on each stream for the patterns that findings are about.
#pragma once

#include <absl/container/node_hash_map.h>

#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "collector/analysis/join/work_identity.h"
#include "collector/analysis/summary/cover.h"
#include "collector/analysis/summary/kernel_faults.h"
#include "collector/analysis/summary/scan.h"
#include "collector/base/recent.h"

namespace brick {

class PatternFinder {
  // Who is suspected of a pattern.
  struct Work {
    std::optional<KernelId> kernel;
    BrickId brick;
    int64_t stack = 0;
  };
  struct Stream;
  struct Overlaps;
  struct Syncs;

 public:
  struct Site {
    const v1::Device* device = nullptr;
    Overlaps* overlaps = nullptr;
    double few_blocks = 0;  // Its grid's, if they leave half of the SMs empty.
    Category kind = Category::kOther;
    bool is_kernel = false;
    bool is_with_host = false;
    // The rest is for placed work.
    Syncs* syncs = nullptr;
    bool is_suspect = false;  // Of a pattern that needs no look at its neighbours.
    Stream* stream = nullptr;
    Work work = {};
    KernelFaults faults = {};
    double few_threads = 0;  // Its block's, if they leave a part of each warp empty.
    Tally* chain = nullptr;
  };

  // It is told of each piece of work that is counted for a pattern.
  using Listener = std::function<void(Pattern pattern, const WorkIdentity& work)>;

  // The listener may be empty.
  PatternFinder(Scan& scan, Listener listener)
      : scan_(scan),
        listener_(std::move(listener)),
        downloads_(scan.bounds.size()),
        syncs_(scan.bounds.size()) {}

  void AddSync(const HostRow& call);
  // The rest are only for timed work whose shape is not lost.
  Site Describe(const WorkSite& from);
  void AddInOrder(const WorkRow& work, PatternSums& sums, const Site& site);
  void AddPlaced(const WorkTotals& totals);
  // These two are for placed work.
  void AddKernel(const WorkRow& work, const Stretches::Place& place, Site& site);
  void AddPlacedCopy(const WorkRow& work, const Stretches::Place& place, const Site& site);

 private:
  struct Stream {
    std::optional<Work> lone_link;  // Of a chain that has no second yet.
    bool is_in_chain = false;
    int64_t syncs = 0;  // Those of its process before its last kernel's launch.
    int64_t longest_link_ns = 0;
    // What has come since a matmul, for as long as that may be an attention's.
    bool follows_matmul = false;
    std::vector<std::pair<Work, int64_t>> after_matmul;
    bool has_softmax = false;
    // Only for a listener: the work in `lone_link`, and in `after_matmul`.
    WorkIdentity lone_identity;
    std::vector<WorkIdentity> identities_after_matmul;
  };

  // Calls are seen before the work that was launched ahead of them.
  struct Syncs {
    std::deque<int64_t> pending_ns;
    int64_t passed = 0;
  };

  struct Overlaps {
    Cover busy;
    Cover busy_but_for_host_copies;
    Cover kernels;
    Cover kernels_but_for_small_grids;
    int64_t kernel_end_ns = INT64_MIN;
    int64_t kernel_ns = 0;  // Of the kernel that ends then, until a migration is seen inside it.
  };

  KernelFaults FaultsOf(uint32_t kernel);
  Tally& RowOf(Pattern pattern, const Work& work, const Stretches::Place& place);
  void Count(Pattern pattern, const WorkRow& work, int64_t ns, const Stretches::Place& place,
             const Site& site);
  static int64_t SyncsBefore(const WorkRow& work, Syncs& syncs);
  void AddSuspect(const WorkRow& work, const Stretches::Place& place, const Site& site);
  void FollowChain(const WorkRow& work, const Stretches::Place& place, Site& site);
  void FollowAttention(const WorkRow& work, const Stretches::Place& place, const Site& site);
  void AddSmallGrid(const WorkRow& work, const Stretches::Place& place, const Site& site);
  void AddOverlaps(const WorkRow& work, PatternSums& sums, const Site& site, bool is_small_grid);
  void AddHostCopy(const WorkRow& work, Overlaps& overlaps, PatternSums& sums);
  void FollowRoundTrips(const WorkRow& work, bool is_alone, PatternSums& sums);

  Scan& scan_;
  Listener listener_;
  Recent<4, Tally*> rows_;
  size_t stacks_ = 0;  // How many suspects have one.
  absl::node_hash_map<const DeviceTable::Device*, Overlaps> overlaps_;
  std::vector<std::optional<KernelFaults>> faults_;
  absl::node_hash_map<std::tuple<size_t, uint32_t, uint32_t>, Stream> streams_;
  struct Download {
    int64_t bytes;
    int64_t end_ns;
  };
  std::vector<std::deque<Download>> downloads_;  // Each process's latest.
  std::vector<Syncs> syncs_;                     // By process.
};

}  // namespace brick
