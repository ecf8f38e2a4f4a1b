// Finds the activity records in a buffer that CUPTI has returned.
#pragma once

#include <cupti.h>

#include <span>
#include <vector>

#include "inject/capture/cupti/cupti_library.h"

namespace brick::capture {

inline bool IsAKernel(const CUpti_Activity* record) {
  return record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL ||
         record->kind == CUPTI_ACTIVITY_KIND_KERNEL;
}

struct BufferRecords {
  // It calls CUPTI, so the caller must hold no lock.
  static BufferRecords Find(const CuptiLibrary& cupti, std::span<uint8_t> buffer);

  std::vector<const CUpti_Activity*> list;
  // Why the list ends early. There is no way past a record that CUPTI rejects.
  CUptiResult error = CUPTI_SUCCESS;
};

}  // namespace brick::capture
