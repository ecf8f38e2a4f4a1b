// A loop is an axis of the sweep if its iterations are copies of each other. The guess is that each
// carried register changes by what it did last time. One iteration with those slopes then proves by
// induction how long that goes on, if it ends with the same slopes, one step further.
#include <algorithm>

#include "collector/code/ptx/execute/machine.h"

namespace brick::ptx {
namespace {

// After this many iterations that stood only for themselves, it tries less and less often.
constexpr int kPatience = 8;

// Learns `step` for the next time, and returns whether the guess held.
bool HasStepped(const Value& before, const Value& after, Mask lanes, Axes live, int64_t& step) {
  const Mask known = before.known & after.known & lanes;
  const bool stays_known = ((before.known ^ after.known) & lanes) == 0;
  if (known == 0) return stays_known;
  const size_t first = *Bits(known);
  const uint64_t change = after.type.Signed().Extend(after.lanes[first] - before.lanes[first]);
  uint64_t differences = 0;
  for (const size_t lane : Bits(before.is_uniform && after.is_uniform ? 0 : known)) {
    differences |= after.lanes[lane] - before.lanes[lane] - change;
  }
  // A predicate has no slope.
  const int64_t guess = std::exchange(step, after.type.bits > 1 ? static_cast<int64_t>(change) : 0);
  return stays_known && static_cast<uint64_t>(guess) == change &&
         (differences & after.type.mask()) == 0 && before.Disagreement(after, live) == 0 &&
         ((after.astray & known) == 0 || (after.astray_axes & live) == 0);
}

void Advance(Value& value, Mask lanes, uint64_t distance) {
  if (distance == 0) return;
  if ((value.known & ~lanes) == 0) lanes = kAllLanes;
  for (const size_t lane : Bits(lanes)) {
    value.lanes[lane] = value.type.Extend(value.lanes[lane] + distance);
  }
  value.is_uniform &= lanes == kAllLanes;
}

}  // namespace

void Machine::RunLoop(uint32_t head) {
  const uint32_t end = flow_.blocks[head].loop_end;
  // An outer call is in the middle of this loop.
  const bool is_reentered =
      std::ranges::any_of(open_exits_, [&](uint32_t exit) { return head <= exit && exit < end; });
  int failures = 0;
  for (uint64_t waiting = 0; !is_stopped();) {
    const Mask lanes = pending_[head] & focus_;
    const bool is_entered_elsewhere = PendingIn(head + 1, end) != 0;
    if (lanes == 0 && !is_entered_elsewhere) return;
    if (waiting > 0 || is_entered_elsewhere || is_reentered || pass_.sweep.is_full()) {
      if (waiting > 0) --waiting;
      RunIteration(head);
    } else if (RunIterations(head, lanes) > 1) {
      failures = 0;
    } else if (++failures; failures > kPatience && failures % 2 == 0) {
      // Two tries in a row: the first learns the steps.
      waiting = uint64_t{1} << std::min((failures - kPatience) / 2, 10);
    }
    pass_.footprint.Tidy(first_touch_, budget_);
    pass_.requests.Tidy(first_request_);
  }
}

void Machine::RunIteration(uint32_t head) {
  RunBlock(head);
  RunBlocks(head + 1, flow_.blocks[head].loop_end);
}

uint64_t Machine::RunIterations(uint32_t head, Mask lanes) {
  const BasicBlock& loop = flow_.blocks[head];
  const auto all_of = [&](const std::vector<Register>& registers) {
    return loop.stores_private ? warp_.WithLocalMemory(registers) : registers;
  };
  const std::vector<Register> carried = all_of(loop.carried);
  std::vector<int64_t>& steps = steps_[head];
  steps.resize(carried.size());
  budget_.Spend(8 + 2 * carried.size() + loop.written.size() / 8);

  return Along(Sweep::kEndless, [&](size_t axis) {
    std::vector<Value> before;
    before.reserve(carried.size());
    for (size_t i = 0; i < carried.size(); ++i) {
      warp_[carried[i]].SetSlope(axis, steps[i]);
      before.push_back(warp_.Use(carried[i], lanes));
    }
    RunIteration(head);

    const Mask staying = pending_[head] & focus_;
    bool repeats = staying == lanes && all_of({}).size() == carried.size() - loop.carried.size();
    for (size_t i = 0; i < carried.size() && staying != 0; ++i) {
      repeats &= HasStepped(before[i], warp_[carried[i]], staying, pass_.sweep.live(), steps[i]);
    }
    if (!repeats || is_stopped()) pass_.sweep.Pin(1U << axis);
    const uint64_t length = pass_.sweep.length(axis);
    if (length == Sweep::kEndless) status_.Update(absl::InvalidArgumentError("an endless loop"));
    for (size_t i = 0; i < carried.size(); ++i) {
      Advance(warp_[carried[i]], lanes, static_cast<uint64_t>(steps[i]) * (length - 1));
    }
    for (const Register r : all_of(loop.written)) {
      warp_[r].SetSlope(axis, 0);
      warp_[r].astray_axes &= ~(1U << axis);
    }
  });
}

}  // namespace brick::ptx
