// Gives PTX statements their meaning, as the operations of program.h.
#pragma once

#include <absl/status/statusor.h>
#include <absl/strings/string_view.h>

#include <optional>

#include "collector/code/ptx/lower/builder.h"
#include "collector/code/ptx/lower/program.h"
#include "collector/code/ptx/parse/opcode.h"
#include "collector/code/ptx/parse/syntax.h"

namespace brick::ptx {

absl::StatusOr<Program> Lower(const ModuleSyntax& module, absl::string_view kernel,
                              Purpose purpose);

// Each takes one family of instructions, and returns false for any other.
bool LowerArithmetic(const Opcode& opcode, Builder& out);
bool LowerBits(const Opcode& opcode, Builder& out);
bool LowerMemory(const Opcode& opcode, Builder& out);
bool LowerMatrix(const Opcode& opcode, Builder& out);
bool LowerWarp(const Opcode& opcode, Builder& out);

std::optional<Register> ReadSpecialRegister(absl::string_view name, Builder& out);

}  // namespace brick::ptx
