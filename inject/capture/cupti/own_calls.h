// The CUDA calls that brick makes itself, as to read a tensor. They and their work stay out of the
// run.
#pragma once

#include <cstdint>

#include "inject/capture/session/thread_state.h"

namespace brick::capture {

// While one exists, this thread's calls are brick's.
class OwnCalls {
 public:
  OwnCalls() {
    ThisThread().makes_own_calls = true;
    ThisThread().epoch = 0;
  }
  ~OwnCalls() { ThisThread().makes_own_calls = false; }
  OwnCalls(const OwnCalls&) = delete;
  OwnCalls& operator=(const OwnCalls&) = delete;

  static bool active() { return ThisThread().makes_own_calls; }
  // CUPTI's records of this call are ignored.
  static void Remember(uint32_t correlation);
  // Only the latest are remembered: more than CUPTI holds back.
  static bool Contains(uint32_t correlation);
};

}  // namespace brick::capture
