#include "inject/capture/tensor_summer.h"

#include <algorithm>
#include <bit>
#include <cfenv>
#include <cmath>
#include <cstring>

namespace brick::capture {
namespace {

using Lanes = double __attribute__((vector_size(32), may_alias));
constexpr size_t kLanes = sizeof(Lanes) / sizeof(double);

// The output of SplitMix64 for a state of `x`.
constexpr uint64_t Scramble(uint64_t x) {
  x += 0x9e3779b97f4a7c15;
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

// The signs that four bits stand for.
alignas(64) constexpr auto kSigns = [] {
  std::array<std::array<double, kLanes>, 1 << kLanes> signs{};
  for (size_t bits = 0; bits < signs.size(); ++bits) {
    for (size_t lane = 0; lane < kLanes; ++lane)
      signs[bits][lane] = (bits >> lane & 1) != 0 ? -1 : 1;
  }
  return signs;
}();

// The host may trap on NaN, flush subnormals or read the flags.
class DefaultFloatingPoint {
 public:
  DefaultFloatingPoint() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatingPoint() { std::fesetenv(&saved_); }
  DefaultFloatingPoint(const DefaultFloatingPoint&) = delete;
  DefaultFloatingPoint& operator=(const DefaultFloatingPoint&) = delete;

 private:
  std::fenv_t saved_{};
};

// Without a branch, so that it is vectorized.
[[gnu::always_inline]] inline float FromHalf(uint16_t half) {
  const int32_t magnitude = half & 0x7fff;
  const int32_t is_subnormal = (magnitude - 0x400) >> 31;
  const int32_t is_special = (0x7bff - magnitude) >> 31;
  const int32_t normal = ((magnitude << 13) + (112 << 23)) | (is_special & 0x7f800000);
  const auto subnormal = std::bit_cast<int32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  return std::bit_cast<float>((normal & ~is_subnormal) | (subnormal & is_subnormal) |
                              (half & 0x8000) << 16);
}

template <typename Stored, typename Convert>
[[gnu::always_inline]] inline void WidenAs(const char* __restrict bytes, size_t count,
                                           double* __restrict out, Convert convert) {
  const auto widen = [&](size_t i) __attribute__((always_inline)) {
    Stored stored;
    std::memcpy(&stored, bytes + i * sizeof(stored), sizeof(stored));
    out[i] = convert(stored);
  };
  // Only a loop of a fixed length is vectorized at -O2.
  if (count == TensorSummer::kBlock) {
    for (size_t i = 0; i < TensorSummer::kBlock; ++i) widen(i);
  } else {
    for (size_t i = 0; i < count; ++i) widen(i);
  }
}

}  // namespace

void TensorSummer::Begin(ring::Dtype dtype) {
  dtype_ = dtype;
  count_ = 0;
  totals_ = {};
  summary_ = {};
  used_rotations_ = {};
}

[[gnu::always_inline]] inline void TensorSummer::Widen(const char* bytes, size_t count) {
  const auto plain = [](auto value) { return static_cast<double>(value); };
  double* out = block_.data();
  switch (dtype_) {
    case ring::Dtype::kF32:
      return WidenAs<float>(bytes, count, out, plain);
    case ring::Dtype::kF16:
      return WidenAs<uint16_t>(bytes, count, out, [](uint16_t bits) { return FromHalf(bits); });
    case ring::Dtype::kBf16:
      return WidenAs<uint16_t>(bytes, count, out, [](uint16_t bits) {
        return std::bit_cast<float>(uint32_t{bits} << 16);
      });
    case ring::Dtype::kF64:
      return WidenAs<double>(bytes, count, out, plain);
    case ring::Dtype::kI32:
      return WidenAs<int32_t>(bytes, count, out, plain);
    case ring::Dtype::kI8:
      return WidenAs<int8_t>(bytes, count, out, plain);
  }
}

// Of a whole block. The squares are not finite if any value is not.
[[gnu::always_inline]] inline TensorSummer::Totals TensorSummer::SumBlock() const {
  const auto* values = reinterpret_cast<const Lanes*>(block_.data());
  Lanes sum = {};
  Lanes squares = {};
  Lanes low = values[0];
  Lanes high = values[0];
  for (size_t i = 0; i < kBlock / kLanes; i += 2) {
    const Lanes a = values[i];
    const Lanes b = values[i + 1];
    sum += a + b;
    squares += a * a + b * b;
    const Lanes lower = a < b ? a : b;
    const Lanes higher = a > b ? a : b;
    low = low < lower ? low : lower;
    high = high > higher ? high : higher;
  }
  Totals totals;
  for (size_t lane = 0; lane < kLanes; ++lane) {
    totals = {totals.sum + sum[lane], totals.squares + squares[lane],
              std::min(totals.min, double{low[lane]}), std::max(totals.max, double{high[lane]})};
  }
  return totals;
}

// It counts the others, and leaves zeros in their place and in the rest of the block.
TensorSummer::Totals TensorSummer::SumFiniteValues(size_t count) {
  Totals totals;
  for (size_t i = 0; i < count; ++i) {
    double& value = block_[i];
    if (std::isfinite(value)) {
      totals = {totals.sum + value, totals.squares + value * value, std::min(totals.min, value),
                std::max(totals.max, value)};
      continue;
    }
    ++(std::isnan(value) ? summary_.nan_count : summary_.inf_count);
    const uint64_t kind = std::isnan(value) ? 0 : value > 0 ? 1 : 2;
    summary_.not_finite_hash += Scramble(3 * (count_ + i) + kind);
    value = 0;
  }
  std::fill(block_.begin() + static_cast<ptrdiff_t>(count), block_.end(), 0);
  return totals;
}

[[gnu::always_inline]] inline void TensorSummer::Project(size_t count) {
  for (size_t start = 0; start < count; start += kRow) {
    const auto* values = reinterpret_cast<const Lanes*>(&block_[start]);
    for (size_t sketch = 0; sketch < kSketches; ++sketch) {
      const uint64_t signs = Scramble((count_ + start) / kRow * kSketches + sketch);
      const size_t rotation = Scramble(signs) % kRow;
      if ((used_rotations_[sketch] >> rotation & 1) == 0) rows_[sketch][rotation] = {};
      used_rotations_[sketch] |= uint64_t{1} << rotation;
      auto* sums = reinterpret_cast<Lanes*>(rows_[sketch][rotation].data());
#pragma GCC unroll 16
      for (size_t i = 0; i < kRow / kLanes; ++i)
        sums[i] += values[i] * *reinterpret_cast<const Lanes*>(
                                   kSigns[(signs >> (kLanes * i)) % kSigns.size()].data());
    }
  }
}

[[gnu::always_inline]] inline void TensorSummer::AddBlocks(std::string_view bytes) {
  constexpr size_t kCacheLine = 64;
  const size_t size = ring::SizeOf(dtype_);
  while (bytes.size() >= size) {
    const size_t count = std::min(kBlock, bytes.size() / size);
    Widen(bytes.data(), count);
    bytes.remove_prefix(count * size);
    // Memory would be idle while this block is summed.
    for (size_t ahead = 0; ahead < std::min(bytes.size(), count * size); ahead += kCacheLine)
      __builtin_prefetch(bytes.data() + ahead);
    Totals block = count == kBlock ? SumBlock() : Totals{.squares = kInfinity};
    if (!std::isfinite(block.squares)) block = SumFiniteValues(count);
    totals_ = {totals_.sum + block.sum, totals_.squares + block.squares,
               std::min(totals_.min, block.min), std::max(totals_.max, block.max)};
    Project(count);
    count_ += count;
  }
}

[[gnu::noinline]] void TensorSummer::AddPortably(std::string_view bytes) { AddBlocks(bytes); }

#ifdef __x86_64__
[[gnu::target("avx2")]] void TensorSummer::AddWithAvx2(std::string_view bytes) { AddBlocks(bytes); }
#endif

void TensorSummer::Add(std::string_view bytes) {
  const DefaultFloatingPoint mode;
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return AddWithAvx2(bytes);
#endif
  AddPortably(bytes);
}

ring::TensorSummary TensorSummer::Finish() {
  const DefaultFloatingPoint mode;
  const uint64_t finite = count_ - summary_.nan_count - summary_.inf_count;
  if (finite == 0) return summary_;
  summary_.l2 = std::sqrt(totals_.squares);
  summary_.mean = totals_.sum / static_cast<double>(finite);
  summary_.min = totals_.min;
  summary_.max = totals_.max;
  for (size_t sketch = 0; sketch < kSketches; ++sketch) {
    for (uint64_t left = used_rotations_[sketch]; left != 0; left &= left - 1) {
      const auto rotation = static_cast<size_t>(std::countr_zero(left));
      for (size_t column = 0; column < kRow; ++column)
        summary_.projection[sketch * kRow + (column + rotation) % kRow] +=
            rows_[sketch][rotation][column];
    }
  }
  return summary_;
}

}  // namespace brick::capture
