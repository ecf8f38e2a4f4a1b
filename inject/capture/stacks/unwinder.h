// Takes the calling thread's native stack.
#pragma once

#include <cstdint>
#include <vector>

namespace brick::capture {

struct NativeFrame {
  uintptr_t return_address;
  uintptr_t stack_pointer;  // Of the function that holds that address, as it made its call.
};

// Innermost first, from the frames at or above `from`, an address on the stack. It takes about a
// microsecond for each frame.
void Unwind(const void* from, std::vector<NativeFrame>& frames);

}  // namespace brick::capture
