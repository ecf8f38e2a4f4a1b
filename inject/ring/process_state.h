// Whether the process on the other side of the ring is still there.
#pragma once

#include <cstdint>

namespace brick::ring {

// Also if nobody has waited for it yet, as in a container whose PID 1 never does.
bool HasEnded(int64_t pid);

}  // namespace brick::ring
