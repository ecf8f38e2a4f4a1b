// The records of what a program says through <brick/brick.h>. They are in the thread lanes.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "inject/ring/records.h"

namespace brick::ring {

// The numbers are those of brick_dtype and brick.v1.Tensor.Type.
enum class Dtype : uint8_t { kF32, kF16, kBf16, kF64, kI32, kI8 };
inline constexpr std::array<std::string_view, 6> kDtypeNames = {"f32", "f16", "bf16",
                                                                "f64", "i32", "i8"};

constexpr size_t SizeOf(Dtype dtype) {
  constexpr std::array<size_t, kDtypeNames.size()> kSizes = {4, 2, 2, 8, 4, 1};
  return kSizes[static_cast<size_t>(dtype)];
}

// The text goes on the end of the innermost range's name.
struct DeclaredWork {
  static constexpr Type kType = Type::kDeclaredWork;
};

// The enumerations are those of brick.v1.Notes. The text is a counter's name, or the note's text.
struct Note {
  static constexpr Type kType = Type::kNote;
  enum : uint8_t { kText = 1, kCounter, kTensor, kPosition };
  enum : uint8_t { kToMark = 1, kToSpan };
  int64_t time_ns = 0;
  uint64_t span = 0;
  uint64_t position = 0;  // Plus one.
  int64_t value = 0;
  uint8_t type = 0;
  uint8_t attached = 0;
};

// As in brick.v1.Tensor.
struct TensorSummary {
  double l2 = 0;
  double mean = 0;
  double min = 0;
  double max = 0;
  uint64_t nan_count = 0;
  uint64_t inf_count = 0;
  uint64_t not_finite_hash = 0;
  std::array<double, 128> projection = {};
};

// The text is its name, and then its first values or why it was skipped.
struct Tensor {
  static constexpr Type kType = Type::kTensor;
  Note note = {};
  uint64_t address = 0;
  uint64_t count = 0;
  int64_t read_ns = 0;
  std::array<uint64_t, 8> shape = {};
  TensorSummary summary = {};
  uint16_t name_bytes = 0;
  uint8_t rank = 0;
  Dtype dtype = Dtype::kF32;
  Flag on_device = false;
  Flag is_skipped = false;
  Flag in_capture = false;
};

// The text is more of the values of the thread's next Tensor.
struct TensorPart {
  static constexpr Type kType = Type::kTensorPart;
  int64_t time_ns;
  uint64_t offset;
};

}  // namespace brick::ring
