// Sums a tensor in one pass: its norm, mean, extremes and projection. docs/format.md defines them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string_view>

#include "inject/ring/notes.h"

namespace brick::capture {

// It is too large for a thread's stack.
class TensorSummer {
 public:
  // Every piece but the last must be a multiple of this many elements.
  static constexpr size_t kBlock = 512;

  void Begin(ring::Dtype dtype);
  void Add(std::string_view bytes);
  ring::TensorSummary Finish();

 private:
  static constexpr size_t kRow = 64;
  static constexpr size_t kSketches = 2;
  static constexpr double kInfinity = std::numeric_limits<double>::infinity();

  struct Totals {
    double sum = 0;
    double squares = 0;
    double min = kInfinity;
    double max = -kInfinity;
  };

  // The same code, compiled for two instruction sets.
  void AddPortably(std::string_view bytes);
  void AddWithAvx2(std::string_view bytes);
  void AddBlocks(std::string_view bytes);
  void Widen(const char* bytes, size_t count);
  Totals SumBlock() const;
  Totals SumFiniteValues(size_t count);
  void Project(size_t count);

  ring::Dtype dtype_ = ring::Dtype::kF32;
  uint64_t count_ = 0;
  Totals totals_;
  ring::TensorSummary summary_;
  alignas(64) std::array<double, kBlock> block_;
  // By sketch, rotation and column, so that a row is added with aligned stores. Finish rotates.
  // A row is cleared at its first use.
  alignas(64) std::array<std::array<std::array<double, kRow>, kRow>, kSketches> rows_;
  std::array<uint64_t, kSketches> used_rotations_{};
};

}  // namespace brick::capture
