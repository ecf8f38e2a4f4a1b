#include "collector/code/ptx/lower/builder.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <bit>

#include "collector/code/ptx/lower/lower.h"

namespace brick::ptx {
namespace {

using Kind = Declaration::Kind;

// Without the `.x` or `.h0` that selects a part.
absl::string_view Whole(absl::string_view name) { return name.substr(0, name.find('.')); }

Space SpaceOf(Kind kind) {
  if (kind == Kind::kShared) return Space::kShared;
  if (kind == Kind::kLocal) return Space::kLocal;
  return kind == Kind::kConst ? Space::kConst : Space::kGeneric;
}

uint64_t BitsOf(const Term& term, Type type) {
  if (term.float_bits == 64 && type.is_float() && type.bits == 32) {
    return std::bit_cast<uint32_t>(static_cast<float>(std::bit_cast<double>(term.number)));
  }
  if (term.float_bits == 32 && type.is_float() && type.bits == 64) {
    return std::bit_cast<uint64_t>(
        static_cast<double>(std::bit_cast<float>(static_cast<uint32_t>(term.number))));
  }
  if (type.bits == 1) return term.number != 0 ? 1 : 0;
  return term.number;
}

}  // namespace

void Builder::Fail(absl::string_view what, absl::string_view name) {
  status_.Update(absl::InvalidArgumentError(
      absl::StrCat("malformed PTX: ", what, " `", name.substr(0, 60), "`")));
}

void Builder::Enter(Frame& frame, const Statement& statement) {
  frame_ = &frame;
  statement_ = &statement;
  const bool has_guard = !statement.guard.name.empty();
  guard_ = has_guard ? ReadName(statement.guard) : kNoRegister;
  is_guard_negated_ = statement.guard.is_negated;
}

const Operand& Builder::operand(size_t i) {
  static const auto& missing = *new Operand{.terms = {Term{}}};
  if (i < operand_count() && !statement_->operands[i].terms.empty()) return statement_->operands[i];
  Fail("too few operands for", statement_->opcode);
  return missing;
}

const Term& Builder::term(size_t i) { return operand(i).terms.front(); }

const Declaration* Builder::Find(const Term& term) const {
  const Declaration* declared = frame_->function->Find(Whole(term.name), statement_->scope).first;
  if (declared != nullptr) return declared;
  const auto variable = module_.variables.find(term.name);
  return variable == module_.variables.end() ? nullptr : &variable->second;
}

uint64_t Builder::Bind(const Declaration& declared) {
  switch (declared.kind) {
    case Kind::kRegister:
      return Temporary();
    case Kind::kParam:
    case Kind::kLabel:
    case Kind::kTargets:
      return NewNumber();
    case Kind::kGlobal:
      // The math library's tables of coefficients are constants in all but name.
      if (absl::StartsWith(declared.name, "__cudart_")) return WindowOf(Space::kConst);
      return kFirstVariable + ((variables_.size() + 1) << kVariableBits);
    case Kind::kShared: {
      // Arrays follow each other, as ptxas lays them out. Code may swizzle the low bits of an
      // address in the first or in the dynamic one, and expects those to start at 0.
      constexpr uint64_t kStartAlignment = 1024;
      const bool starts_anew = next_shared_ == 0 || declared.bytes == 0;
      const uint64_t alignment = std::max(declared.alignment, starts_anew ? kStartAlignment : 1);
      const uint64_t offset =
          (std::max<uint64_t>(next_shared_, 1) + alignment - 1) / alignment * alignment;
      next_shared_ = offset + declared.bytes;
      return offset;
    }
    default:
      const uint64_t alignment = std::max<uint64_t>(declared.alignment, 1);
      const uint64_t offset = (next_offset_ / alignment + 1) * alignment;
      next_offset_ = offset + declared.bytes;
      return offset;
  }
}

std::optional<uint64_t> Builder::Binding(absl::string_view name) {
  const auto [declared, scope] = frame_->function->Find(Whole(name), statement_->scope);
  if (declared != nullptr) {
    const auto [entry, is_new] = frame_->bindings.try_emplace({scope, name});
    if (is_new) entry->second = Bind(*declared);
    return entry->second;
  }
  const auto variable = module_.variables.find(name);
  if (variable == module_.variables.end()) return std::nullopt;
  const auto [entry, is_new] = variables_.try_emplace(name);
  if (is_new) entry->second = Bind(variable->second);
  return entry->second;
}

Register Builder::ReadName(const Term& term) {
  const Declaration* declared = Find(term);
  const std::optional<uint64_t> binding = Binding(term.name);
  if (declared != nullptr && binding) {
    if (declared->kind == Kind::kRegister) return static_cast<Register>(*binding);
    return CallParameter(term) ? Unknown(kNotModeled) : Constant(*binding);
  }
  if (const std::optional<Register> special = ReadSpecialRegister(term.name, *this))
    return *special;
  if (term.name != "_" && !module_.functions.contains(term.name)) Fail("undeclared", term.name);
  return Unknown(kNotModeled);
}

Register Builder::Read(const Term& term, Type type) {
  if (term.name.empty()) return Constant(BitsOf(term, type));
  const Register value = ReadName(term);
  if (term.is_negated) return Compute(Op::kXor, kPredicate, value, Constant(1));
  return term.number == 0 ? value : Compute(Op::kAdd, kU64, value, Constant(term.number));
}

Register Builder::Target(const Term& term) {
  const Declaration* declared = Find(term);
  if (declared != nullptr && declared->kind == Kind::kRegister) return ReadName(term);
  if (term.name != "_") Fail("not a declared register:", term.name);
  return Temporary();
}

Address Builder::AddressOf(size_t i, Space space) {
  const Term& place = term(i);
  if (operand(i).form != Operand::Form::kAddress) Fail("no address for", statement_->opcode);
  const Declaration* declared = Find(place);
  if (space == Space::kGeneric && declared != nullptr) space = SpaceOf(declared->kind);
  if (space == Space::kLocal && declared != nullptr && declared->kind == Kind::kLocal &&
      Opcode(statement_->opcode).space() == Space::kGeneric) {
    program_.has_generic_private = true;
  }
  return {place.name.empty() ? Constant(0) : ReadName(place), place.number + WindowOf(space)};
}

uint64_t Builder::Label(const Term& term) {
  const Declaration* declared = Find(term);
  if (declared == nullptr || declared->kind != Kind::kLabel) Fail("no label", term.name);
  return Binding(term.name).value_or(0);
}

std::optional<uint64_t> Builder::CallParameter(const Term& term) {
  const Declaration* declared = Find(term);
  if (declared == nullptr || declared->kind != Kind::kParam) return std::nullopt;
  const bool is_of_kernel = declared->is_formal && !frame_->return_label;
  return is_of_kernel ? std::nullopt : Binding(term.name);
}

Register Builder::PartOf(uint64_t call_parameter, uint64_t offset, uint32_t size) {
  const auto [entry, is_new] = parts_.try_emplace({call_parameter, offset, size});
  if (is_new) entry->second = Temporary();
  return entry->second;
}

Register Builder::Constant(uint64_t value) {
  const auto [entry, is_new] = constants_.try_emplace(value);
  if (is_new) {
    entry->second = Temporary();
    program_.constants.emplace_back(entry->second, value);
  }
  return entry->second;
}

Register Builder::Unknown(Cause cause) {
  const Register out = Temporary();
  EmitUnguarded({.op = Op::kForget, .variant = cause, .out = out});
  return out;
}

void Builder::Emit(Instruction instruction) {
  instruction.guard = guard_;
  instruction.is_guard_negated = is_guard_negated_;
  EmitUnguarded(instruction);
}

void Builder::EmitUnguarded(const Instruction& instruction) {
  const bool counts_work = instruction.op == Op::kAccess || instruction.op == Op::kCount;
  if (counts_work && purpose_ != Purpose::kWork) return;
  program_.instructions.push_back(instruction);
}

Register Builder::Compute(Op op, Type type, Register a, Register b, Register c) {
  const Register out = Temporary();
  EmitUnguarded({.op = op, .type = type, .result = type, .out = out, .in = {a, b, c}});
  return out;
}

Register Builder::Compare(uint8_t outcomes, Type type, Register a, Register b) {
  const Register out = Temporary();
  EmitUnguarded({Op::kCompare, outcomes, type, kPredicate, out, {a, b}});
  return out;
}

Register Builder::Convert(Type to, Type from, Register a) {
  const Register out = Temporary();
  EmitUnguarded({.type = from, .result = to, .out = out, .in = {a}});
  return out;
}

void Builder::Move(Register to, Register from, Type type) {
  if (type.is_float()) type = type.Unsigned();
  Emit({.type = type, .result = type, .out = to, .in = {from}});
}

void Builder::ForgetResults(Cause cause, Register source) {
  if (operand_count() == 0 || statement_->operands[0].form == Operand::Form::kAddress) return;
  for (const Term& result : statement_->operands[0].terms) {
    const Declaration* declared = Find(result);
    if (declared == nullptr || declared->kind != Kind::kRegister) continue;
    Emit({.op = Op::kForget, .variant = cause, .out = Target(result), .in = {source}});
  }
}

void Builder::Count(uint8_t meter, uint64_t per_warp) {
  if (per_warp > 0) Emit({.op = Op::kCount, .variant = meter, .number = per_warp});
}

Register Builder::GuardAnd(Register condition) {
  if (guard_ == kNoRegister) return condition;
  const Register runs =
      is_guard_negated_ ? Compute(Op::kXor, kPredicate, guard_, Constant(1)) : guard_;
  return Compute(Op::kAnd, kPredicate, runs, condition);
}

void Builder::CountEachLane(uint8_t meter, uint64_t per_lane, Register condition) {
  constexpr uint64_t kLanes = 32;
  EmitUnguarded({.op = Op::kCount,
                 .variant = meter,
                 .number = kLanes * per_lane,
                 .guard = GuardAnd(condition)});
}

void Builder::Request(size_t i, Space space, uint32_t bytes, uint32_t lanes) {
  if (purpose_ != Purpose::kRequests || bytes == 0 ||
      (space != Space::kGlobal && space != Space::kShared && space != Space::kGeneric))
    return;
  const Address address = AddressOf(i, space);
  EmitUnguarded({.op = Op::kRequest,
                 .in = {address.base},
                 .number = address.offset,
                 .guard = GuardAnd(Compare(kLess, kU32, kLaneIndex, Constant(lanes))),
                 .origins = program_.requests.size()});
  program_.requests.push_back({statement_->opcode.data(), space, bytes});
}

void Builder::OpaqueRequest(Space space) {
  if (purpose_ != Purpose::kRequests) return;
  Emit({.op = Op::kRequest, .in = {Unknown(kNotModeled)}, .origins = program_.requests.size()});
  program_.requests.push_back({statement_->opcode.data(), space, 1});
}

void Builder::Obstacle(absl::string_view what, uint8_t hides) {
  const auto [entry, is_new] = obstacles_.try_emplace(what, program_.obstacles.size());
  if (is_new) program_.obstacles.emplace_back(what);
  Emit({.op = Op::kObstacle, .variant = hides, .number = entry->second});
}

}  // namespace brick::ptx
