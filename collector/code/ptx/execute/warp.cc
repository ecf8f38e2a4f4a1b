#include "collector/code/ptx/execute/warp.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <utility>

#include "collector/code/ptx/execute/arithmetic.h"
#include "collector/code/ptx/lower/linearity.h"

namespace brick::ptx {
namespace {

// Lanes where the result does not need the operands that are unknown.
Mask Decided(const Instruction& instruction, const Value& a, const Value& b, const Value& c) {
  if (instruction.op == Op::kSelect) {
    const Mask first = c.Truth();
    Mask same = 0;
    if ((a.moving | b.moving) == 0) {
      for (const size_t lane : Bits(a.known & b.known & ~c.known)) {
        if (a.lanes[lane] == b.lanes[lane]) same |= 1U << lane;
      }
    }
    return (first & a.known) | (c.known & ~first & b.known) | same;
  }
  if (instruction.type.bits != 1) return 0;
  if (instruction.op == Op::kOr) return a.Truth() | b.Truth();
  if (instruction.op == Op::kAnd) return (a.known & ~a.Truth()) | (b.known & ~b.Truth());
  return 0;
}

}  // namespace

Warp::Warp(const Program& program, const BoundArguments& arguments, Pass& pass, Doubts& doubts,
           Budget& budget)
    : program_(program),
      arguments_(arguments),
      pass_(pass),
      doubts_(doubts),
      budget_(budget),
      first_variable_(static_cast<Register>(kFixedRegisters + program.constants.size() +
                                            program.fields.size())),
      is_used_(first_variable_ + 1) {
  // References to values must survive a new slot.
  values_.reserve(program.registers + kMaxSlots);
  values_.resize(program.registers);
  values_[kNoRegister] = Value::Uniform(0);
  for (const auto& [constant, number] : program.constants)
    values_[constant] = Value::Uniform(number);
  for (const Field& field : program.fields) {
    const std::optional<uint64_t> number = arguments.Read(field.offset, field.size);
    values_[field.value] = number ? Value::Uniform(*number) : Value{.cause = kNoArgument};
  }
}

Warp::~Warp() {
  for (const Field& field : program_.fields) {
    if (is_used_[field.value] != 0) arguments_.NoteUse(field.offset, field.size);
  }
}

void Warp::Reset() {
  budget_.Spend(values_.size() / 16);
  for (size_t i = first_variable_; i < values_.size(); ++i) {
    values_[i].known = 0;
    values_[i].cause = kNotModeled;
  }
}

const Value& Warp::Use(Register r, Mask lanes) {
  const Value& value = values_[r];
  if ((value.astray & value.known & lanes) == 0) return value;
  if (pass_.apart == 0 && (value.astray_axes & pass_.sweep.live() & kGridAxes) != 0) {
    pass_.apart = value.astray & value.known;
  }
  pass_.sweep.Pin(value.astray_axes);
  return value;
}

void Warp::Execute(const Instruction& instruction, Mask lanes) {
  Mask doubtful = 0;
  for (const Register r : instruction.in) NoteUse(r);
  const Value& guard = (*this)[instruction.guard];
  if (instruction.guard != kNoRegister) {
    doubtful = lanes & ~guard.known;
    lanes &= instruction.is_guard_negated ? guard.known & ~guard.Truth() : guard.Truth();
  }
  if (instruction.out != kNoRegister) {
    const uint8_t cause = guard.cause;
    if (instruction.op == Op::kForget) {
      Value& out = values_[instruction.out];
      if ((out.known & ~lanes) == 0) out.cause = 0;
      out.Forget(lanes, instruction.variant);
    } else if (lanes != 0) {
      // Writing in place saves a copy, which would take as long as most operations.
      Value& out = values_[instruction.out];
      const bool is_in_place =
          (out.known & ~lanes) == 0 && instruction.is_arithmetic() &&
          std::ranges::find(instruction.in, instruction.out) == instruction.in.end();
      Value& result = is_in_place ? out : scratch_;
      result.Clear();
      Calculate(instruction, lanes, result);
      result.type = instruction.result;
      if (!is_in_place) out.Assign(result, lanes, pass_.sweep.live());
      if (out.known != result.known) budget_.Spend(1);
    }
    if (doubtful != 0) values_[instruction.out].Forget(doubtful, cause);
    return;
  }
  if (doubtful != 0) doubts_.branches |= guard.cause;
  for (const auto& [which, is_certain] : {std::pair(lanes, true), std::pair(doubtful, false)}) {
    if (which == 0) continue;
    if (instruction.op == Op::kCount) {
      const double per_lane = static_cast<double>(instruction.number) / kWarpSize;
      Count(instruction.variant, per_lane * std::popcount(which), which, is_certain);
    } else if (instruction.op == Op::kAccess) {
      Access(instruction, which, is_certain);
    } else if (instruction.op == Op::kRequest) {
      Request(instruction, which, is_certain);
    } else if (instruction.op == Op::kStorePrivate) {
      StorePrivate(instruction, which, is_certain);
    } else if (instruction.op == Op::kObstacle) {
      doubts_.obstacles.insert(instruction.number);
      doubts_.hidden |= instruction.variant;
    }
  }
}

void Warp::Calculate(const Instruction& instruction, Mask lanes, Value& result) {
  if (instruction.op == Op::kShuffle) return Shuffle(instruction, lanes, result);
  if (instruction.op == Op::kLoadPrivate) return LoadPrivate(instruction, lanes, result);
  if (!instruction.is_arithmetic()) return Combine(instruction, lanes, result);
  const Value& a = Use(instruction.in[0], lanes);
  const Value& b = Use(instruction.in[1], lanes);
  const Value& c = Use(instruction.in[2], lanes);
  result.known = a.known & b.known & c.known & lanes;
  if (result.known != lanes) {
    result.known |= Decided(instruction, a, b, c) & lanes;
    result.cause = a.cause | b.cause | c.cause;
    if (result.known == 0) return;
  }
  result.is_uniform = a.is_uniform && b.is_uniform && c.is_uniform;
  Compute(instruction, {a.lanes.data(), b.lanes.data(), c.lanes.data()},
          result.is_uniform ? 1 : kWarpSize, result.lanes.data());
  if (result.is_uniform) {
    result.lanes.fill(uint64_t{result.lanes[0]});
  } else {
    budget_.Spend(instruction.type.is_float() || instruction.result.is_float() ? 6 : 1);
  }
  if (const Axes moving = (a.moving | b.moving | c.moving) & pass_.sweep.live(); moving != 0) {
    budget_.Spend(result.is_uniform ? 1 : 2);
    const Mask apart = FindSlopes(instruction, a, b, c, result.known, pass_.sweep, result);
    if (pass_.apart == 0) pass_.apart = apart;
  }
}

void Warp::Shuffle(const Instruction& instruction, Mask lanes, Value& result) {
  const Value& from = Use(instruction.in[0], kAllLanes);
  const Value& source = Use(instruction.in[1], lanes);
  pass_.sweep.Pin(source.moving);
  budget_.Spend(1);
  result = from;
  result.known = result.astray = 0;
  result.cause |= source.cause;
  for (const size_t lane : Bits(lanes & source.known)) {
    const size_t other = source.lanes[lane] % kWarpSize;
    result.lanes[lane] = from.lanes[other];
    result.known |= (from.known >> other & 1) << lane;
  }
}

void Warp::Combine(const Instruction& instruction, Mask lanes, Value& result) {
  const Value& input = Use(instruction.in[0], lanes);
  const Value& members = Use(instruction.in[1], lanes);
  pass_.sweep.Pin(input.moving | members.moving);
  result.cause = input.cause | members.cause;
  if ((input.known & members.known & lanes) != lanes) return;
  if (instruction.op == Op::kBallot) {
    result = Value::Uniform(input.Truth() & lanes);
    return;
  }
  Instruction step = instruction;
  step.op = static_cast<Op>(instruction.variant);
  for (const size_t lane : Bits(lanes)) {
    uint64_t& total = result.lanes[lane] = input.lanes[lane];
    for (const size_t other :
         Bits(lanes & static_cast<Mask>(members.lanes[lane]) & ~(1U << lane))) {
      Compute(step, {&total, &input.lanes[other], &total}, 1, &total);
    }
    budget_.Spend(8);
  }
  result.known = lanes;
}

void Warp::Count(uint8_t meter, double amount, Mask lanes, bool is_certain) {
  if (lanes != side_.lanes) side_.is_uneven = true;
  pass_.tally.meters[meter].Add({is_certain ? amount : 0, amount});
}

}  // namespace brick::ptx
