// Notices that the profiled process is gone. It needs no pidfd.
#pragma once

#include <atomic>
#include <cstdint>

#include "inject/ring/layout.h"

namespace brick::relay {

// It must last until the relay exits: its thread may never return.
class HostWatch {
 public:
  HostWatch(ring::Header& header, int ring_fd);

  // True after a kill, an _exit or an exec. The first two are seen even without the life lock.
  bool IsGone();

 private:
  int64_t pid_;
  std::atomic<bool> lock_released_ = false;
  int64_t next_check_ns_ = 0;
};

}  // namespace brick::relay
