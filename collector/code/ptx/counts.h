// The logical work of one kernel launch. docs/kernels.md has the counting rules.
#pragma once

#include <absl/strings/string_view.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace brick::ptx {

enum class Precision { kF64, kF32, kTf32, kF16, kBf16, kF8, kF4, kInt8, kOther };

inline constexpr std::array<absl::string_view, 9> kPrecisionNames = {
    "f64", "f32", "tf32", "f16", "bf16", "f8", "f4", "int8", "other"};

inline absl::string_view NameOf(Precision precision) {
  return kPrecisionNames[static_cast<size_t>(precision)];
}

struct Figure {
  // An estimate is from a sample of the blocks, and may be off in either direction.
  enum Bound { kExact, kAtLeast, kAtMost, kEstimate };

  bool is_exact() const { return value && bound == kExact; }
  bool is_exact_or_estimate() const { return value && (bound == kExact || bound == kEstimate); }

  std::optional<double> value = {};  // Empty if unknown.
  Bound bound = kExact;
};

struct Counts {
  struct Part {
    Precision precision = Precision::kOther;
    bool tensor_core = false;
    double flops = 0;
  };

  Figure flops = {};
  Figure macro_bytes = {};
  Figure midi_bytes = {};
  Figure micro_bytes = {};
  std::vector<Part> flops_by_unit = {};  // Largest first. They add up to `flops`.
  bool data_dependent = false;
  bool sampled = false;     // Some figure is an estimate.
  std::string reason = {};  // Why anything is not exact.
  uint64_t steps = 0;       // Of the budget.
};

}  // namespace brick::ptx
