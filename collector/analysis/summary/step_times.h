// The lengths of a process's steps, for a view of so many that they cannot be listed.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <tuple>

#include "collector/base/histogram.h"
#include "collector/base/merge.h"

namespace brick {

struct StepTimes {
  static constexpr std::array kBucketSeconds = {
      0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0};

  static auto Fields(auto& self) {
    return std::tie(self.count, self.first_start_ns, self.last_start_ns, self.whole, self.sum_ns,
                    self.squares, self.lengths, self.at_most);
  }

  void AddLength(int64_t length_ns) {
    const auto ns = static_cast<double>(length_ns);
    ++whole;
    sum_ns += ns;
    squares += ns * ns;
    lengths.Add(std::max<int64_t>(0, length_ns));
    for (size_t i = 0; i < at_most.size(); ++i) at_most[i] += ns <= kBucketSeconds[i] * 1e9 ? 1 : 0;
  }

  int64_t count = 0;
  Least first_start_ns;
  Most last_start_ns;
  // The rest leave out a step that was cut short, lacks work or is open at a seam.
  int64_t whole = 0;
  double sum_ns = 0;
  double squares = 0;
  Histogram lengths;
  std::array<int64_t, kBucketSeconds.size()> at_most = {};
};

}  // namespace brick
