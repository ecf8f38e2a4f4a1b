#pragma once

#include <absl/container/flat_hash_set.h>

#include <cstdint>

#include "collector/analysis/join/walk.h"

namespace brick {

// Tells a kernel's first run, or the first copy of a kind, from the later ones.
class SeenWork {
 public:
  // Returns whether it is new.
  bool Add(const WorkShape& shape) { return serials_.insert(shape.serial).second; }

 private:
  absl::flat_hash_set<uint32_t> serials_;
};

}  // namespace brick
