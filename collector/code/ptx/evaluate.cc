#include "collector/code/ptx/evaluate.h"

#include <re2/re2.h>

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <optional>

#include "collector/code/ptx/arguments.h"
#include "collector/code/ptx/execute/grid.h"
#include "collector/code/ptx/execute/machine.h"
#include "collector/code/ptx/figures.h"
#include "collector/code/ptx/lower/flow.h"
#include "collector/code/ptx/lower/lower.h"
#include "collector/code/ptx/lower/origins.h"
#include "collector/code/ptx/lower/slice.h"
#include "collector/code/ptx/parse/syntax.h"
#include "collector/code/ptx/tracing.h"

namespace brick::ptx {
namespace {

// Each takes a third of a kilobyte while a launch is evaluated.
constexpr Register kMaxRegisters = 200'000;

constexpr const char* kCannotLaunch = "no GPU can launch this grid and block";

bool CanLaunch(const KernelLaunch& launch) {
  return BlocksIn(launch.grid) > 0 && BlocksIn(launch.block) > 0 &&
         BlocksIn(launch.block) <= kMaxThreadsPerBlock;
}

Counts CountLaunch(const Program& program, const Flow& flow, const KernelLaunch& launch,
                   const BoundArguments& arguments, uint64_t budget) {
  Budget steps(budget);
  Machine machine(program, flow, launch, arguments, steps);
  const absl::StatusOr<GridWork> work = CountGrid(machine, steps);
  if (work.ok()) {
    Counts counts = CountsOf(*work, machine.doubts(), program);
    counts.steps = steps.spent();
    return counts;
  }
  if (!absl::IsResourceExhausted(work.status())) {
    return {.reason = std::string(work.status().message()), .steps = steps.spent()};
  }
  return {.reason = "counting took too long: a loop is endless, or long and irregular",
          .steps = budget};
}

uint64_t DeclaredLocalBytes(const ModuleSyntax& syntax) {
  uint64_t bytes = 0;
  for (const auto& [name, function] : syntax.functions) {
    for (const auto& [place, declared] : function.names)
      bytes += declared.kind == Declaration::Kind::kLocal ? declared.bytes : 0;
  }
  return bytes;
}

}  // namespace

struct Kernel::Code {
  Program program;
  ArgumentUse arguments;
  Flow flow;
  uint32_t target_arch;
  uint64_t declared_local_bytes;
  std::vector<RequestLine> request_lines;
};

absl::StatusOr<Kernel> Kernel::Parse(absl::string_view module_text, absl::string_view name,
                                     Purpose purpose) {
  return Parse(code::PtxModule(module_text), name, purpose);
}

absl::StatusOr<Kernel> Kernel::Parse(const code::PtxModule& module, absl::string_view name,
                                     Purpose purpose) {
  const std::optional<code::KernelPtx> ptx = module.Extract(name);
  if (!ptx) {
    return module.is_whole()
               ? absl::NotFoundError("the PTX has no such kernel")
               : absl::InvalidArgumentError("malformed PTX: the module is damaged or cut short");
  }
  if (ptx->text.size() > code::kMaxKernelPtxBytes) {
    return absl::InvalidArgumentError("its PTX is over " +
                                      std::to_string(code::kMaxKernelPtxBytes >> 20) + " MiB");
  }
  const absl::StatusOr<ModuleSyntax> syntax = ParseSyntax(ptx->text);
  if (!syntax.ok()) return syntax.status();
  absl::StatusOr<Program> program = Lower(*syntax, name, purpose);
  if (!program.ok()) return program.status();
  Slice(*program);
  if (program->registers > kMaxRegisters) return absl::InvalidArgumentError("its code is too long");
  ArgumentUse arguments(*program);
  absl::StatusOr<Flow> flow = BuildFlow(*program);
  if (!flow.ok()) return flow.status();
  static const auto& target = *new RE2(R"(\.target\s[^\n]*?sm_(\d+))");
  uint32_t arch = 0;
  RE2::PartialMatch(ptx->text, target, &arch);
  std::vector<RequestLine> lines;
  if (!program->requests.empty()) lines = LinesOfRequests(*program, ptx->text, name);
  return Kernel(
      std::make_shared<Code>(Code{*std::move(program), std::move(arguments), *std::move(flow), arch,
                                  DeclaredLocalBytes(*syntax), std::move(lines)}));
}

uint32_t Kernel::target_arch() const { return code_->target_arch; }

std::vector<Parameter> Kernel::parameters() const { return code_->program.parameters; }

std::vector<std::string> Kernel::obstacles() const { return code_->program.obstacles; }

std::string Kernel::Key(const KernelLaunch& launch) const {
  return code_->arguments.Key(code_->program, launch);
}

Counts Kernel::Evaluate(const KernelLaunch& launch, uint64_t budget) const {
  return EvaluateAndNoteUse(launch, budget).counts;
}

Kernel::Evaluation Kernel::EvaluateAndNoteUse(const KernelLaunch& launch, uint64_t budget) const {
  if (!CanLaunch(launch)) return {{.reason = kCannotLaunch}};
  const BoundArguments arguments = code_->arguments.Bind(code_->program, launch);
  Counts counts = CountLaunch(code_->program, code_->flow, launch, arguments, budget);
  return {std::move(counts), std::move(arguments.used)};
}

std::string Kernel::KeyOfUsed(const KernelLaunch& launch, const UsedBytes& used) const {
  return code_->arguments.Bind(code_->program, launch).KeyOf(used);
}

std::string Kernel::TraceKey(const KernelLaunch& launch) const {
  std::string key = Key(launch);
  const BoundArguments arguments = code_->arguments.Bind(code_->program, launch);
  for (size_t offset = 0; offset < arguments.bytes.size(); offset += 8) {
    const uint64_t value = arguments.Read(offset, 8).value_or(1);
    key.push_back(LooksLikePointer(value) ? 'p' : value == 0 ? '0' : '-');
  }
  return key;
}

Accesses Kernel::Trace(const KernelLaunch& launch, uint64_t budget) const {
  if (!CanLaunch(launch)) return {.is_opaque = true, .reason = kCannotLaunch};
  const BoundArguments arguments = code_->arguments.Bind(code_->program, launch);
  Budget steps(budget);
  Machine machine(code_->program, code_->flow, launch, arguments, steps);
  return TraceGrid(machine, arguments, steps);
}

Requests Kernel::CountRequests(const KernelLaunch& launch, uint64_t budget) const {
  if (!CanLaunch(launch)) return {.reason = kCannotLaunch};
  const BoundArguments arguments = code_->arguments.Bind(code_->program, launch);
  Budget steps(budget);
  Machine machine(code_->program, code_->flow, launch, arguments, steps);
  return ptx::CountRequests(machine, code_->request_lines, steps);
}

uint64_t Kernel::declared_local_bytes() const { return code_->declared_local_bytes; }

}  // namespace brick::ptx
