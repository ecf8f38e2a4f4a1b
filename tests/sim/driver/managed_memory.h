// Managed memory. An allocation is wholly on the host or wholly on the device, and every kernel is
// taken to touch all of them.
#pragma once

#include <cuda.h>

namespace sim {

// Before a kernel.
void MigrateOnDemand(CUstream stream);
void ForgetManaged(const void* pointer);

}  // namespace sim
