// Splits a device's span: each instant is compute, else communication, else transfer, else idle.
#pragma once

#include <algorithm>
#include <cstdint>

#include "collector/analysis/category.h"
#include "proto/events.h"

namespace brick {

class Budget {
 public:
  // Work must come in order of its start.
  void Add(int64_t start_ns, int64_t end_ns, Category kind) {
    first_ns_ = std::min(first_ns_, start_ns);
    any_.Add(start_ns, end_ns);
    if (kind == Category::kTransfer) return;
    kernels_.Add(start_ns, end_ns);
    if (kind != Category::kCommunication) compute_.Add(start_ns, end_ns);
  }

  bool empty() const { return first_ns_ == INT64_MAX; }
  int64_t span_ns() const { return empty() ? 0 : WrappingSub(any_.end_ns, first_ns_); }
  int64_t busy_ns() const { return any_.length_ns; }
  int64_t compute_ns() const { return compute_.length_ns; }
  int64_t communication_ns() const { return WrappingSub(kernels_.length_ns, compute_ns()); }
  int64_t transfer_ns() const { return WrappingSub(busy_ns(), kernels_.length_ns); }
  int64_t idle_ns() const { return WrappingSub(span_ns(), busy_ns()); }

 private:
  struct Union {
    int64_t end_ns = INT64_MIN;
    int64_t length_ns = 0;

    void Add(int64_t from_ns, int64_t to_ns) {
      if (to_ns <= end_ns) return;
      length_ns = WrappingAdd(length_ns, WrappingSub(to_ns, std::max(from_ns, end_ns)));
      end_ns = to_ns;
    }
  };

  int64_t first_ns_ = INT64_MAX;
  // Each contains the one before.
  Union compute_;
  Union kernels_;
  Union any_;
};

}  // namespace brick
