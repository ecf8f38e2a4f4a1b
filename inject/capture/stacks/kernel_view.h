// What the kernel says of one of the host's threads, through /proc.
#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <optional>

#include "inject/ring/host_state.h"

namespace brick::capture {

// Gives the calling thread an empty table of descriptors of its own. The host may count on its next
// descriptor's number or close them all, so a lasting thread must open nothing in the host's table.
// Returns false if the kernel is older than 5.9.
bool LeaveHostsDescriptors();

// Only for a thread that has done that.
class KernelView {
 public:
  // The scheduler's sums. They are all 0 if the kernel keeps none.
  struct Times {
    bool operator==(const Times&) const = default;

    int64_t running_ns = 0;
    int64_t runnable_ns = 0;  // Waiting for a core.
    int64_t turns = 0;
  };
  // A thread that is blocked.
  struct Wait {
    ring::HostState state;
    uintptr_t futex;  // 0 if it waits on none.
    uintptr_t stack_pointer;
    uintptr_t program_counter;
  };

  explicit KernelView(pid_t thread);
  ~KernelView();
  KernelView(const KernelView&) = delete;
  KernelView& operator=(const KernelView&) = delete;

  bool is_open() const { return call_fd_ >= 0; }
  Times ReadTimes() const;
  // Nothing if the thread runs, or is ready to.
  std::optional<Wait> ReadWait() const;

 private:
  long call_fd_;
  long times_fd_;
};

}  // namespace brick::capture
