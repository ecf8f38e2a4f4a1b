// Writes a Program, and knows what the names in the statement at hand stand for.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/status/status.h>
#include <absl/strings/string_view.h>

#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
#include <utility>

#include "collector/code/ptx/lower/program.h"
#include "collector/code/ptx/parse/syntax.h"

namespace brick::ptx {

// One inlined call, or the kernel itself.
struct Frame {
  const Function* function = nullptr;
  // The number of each register, label and call parameter, and each variable's address.
  absl::flat_hash_map<std::pair<int, absl::string_view>, uint64_t> bindings = {};
  std::optional<uint64_t> return_label = {};
};

struct Address {
  Register base = kNoRegister;
  uint64_t offset = 0;
};

class Builder {
 public:
  Builder(const ModuleSyntax& module, Purpose purpose) : module_(module), purpose_(purpose) {}

  Program& program() { return program_; }
  const absl::Status& status() const { return status_; }
  void Fail(absl::string_view what, absl::string_view name);

  // What is emitted from here on takes the statement's guard, unless it only writes a temporary.
  void Enter(Frame& frame, const Statement& statement);

  size_t operand_count() const { return statement_->operands.size(); }
  const Operand& operand(size_t i);
  const Term& term(size_t i);
  const Declaration* Find(const Term& term) const;

  Register Read(const Term& term, Type type);
  Register Read(size_t i, Type type) { return Read(term(i), type); }
  Register Target(const Term& term);
  Register Target(size_t i) { return Target(term(i)); }
  Address AddressOf(size_t i, Space space);
  uint64_t Label(const Term& term);
  // A call's parameter is a set of registers, one for each place that is read or written.
  std::optional<uint64_t> CallParameter(const Term& term);
  Register PartOf(uint64_t call_parameter, uint64_t offset, uint32_t size);

  uint64_t NewNumber() { return next_number_++; }
  Register Temporary() { return program_.registers++; }
  Register Constant(uint64_t value);
  Register Unknown(Cause cause);

  void Emit(Instruction instruction);
  void EmitUnguarded(const Instruction& instruction);
  Register Compute(Op op, Type type, Register a, Register b = kNoRegister,
                   Register c = kNoRegister);
  Register Compare(uint8_t outcomes, Type type, Register a, Register b);
  Register Convert(Type to, Type from, Register a);
  void Move(Register to, Register from, Type type = kU64);
  void ForgetResults(Cause cause, Register source = kNoRegister);
  // For an operation that is not modeled. If `source` is loaded data, that is the better reason.
  void ForgetResultsOf(Register source) { ForgetResults(kNotModeled, source); }
  void Count(uint8_t meter, uint64_t per_warp);
  // For each lane in which the predicate `condition` holds.
  void CountEachLane(uint8_t meter, uint64_t per_lane, Register condition);
  // For the address in operand `i`, by the first `lanes` of a warp.
  void Request(size_t i, Space space, uint32_t bytes, uint32_t lanes = 32);
  // One whose lanes' addresses PTX does not define.
  void OpaqueRequest(Space space);
  void Obstacle(absl::string_view what, uint8_t hides = kHidesAll);

 private:
  Register GuardAnd(Register condition);
  uint64_t Bind(const Declaration& declared);
  std::optional<uint64_t> Binding(absl::string_view name);
  Register ReadName(const Term& term);

  const ModuleSyntax& module_;
  Purpose purpose_;
  Program program_;
  absl::Status status_;
  Frame* frame_ = nullptr;
  const Statement* statement_ = nullptr;
  Register guard_ = kNoRegister;
  bool is_guard_negated_ = false;
  uint64_t next_number_ = 0;
  uint64_t next_offset_ = 0;
  uint64_t next_shared_ = 0;
  absl::flat_hash_map<absl::string_view, uint64_t> variables_;
  absl::flat_hash_map<uint64_t, Register> constants_;
  absl::flat_hash_map<std::tuple<uint64_t, uint64_t, uint32_t>, Register> parts_;
  absl::flat_hash_map<std::string, uint64_t> obstacles_;
};

}  // namespace brick::ptx
