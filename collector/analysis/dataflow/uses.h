// The bytes that each operation reads and writes.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "collector/analysis/dataflow/allocations.h"
#include "collector/analysis/dataflow/byte_set.h"
#include "collector/analysis/dataflow/kernel_cache.h"
#include "collector/analysis/dataflow/recorded_work.h"
#include "collector/analysis/names/vocabulary.h"

namespace brick::dataflow {

struct Use {
  uint64_t pointer = 0;
  bool writes = false;
  UseBasis basis = UseBasis::kExact;
  ByteSet bytes = {};
  Allocation allocation = {};
  bool is_on_host = false;  // One side of a copy. The host's own reads and writes are not seen.
};

struct Uses {
  // One read for each pointer, and up to two writes, of which the exact one is the later.
  std::vector<Use> list;
  std::string reason;  // Why any are inexact or missing.
};

// In the order of the operations.
std::vector<Uses> FindUses(const RecordedWork& recorded, KernelCache& kernels);

}  // namespace brick::dataflow
