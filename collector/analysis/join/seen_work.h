#pragma once

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <cstdint>
#include <vector>

#include "collector/analysis/join/walk.h"

namespace brick {

// Tells a kernel's first run, or the first copy of a kind, from the later ones.
class SeenWork {
 public:
  // Returns whether it is new.
  bool Add(const WorkShape& shape) {
    const bool is_known =
        shape.kernel && *shape.kernel < kernels_.size() && kernels_[*shape.kernel] != 0;
    if (is_known) [[likely]]
      return false;
    return Insert(shape);
  }

 private:
  [[gnu::noinline]] bool Insert(const WorkShape& shape) {
    if (!shape.kernel) return others_.insert(shape.serial).second;
    kernels_.resize(std::max<size_t>(kernels_.size(), *shape.kernel + 1));
    kernels_[*shape.kernel] = 1;
    return true;
  }

  std::vector<uint8_t> kernels_;
  absl::flat_hash_set<uint32_t> others_;
};

}  // namespace brick
