// Percentiles of durations, within 1%, in memory that does not grow with their number.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <tuple>
#include <vector>

namespace brick {

class Histogram {
 public:
  static auto Fields(auto& self) {
    return std::tie(self.count_, self.min_, self.max_, self.first_bucket_, self.counts_);
  }
  // For one whose fields were read from a file.
  bool IsValid() const;

  // The value must not be negative.
  void Add(int64_t value_ns) {
    const int bucket = BucketOf(value_ns);
    if (const auto index = static_cast<size_t>(bucket - first_bucket_); index < counts_.size())
        [[likely]] {
      ++counts_[index];
      ++count_;
    } else {
      AddTo(bucket, 1);
    }
    if (value_ns < min_) [[unlikely]]
      min_ = value_ns;
    if (value_ns > max_) [[unlikely]]
      max_ = value_ns;
  }
  void Add(const Histogram& other);

  // By nearest rank. All three need at least one value.
  int64_t Percentile(int percent) const;
  int64_t min() const { return min_; }
  int64_t max() const { return max_; }

 private:
  // 64 buckets an octave. A bucket's middle is then within 1/128 of any value in it.
  static constexpr int kPrecisionBits = 6;

  static int BucketOf(int64_t value) {
    const auto width = static_cast<int>(std::bit_width(static_cast<uint64_t>(value)));
    const int shift = std::max(0, width - kPrecisionBits - 1);
    return (shift << kPrecisionBits) + static_cast<int>(value >> shift);
  }
  static int64_t MiddleOf(int bucket);
  void AddTo(int bucket, int64_t count);

  int64_t count_ = 0;
  int64_t min_ = INT64_MAX;
  int64_t max_ = 0;
  // Only the buckets from the lowest used to the highest used.
  int first_bucket_ = 0;
  std::vector<int64_t> counts_;
};

}  // namespace brick
