// Follows PyTorch's caching allocator, of which CUDA sees only the large segments.
#pragma once

#include "inject/capture/session/session.h"

namespace brick::capture {

// The allocator tells PyTorch's own profiler of every block, through two functions of libc10. This
// puts functions of ours before them.
void WatchTorchAllocator(Session& session);

}  // namespace brick::capture
