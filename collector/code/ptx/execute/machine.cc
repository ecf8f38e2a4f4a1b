#include "collector/code/ptx/execute/machine.h"

#include <algorithm>

namespace brick::ptx {
namespace {

constexpr size_t kMostGroups = 4;

Triple ThreadAt(uint32_t number, const Triple& block) {
  return {number % block[0], number / block[0] % block[1], number / block[0] / block[1]};
}

uint32_t ThreadsIn(const Triple& block) { return block[0] * block[1] * block[2]; }

bool JoinsLanes(const BasicBlock& block) {
  return std::ranges::any_of(block.instructions, [](const Instruction& one) {
    return one.op == Op::kShuffle || one.op == Op::kBallot || one.op == Op::kReduce;
  });
}

}  // namespace

Machine::Machine(const Program& program, const Flow& flow, const KernelLaunch& launch,
                 const BoundArguments& arguments, Budget& budget)
    : program_(program),
      flow_(flow),
      launch_{.grid = launch.grid, .block = launch.block, .cluster = launch.cluster},
      arguments_(arguments),
      budget_(budget),
      warp_(program, arguments, pass_, doubts_, budget),
      has_free_lanes_(std::ranges::none_of(flow.blocks, JoinsLanes)),
      pending_(flow.blocks.size()) {
  const Triple& cluster = program.cluster[0] != 0 ? program.cluster : launch.cluster;
  for (Register i = 0; i < 3; ++i) {
    warp_[kBlockSize + i] = Value::Uniform(launch.block[i]);
    warp_[kGridSize + i] = Value::Uniform(launch.grid[i]);
    warp_[kClusterSize + i] =
        cluster[i] != 0 ? Value::Uniform(cluster[i]) : Value{.cause = kNoClusterSize};
  }
  warp_[kLaneIndex].known = kAllLanes;
  for (size_t lane = 0; lane < kWarpSize; ++lane) warp_[kLaneIndex].lanes[lane] = lane;
  FindStarts();
}

void Machine::Regroup(uint32_t width) {
  flat_threads_ = uint64_t{launch_.grid[0]} * launch_.block[0];
  launch_.grid[0] = static_cast<uint32_t>((flat_threads_ + width - 1) / width);
  launch_.block[0] = width;
  budget_.Spend(width / 4);
  FindStarts();
}

void Machine::FindStarts() {
  starts_.clear();
  const uint32_t threads = ThreadsIn(launch_.block);
  for (uint32_t first = 0; first < threads; first += kWarpSize) {
    WarpStart& start = starts_.emplace_back();
    for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
      const Triple thread = ThreadAt(std::min(first + lane, threads - 1), launch_.block);
      for (size_t i = 0; i < 3; ++i) start.thread[i].lanes[lane] = thread[i];
      if (first + lane < threads) start.lanes |= 1U << lane;
    }
    for (Value& index : start.thread) {
      index.known = kAllLanes;
      index.is_uniform = std::ranges::count(index.lanes, index.lanes[0]) == kWarpSize;
    }
  }
  for (size_t warp = starts_.size() - 1; warp-- > 0;) LineUp(starts_[warp], starts_[warp + 1]);
}

void Machine::LineUp(WarpStart& start, const WarpStart& next) {
  bool continues = next.in_line > 1;
  if (start.lanes != next.lanes) return;
  for (size_t i = 0; i < 3; ++i) {
    const uint64_t step = next.thread[i].lanes[0] - start.thread[i].lanes[0];
    for (size_t lane = 0; lane < kWarpSize; ++lane) {
      if (next.thread[i].lanes[lane] - start.thread[i].lanes[lane] != step) return;
    }
    start.thread[i].SetSlope(kWarpAxis, static_cast<int64_t>(step));
    continues &= start.thread[i].slopes == next.thread[i].slopes;
  }
  start.in_line = continues ? next.in_line + 1 : 2;
}

absl::StatusOr<Pass> Machine::Run(const Blocks& blocks, std::vector<Carry>* carries) {
  pass_ = {};
  pass_.sweep.ListCarriesIn(carries);
  blocks_ = blocks;
  first_touch_ = first_request_ = 0;
  std::ranges::fill(pending_, 0);
  for (const Register i : {2U, 1U, 0U}) {
    warp_[kBlockIndex + i] = Value::Uniform(blocks.first[i]);
    warp_[kBlockIndex + i].SetSlope(pass_.sweep.Open(blocks.size[i]), blocks.stride[i]);
  }
  // Among neighboring blocks, the lanes that part would change from each to the next.
  const bool is_periodic = BlocksIn(blocks.stride) > 1 || flat_threads_ > 0;
  // The lanes of a request must stay together.
  const size_t most_groups =
      has_free_lanes_ && is_periodic && program_.requests.empty() ? kMostGroups : 1;
  for (uint64_t warp = 0; warp < starts_.size() && !is_stopped();) {
    warp += Along(starts_[warp].in_line, [&](size_t) { RunWarp(warp, most_groups); });
    pass_.footprint.Tidy(0, budget_);
  }
  if (!status_.ok()) return status_;
  if (budget_.is_spent()) return absl::ResourceExhaustedError("");
  pass_.footprint.Coalesce(0, budget_);
  return std::move(pass_);
}

// Returns the lanes that have a thread.
Mask Machine::StartWarp(uint64_t warp) {
  const WarpStart& start = starts_[warp];
  warp_.Reset();
  for (Register i = 0; i < 3; ++i) warp_[kThreadIndex + i] = start.thread[i];
  warp_[kWarpIndex] = Value::Uniform(warp);
  warp_[kWarpIndex].SetSlope(kWarpAxis, 1);
  if (flat_threads_ == 0) return start.lanes;

  // The kernel adds the two, so the thread's index can be the whole of it.
  warp_[kBlockIndex] = Value::Uniform(0);
  Value& index = warp_[kThreadIndex];
  const uint32_t width = launch_.block[0];
  index.SetSlope(GridAxis(0), int64_t{width} * blocks_.stride[0]);
  Mask lanes = 0;
  Room room;
  for (size_t lane = 0; lane < kWarpSize; ++lane) {
    index.lanes[lane] += uint64_t{width} * blocks_.first[0];
    if (index.lanes[lane] >= flat_threads_) continue;
    lanes |= 1U << lane;
    room.up = flat_threads_ - 1 - index.lanes[lane];
  }
  pass_.sweep.Confine(index.slopes, index.moving, room);
  return lanes & start.lanes;
}

// A register has one slope for all lanes. If some need another, as where two buffers are joined, it
// starts again with those as a group of their own.
void Machine::RunWarp(uint64_t warp, size_t most_groups) {
  const Sweep before = pass_.sweep;
  std::array<Mask, kMostGroups> groups = {starts_[warp].lanes};
  for (size_t count = 1, group = 0; group < count && !is_stopped();) {
    Send(0, StartWarp(warp) & groups[group]);
    RunBlocks(0, flow_.exit());
    const Mask apart = std::exchange(pass_.apart, 0) & groups[group];
    if (count == most_groups || apart == 0 || apart == groups[group]) {
      ++group;
      continue;
    }
    groups[std::exchange(group, 0)] &= ~apart;
    groups[count++] = apart;
    pass_.sweep = before;
    pass_.tally = {};
    pass_.footprint.DropFrom(first_touch_);
  }
  if (!is_tracing_) return;
  budget_.Spend(2 * (pass_.footprint.size() - first_touch_));
  pass_.footprint.DropReadsBack(first_touch_);
}

Mask Machine::PendingIn(uint32_t begin, uint32_t end) {
  budget_.Spend((end - begin) / 64);
  Mask lanes = 0;
  for (uint32_t i = begin; i < end; ++i) lanes |= pending_[i];
  return lanes & focus_;
}

void Machine::RunBlocks(uint32_t begin, uint32_t end) {
  budget_.Spend((end - begin) / 16);
  for (uint32_t i = begin; i < end && !is_stopped();) {
    if (const uint32_t loop_end = flow_.blocks[i].loop_end; loop_end != 0) {
      RunLoop(i);
      i = loop_end;
    } else {
      RunBlock(i++);
    }
  }
}

void Machine::RunBlock(uint32_t index) {
  const Mask lanes = pending_[index] & focus_;
  if (lanes == 0) return;
  pending_[index] &= ~lanes;
  const BasicBlock& block = flow_.blocks[index];
  budget_.Spend(1 + block.instructions.size());
  for (const Instruction& instruction : block.instructions) warp_.Execute(instruction, lanes);
  if (block.condition == kNoRegister) return Send(block.next, lanes);
  const Value& condition = warp_[block.condition];
  const Mask holds = condition.Truth();
  Send(block.taken, lanes & holds);
  Send(block.next, lanes & condition.known & ~holds);
  if (const Mask unknown = lanes & ~condition.known; unknown != 0) {
    BranchOnUnknown(index, unknown, condition.cause != 0 ? condition.cause : uint8_t{kNotModeled});
  }
}

void Machine::Send(uint32_t to, Mask lanes) {
  if (lanes == 0 || to == join_ || to == flow_.exit()) return;
  const BasicBlock& block = flow_.blocks[to];
  if (block.join != kNoBlock) {
    pending_[to] |= lanes;
  } else if (nested_sides_ == 0) {
    status_.Update(absl::InvalidArgumentError(
        block.may_trap ? "the kernel traps with these arguments" : "an endless loop"));
  }
}

}  // namespace brick::ptx
