// All that the library keeps for each thread.
#pragma once

#include <cstdint>

namespace brick::capture {

class ThreadRecorder;

struct ThreadState {
  ThreadRecorder* recorder = nullptr;
  // While this is Session::epoch, its launches may take the short way (repeated_launch.h).
  uint64_t epoch = 0;
  // The correlation id of the launch that it has entered that way and may leave that way, or -1.
  int64_t launch = -1;
  uint32_t until_timed = 1;  // See own_cost.h.
  bool is_bricks = false;    // All its time is being counted as brick's.
  bool makes_own_calls = false;
  bool adds_a_sync = false;
  bool loads_code = false;
};

// It is reached through a TLS descriptor, in four instructions. Before glibc 2.40, a descriptor's
// slow path can overwrite vector registers. So only the two functions below name it.
inline constinit thread_local ThreadState thread_state;

// NOLINTNEXTLINE(clang-diagnostic-unknown-attributes)
[[gnu::noipa]] inline ThreadState& ThisThread() { return thread_state; }

// ThisThread without the call. Only for a callback's first line, where no vector register is in
// use.
[[gnu::always_inline]] inline ThreadState& ThisThreadInline() {
  ThreadState* state = &thread_state;
  asm("" : "+r"(state));  // Keeps the compiler from looking up the address again at each use.
  return *state;
}

}  // namespace brick::capture
