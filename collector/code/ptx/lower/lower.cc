#include "collector/code/ptx/lower/lower.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <utility>
#include <vector>

namespace brick::ptx {
namespace {

constexpr size_t kMaxCallDepth = 32;
// Past the first, calls are no longer inlined.
constexpr size_t kMaxInlinedSteps = 1'000'000;
constexpr size_t kMaxInstructions = 4'000'000;

class Lowering {
 public:
  Lowering(const ModuleSyntax& module, Purpose purpose) : module_(module), out_(module, purpose) {}

  absl::StatusOr<Program> Run(const Function& kernel) {
    Frame frame{&kernel};
    uint64_t offset = 0;
    for (const Declaration& declared : kernel.parameters) {
      offset = (offset + declared.alignment - 1) / declared.alignment * declared.alignment;
      if (offset + declared.bytes > kMaxParameterBytes || declared.bytes == 0 ||
          declared.kind != Declaration::Kind::kParam) {
        out_.Fail("impossible parameter", declared.name);
        break;
      }
      std::string type(declared.type);
      if (declared.elements != 1) absl::StrAppend(&type, "[", declared.elements, "]");
      out_.program().parameters.push_back({std::string(declared.name), type,
                                           static_cast<uint32_t>(declared.bytes),
                                           static_cast<uint32_t>(offset)});
      frame.bindings[{0, declared.name}] = offset;
      offset += declared.bytes;
    }
    out_.program().cluster = kernel.cluster;
    LowerBody(frame);
    out_.EmitUnguarded({.op = Op::kExit});
    if (!out_.status().ok()) return out_.status();
    return std::move(out_.program());
  }

 private:
  void LowerBody(Frame& frame) {
    callers_.push_back(frame.function);
    for (const Statement& statement : frame.function->body) {
      if (out_.program().instructions.size() > kMaxInstructions) {
        out_.Fail("too much code before", statement.opcode);
      }
      if (!out_.status().ok()) break;
      ++statements_;
      out_.Enter(frame, statement);
      if (statement.label.empty()) {
        LowerStatement(frame, statement);
      } else {
        out_.Emit({.op = Op::kLabel, .number = out_.Label({statement.label})});
      }
    }
    callers_.pop_back();
  }

  void LowerStatement(const Frame& frame, const Statement& statement) {
    const Opcode opcode(statement.opcode);
    if (LowerArithmetic(opcode, out_) || LowerBits(opcode, out_) || LowerMemory(opcode, out_) ||
        LowerMatrix(opcode, out_) || LowerWarp(opcode, out_)) {
      return;
    }
    if (opcode.name() == "bra") {
      out_.Emit({.op = Op::kJump, .number = out_.Label(out_.term(0))});
    } else if (opcode.name() == "brx") {
      LowerSwitch(statement);
    } else if (opcode.name() == "ret" && frame.return_label) {
      out_.Emit({.op = Op::kJump, .number = *frame.return_label});
    } else if (opcode.Is({"ret", "exit"})) {
      out_.Emit({.op = Op::kExit});
    } else if (opcode.name() == "trap") {
      out_.Emit({.op = Op::kTrap});
    } else if (opcode.name() == "call") {
      LowerCall(statement);
    } else {
      out_.Obstacle(absl::StrCat("the instruction `", opcode.name().substr(0, 40), "`"));
      out_.ForgetResults(kNotModeled);
    }
  }

  // Returns the label that the lanes whose guard is false jump to.
  uint64_t SkipUnlessGuarded(const Statement& statement) {
    const uint64_t after = out_.NewNumber();
    if (!statement.guard.name.empty()) {
      out_.EmitUnguarded({.op = Op::kJump,
                          .number = after,
                          .guard = out_.Read({statement.guard.name}, kPredicate),
                          .is_guard_negated = !statement.guard.is_negated});
    }
    return after;
  }

  void LowerSwitch(const Statement& statement) {
    const Declaration* table = out_.Find(out_.term(1));
    if (table == nullptr || table->targets.empty()) return out_.Fail("no targets for", "brx");
    const uint64_t after = SkipUnlessGuarded(statement);
    const Register index = out_.Read(0, kU32);
    for (size_t i = 0; i < table->targets.size(); ++i) {
      const bool is_last = i + 1 == table->targets.size();
      out_.EmitUnguarded(
          {.op = Op::kJump,
           .number = out_.Label(table->targets[i]),
           .guard = is_last ? kNoRegister : out_.Compare(kEqual, kU32, index, out_.Constant(i))});
    }
    out_.EmitUnguarded({.op = Op::kLabel, .number = after});
  }

  void LowerCall(const Statement& statement) {
    const std::vector<Operand>& operands = statement.operands;
    const size_t at = !operands.empty() && operands[0].form == Operand::Form::kList ? 1 : 0;
    const absl::string_view name = out_.term(at).name;
    const auto found = module_.functions.find(name);
    if (found == module_.functions.end()) return out_.Obstacle("a call through a pointer");
    const Function& callee = found->second;
    if (!callee.is_defined) {
      if (name == "__assertfail") return out_.Emit({.op = Op::kTrap});
      if (name == "vprintf" || name == "malloc" || name == "free") return;
      return out_.Obstacle(absl::StrCat("a call to the external `", name.substr(0, 60), "`"));
    }
    if (std::ranges::count(callers_, &callee) > 0) return out_.Obstacle("a recursive call");
    if (callers_.size() > kMaxCallDepth ||
        statements_ + out_.program().instructions.size() > kMaxInlinedSteps) {
      return out_.Obstacle("more calls than can be inlined");
    }
    Frame frame{.function = &callee, .return_label = SkipUnlessGuarded(statement)};
    const std::vector<Term> none;
    Pass(at == 1 ? operands[0].terms : none, callee.results, /*is_result=*/true, frame);
    Pass(at + 1 < operands.size() ? operands[at + 1].terms : none, callee.parameters,
         /*is_result=*/false, frame);
    LowerBody(frame);
    out_.EmitUnguarded({.op = Op::kLabel, .number = frame.return_label.value_or(0)});
  }

  void Pass(const std::vector<Term>& actuals, const std::vector<Declaration>& formals,
            bool is_result, Frame& frame) {
    for (size_t i = 0; i < std::min(actuals.size(), formals.size()); ++i) {
      const Declaration& formal = formals[i];
      const std::optional<uint64_t> parameter = out_.CallParameter(actuals[i]);
      const auto size = static_cast<uint32_t>(formal.bytes);
      uint64_t& binding = frame.bindings[{0, formal.name}];
      if (formal.kind == Declaration::Kind::kParam && parameter) {
        binding = *parameter;
      } else if (formal.kind == Declaration::Kind::kParam) {
        binding = out_.NewNumber();
        if (is_result) out_.Obstacle("a call that returns a parameter into a register");
        out_.Move(out_.PartOf(binding, 0, size), out_.Read(actuals[i], kU64));
      } else if (parameter) {
        binding = out_.PartOf(*parameter, 0, size);
      } else if (is_result) {
        binding = out_.Target(actuals[i]);
      } else {
        binding = out_.Convert(kU64, kU64, out_.Read(actuals[i], kU64));
      }
    }
  }

  const ModuleSyntax& module_;
  Builder out_;
  std::vector<const Function*> callers_;
  size_t statements_ = 0;
};

}  // namespace

absl::StatusOr<Program> Lower(const ModuleSyntax& module, absl::string_view kernel,
                              Purpose purpose) {
  const auto found = module.functions.find(kernel);
  if (found == module.functions.end() || !found->second.is_defined) {
    return absl::InvalidArgumentError("malformed PTX: the kernel has no body");
  }
  return Lowering(module, purpose).Run(found->second);
}

}  // namespace brick::ptx
