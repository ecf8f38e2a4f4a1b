// The simulated driver's allocations. All are in host memory.
#pragma once

#include <cupti.h>

#include <cstddef>

namespace sim {

void* Allocate(size_t bytes, CUpti_ActivityMemoryKind kind, bool from_pool = false);
bool Free(void* pointer);
CUpti_ActivityMemoryKind KindOf(const void* pointer);

}  // namespace sim
