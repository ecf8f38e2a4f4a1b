// What frameworks call their steps, and which of their kernels tell what a step does.
#pragma once

#include <absl/strings/string_view.h>

#include <cstdint>
#include <string>

#include "collector/analysis/names/category.h"

namespace brick {

inline constexpr absl::string_view kProfilerStep = "ProfilerStep";
inline constexpr absl::string_view kOptimizerStepPrefix = "Optimizer.step#";
// The ranges and marks of brick's own Python module.
inline constexpr absl::string_view kTrainingStep = "training step";
inline constexpr absl::string_view kRootModuleStepPrefix = "step of ";

// One iteration of a loop: "ProfilerStep", "step", "train_iter". An optimizer's step is none.
bool NamesAStep(absl::string_view brick_name);

// The name that a loop's steps share. A server puts the batch's size or phase into each step's
// name, so "step[DECODE]" gives "step".
std::string StepSeriesOf(const std::string& brick_name);

// XLA has a range for each run of any compiled function. This gives its name, or else nothing.
std::string XlaFunctionOf(absl::string_view brick_name);

// "prefill", "decode bs=16" or "mixed". Empty if the name says nothing of the batch.
std::string ClassOfStep(absl::string_view range_name);

enum class KernelRole : uint8_t {
  kNone,
  kMatrixByMatrix,
  kMatrixByVector,
  kExperts,
  kConvolution,
  kActivation,
  kRecurrentCell,  // It runs once for each element of a sequence.
  kAttention,
  kDecodeAttention,  // Can only attend from one token of each request.
  kSoftmax,          // Attention, if it has a matmul on either side.
  kAttentionBackward,
  kBackward,
  kUpdate,  // Of the weights.
  kFewTokensLookup,
  kCacheAppend,
  kTokenChoice,
};

constexpr bool Multiplies(KernelRole role) {
  return role == KernelRole::kMatrixByMatrix || role == KernelRole::kMatrixByVector ||
         role == KernelRole::kExperts;
}

KernelRole RoleOf(Category kind, const std::string& short_name);

}  // namespace brick
