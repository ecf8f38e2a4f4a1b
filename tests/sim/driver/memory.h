// The simulated driver's allocations. All are in host memory.
#pragma once

#include <cupti.h>

#include <cstddef>

namespace sim {

void* Allocate(size_t bytes, CUpti_ActivityMemoryKind kind, bool from_pool = false);
// For memory that the program maps itself. It gives no record.
void NoteMapping(void* pointer, size_t bytes, bool is_mapped);
bool Free(void* pointer);
CUpti_ActivityMemoryKind KindOf(const void* pointer);

}  // namespace sim
