// Branches on unknown values. Both sides are run, and the work lies between theirs. If the branch
// ends a loop, the lanes go straight to its join, and the work has no upper limit.
#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "collector/code/ptx/execute/machine.h"

namespace brick::ptx {
namespace {

// Each side that is being run keeps a copy of the registers that it may write.
constexpr size_t kMaxNestedSides = 48;
constexpr size_t kMaxSavedRegisters = 100'000;

void MarkUnlimited(const Instruction& instruction, Tally& tally) {
  const auto mark = [&](uint8_t meter) { tally.meters[meter].high = kUnlimited; };
  const bool is_obstacle = instruction.op == Op::kObstacle;
  if (instruction.op == Op::kCount) mark(instruction.variant);
  const bool counts_accesses =
      instruction.op == Op::kCount && instruction.variant == kRequestedBytes;
  if (instruction.op == Op::kAccess || counts_accesses || is_obstacle) {
    mark(kScatteredBytes);
    mark(kRequestedBytes);
  }
  if ((instruction.op == Op::kAccess && (instruction.variant & kThroughRegisters) != 0) ||
      (is_obstacle && (instruction.variant & kHidesMicro) != 0)) {
    mark(kMicroBytes);
  }
  if (is_obstacle && (instruction.variant & kHidesFlops) != 0) {
    mark(FlopMeter(Precision::kOther, false));
  }
}

// Keeps the lanes on which both sides agree.
void Merge(const Value& other, Mask lanes, Axes live, uint8_t cause, Value& value) {
  Mask same = other.known & value.known & lanes;
  if (((other.astray_axes | value.astray_axes) & live) != 0) same &= ~(other.astray | value.astray);
  if (value.Disagreement(other, live) != 0) same = 0;
  for (const size_t lane : Bits(same)) {
    if (((value.lanes[lane] ^ other.lanes[lane]) & value.type.mask()) != 0) same &= ~(1U << lane);
  }
  if (same != lanes) value.Forget(lanes & ~same, cause);
}

}  // namespace

const Machine::Region& Machine::RegionOf(uint32_t index) {
  const auto [entry, is_new] = regions_.try_emplace(index);
  Region& region = entry->second;
  if (!is_new) return region;
  const BasicBlock& branch = flow_.blocks[index];
  absl::flat_hash_set<uint32_t> seen = {branch.join, kNoBlock};
  for (std::vector<uint32_t> unvisited = {branch.taken, branch.next}; !unvisited.empty();) {
    const uint32_t at = unvisited.back();
    unvisited.pop_back();
    if (!seen.insert(at).second || flow_.blocks[at].join == kNoBlock) continue;
    const BasicBlock& block = flow_.blocks[at];
    budget_.Spend(2 + 2 * block.instructions.size());
    region.is_cyclic |= at <= index;
    region.begin = std::min(region.begin, at);
    region.end = std::max(region.end, at + 1);
    for (const Instruction& instruction : block.instructions) {
      if (instruction.out != kNoRegister) region.written.push_back(instruction.out);
      if (instruction.op == Op::kRequest)
        region.requests.push_back(static_cast<uint32_t>(instruction.origins));
      region.stores_private |= instruction.op == Op::kStorePrivate;
      MarkUnlimited(instruction, region.unlimited);
    }
    unvisited.insert(unvisited.end(), {block.taken, block.next});
  }
  std::ranges::sort(region.written);
  region.written.erase(std::unique(region.written.begin(), region.written.end()),
                       region.written.end());
  return region;
}

void Machine::BranchOnUnknown(uint32_t index, Mask lanes, uint8_t cause) {
  const BasicBlock& branch = flow_.blocks[index];
  // The launch did end, so a check that would have trapped has passed.
  if (flow_.blocks[branch.taken].join == kNoBlock) return Send(branch.next, lanes);
  if (flow_.blocks[branch.next].join == kNoBlock) return Send(branch.taken, lanes);

  // They have been once round the loop, and are already on their way to its join.
  if (std::ranges::count(open_exits_, index) > 0) return;

  const Region& region = RegionOf(index);
  const bool has_work =
      std::ranges::any_of(region.unlimited.meters, [](Range meter) { return meter.high > 0; });
  if (region.is_cyclic || nested_sides_ == kMaxNestedSides ||
      (nested_sides_ + 1) * region.written.size() > kMaxSavedRegisters) {
    if (has_work) (region.is_cyclic ? doubts_.loops : doubts_.branches) |= cause;
    pass_.tally.Add(region.unlimited, 1);
    for (const uint32_t request : region.requests) pass_.requests.AddUnknown(request);
    if (is_tracing_ && has_work) RunAnyIteration(index, region, lanes, cause);
    Forget(region, lanes, cause);
  } else if (region.end > 0) {
    if (has_work) doubts_.branches |= cause;
    RunBothSides(index, region, lanes, cause);
  }
  Send(branch.join, lanes);
}

void Machine::Forget(const Region& region, Mask lanes, uint8_t cause) {
  budget_.Spend(2 + region.written.size() / 8);
  for (const Register r :
       region.stores_private ? warp_.WithLocalMemory(region.written) : region.written) {
    warp_[r].Forget(lanes, cause);
  }
}

// With all that the loop writes unknown, one iteration stands for any. The addresses that are known
// all the same are those that every iteration has.
void Machine::RunAnyIteration(uint32_t index, const Region& region, Mask lanes, uint8_t cause) {
  if (nested_sides_ == kMaxNestedSides) return status_.Update(absl::ResourceExhaustedError(""));
  const BasicBlock& branch = flow_.blocks[index];
  const Mask outer_focus = std::exchange(focus_, lanes);
  const uint32_t outer_join = std::exchange(join_, branch.join);
  const Warp::Side outer_side = std::exchange(warp_.side(), {lanes, warp_.side().depth + 1});
  ++nested_sides_;
  open_exits_.push_back(index);
  for (const uint32_t start : {branch.taken, branch.next}) {
    Forget(region, lanes, cause);
    Send(start, lanes);
    RunBlocks(region.begin, region.end);
  }
  open_exits_.pop_back();
  --nested_sides_;
  warp_.side() = outer_side;
  join_ = outer_join;
  focus_ = outer_focus;
}

void Machine::RunBothSides(uint32_t index, const Region& region, Mask lanes, uint8_t cause) {
  const BasicBlock& branch = flow_.blocks[index];
  const auto written = [&] {
    return region.stores_private ? warp_.WithLocalMemory(region.written) : region.written;
  };
  const auto run = [&](uint32_t start) {
    Send(start, lanes);
    RunBlocks(index + 1, region.end);
    return std::exchange(pass_.tally, {});
  };
  const Tally tally_before = std::exchange(pass_.tally, {});
  const Mask outer_focus = std::exchange(focus_, lanes);
  const uint32_t outer_join = std::exchange(join_, branch.join);
  const Warp::Side outer_side = std::exchange(warp_.side(), {lanes, warp_.side().depth + 1});
  ++nested_sides_;

  std::vector<Value> other;
  for (const Register r : written()) other.push_back(warp_[r]);
  budget_.Spend(6 + 2 * other.size());
  const size_t first_touch = pass_.footprint.size();
  const Tally first = run(branch.taken);
  const size_t second_touch = pass_.footprint.size();
  std::vector<Register> registers = written();
  other.resize(registers.size());
  for (size_t i = 0; i < registers.size(); ++i) std::swap(other[i], warp_[registers[i]]);
  const Tally second = run(branch.next);
  if (is_tracing_) pass_.footprint.JoinSides(first_touch, second_touch, warp_.side().depth);
  registers = written();
  other.resize(registers.size());
  for (size_t i = 0; i < registers.size(); ++i) {
    Merge(other[i], lanes, pass_.sweep.live(), cause, warp_[registers[i]]);
  }

  // Each lane picks its own side. If their work differs, the sums for a side do not bound the mix.
  const bool is_uneven = warp_.side().is_uneven;
  pass_.tally = tally_before;
  for (size_t i = 0; i < kMeters; ++i) {
    const Range a = first.meters[i];
    const Range b = second.meters[i];
    pass_.tally.meters[i].Add(is_uneven ? Range{0, a.high + b.high}
                                        : Range{std::min(a.low, b.low), std::max(a.high, b.high)});
  }
  --nested_sides_;
  warp_.side() = {outer_side.lanes, outer_side.depth,
                  outer_side.is_uneven || is_uneven || lanes != outer_side.lanes};
  join_ = outer_join;
  focus_ = outer_focus;
}

}  // namespace brick::ptx
