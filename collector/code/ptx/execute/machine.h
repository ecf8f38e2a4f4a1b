// Takes the warps of a thread block through the control flow.
#pragma once

#include <absl/container/node_hash_map.h>
#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include <array>
#include <cstdint>
#include <utility>
#include <vector>

#include "collector/code/ptx/arguments.h"
#include "collector/code/ptx/execute/blocks.h"
#include "collector/code/ptx/execute/budget.h"
#include "collector/code/ptx/execute/warp.h"
#include "collector/code/ptx/launch.h"
#include "collector/code/ptx/lower/flow.h"

namespace brick::ptx {

class Machine {
 public:
  Machine(const Program& program, const Flow& flow, const KernelLaunch& launch,
          const BoundArguments& arguments, Budget& budget);
  // For the same launch, with a part of its code.
  Machine(const Machine& whole, const Flow& part)
      : Machine(whole.program_, part, whole.launch_, whole.arguments_, whole.budget_) {
    is_tracing_ = whole.is_tracing_;
  }

  // Runs the first of the blocks. The pass's sweep says how many from there do the same work, and
  // its footprint drifts along them. ResourceExhausted if the budget runs out.
  absl::StatusOr<Pass> Run(const Blocks& blocks, std::vector<Carry>* carries = nullptr);
  // From now on the footprint is all that the blocks take from memory and may leave there, even in
  // loops of unknown length, and the tally means nothing.
  void Trace() { is_tracing_ = true; }
  // For a flat index (rows.h): makes the blocks `width` threads wide, with as many threads in all.
  void Regroup(uint32_t width);

  const Program& program() const { return program_; }
  const Flow& flow() const { return flow_; }
  const KernelLaunch& launch() const { return launch_; }
  // No lane needs another's values.
  bool has_free_lanes() const { return has_free_lanes_; }
  Doubts& doubts() { return doubts_; }

 private:
  struct WarpStart {
    std::array<Value, 3> thread = {};
    Mask lanes = 0;
    uint32_t in_line = 1;  // How many warps from this one have evenly spaced thread indices.
  };

  // The blocks between a branch and its join.
  struct Region {
    std::vector<Register> written = {};
    std::vector<uint32_t> requests = {};
    Tally unlimited = {};  // On every meter that it has work for.
    uint32_t begin = kNoBlock;
    uint32_t end = 0;
    bool stores_private = false;
    bool is_cyclic = false;  // It leads back to the branch.
  };

  bool is_stopped() const { return !status_.ok() || budget_.is_spent(); }

  // Opens an axis, calls `body`, which may shorten it, and counts that work for its whole length.
  template <typename Body>
  uint64_t Along(uint64_t length, Body body) {
    const Tally before = std::exchange(pass_.tally, {});
    const size_t outer_first_touch = std::exchange(first_touch_, pass_.footprint.size());
    const size_t outer_first_request = std::exchange(first_request_, pass_.requests.size());
    const size_t axis = pass_.sweep.Open(length);
    body(axis);
    length = pass_.sweep.length(axis);
    pass_.sweep.Close();
    budget_.Spend(4 + (pass_.footprint.size() - first_touch_) * (length > 1 ? 2 : 1) / 2);
    pass_.footprint.Fold(first_touch_, axis, length);
    first_touch_ = outer_first_touch;
    pass_.requests.Fold(std::exchange(first_request_, outer_first_request), axis, length);
    const Tally once = std::exchange(pass_.tally, before);
    pass_.tally.Add(once, static_cast<double>(length));
    return length;
  }

  static void LineUp(WarpStart& start, const WarpStart& next);
  void FindStarts();
  Mask StartWarp(uint64_t warp);
  void RunWarp(uint64_t warp, size_t most_groups);
  Mask PendingIn(uint32_t begin, uint32_t end);
  void RunBlocks(uint32_t begin, uint32_t end);
  void RunBlock(uint32_t index);
  void Send(uint32_t to, Mask lanes);

  // In loops.cc.
  void RunLoop(uint32_t head);
  void RunIteration(uint32_t head);
  uint64_t RunIterations(uint32_t head, Mask lanes);

  // In branches.cc.
  void BranchOnUnknown(uint32_t index, Mask lanes, uint8_t cause);
  void RunBothSides(uint32_t index, const Region& region, Mask lanes, uint8_t cause);
  void RunAnyIteration(uint32_t index, const Region& region, Mask lanes, uint8_t cause);
  void Forget(const Region& region, Mask lanes, uint8_t cause);
  const Region& RegionOf(uint32_t index);

  const Program& program_;
  const Flow& flow_;
  KernelLaunch launch_;  // Without its arguments.
  const BoundArguments& arguments_;
  Budget& budget_;
  Pass pass_;
  Doubts doubts_;
  Warp warp_;
  absl::Status status_;
  bool has_free_lanes_;
  bool is_tracing_ = false;
  uint64_t flat_threads_ = 0;  // Along x, if they are regrouped.
  Blocks blocks_;
  std::vector<WarpStart> starts_;
  std::vector<Mask> pending_;  // The lanes that wait at each block.
  // On one side of a branch on data, only its lanes run, and only until its join.
  Mask focus_ = kAllLanes;
  uint32_t join_ = kNoBlock;
  size_t nested_sides_ = 0;
  std::vector<uint32_t> open_exits_;  // The branches that RunAnyIteration is running from.
  size_t first_touch_ = 0;            // Of the innermost axis.
  size_t first_request_ = 0;          // The same.
  absl::node_hash_map<uint32_t, Region> regions_;
  // For each loop, what its carried registers last changed by in one iteration.
  absl::node_hash_map<uint32_t, std::vector<int64_t>> steps_;
};

}  // namespace brick::ptx
