// What each thread that calls CUDA tells the sampler of itself.
#pragma once

#include <pthread.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <span>

namespace brick::capture {

struct alignas(64) WatchedThread {
  static constexpr int64_t kInACall = INT64_MAX;

  std::atomic<pid_t> id = 0;          // 0 while the entry is free.
  std::atomic<uintptr_t> handle = 0;  // Its pthread_t.
  std::atomic<uintptr_t> python_thread = 0;
  std::atomic<int64_t> last_call_ns = 0;  // When its last CUDA call ended, or kInACall.
  std::atomic<bool> has_launched = false;
  std::atomic<uint64_t> mpi_stack = 0;  // The id of the stack of the MPI call that it is in.
};

class WatchedThreads {
 public:
  // If there are too many, the thread gets an entry that the sampler does not read.
  static WatchedThread& AddThisThread() {
    const pid_t id = gettid();
    for (size_t i = 0; i < kMost; ++i) {
      WatchedThread& entry = entries_[i];
      if (pid_t free = 0; !entry.id.compare_exchange_strong(free, id)) continue;
      entry.handle = pthread_self();
      for (size_t used = used_; used <= i && !used_.compare_exchange_weak(used, i + 1);) {
      }
      return entry;
    }
    return entries_[kMost];
  }
  static void Remove(WatchedThread& entry) {
    entry.python_thread = entry.mpi_stack = 0;
    entry.last_call_ns = 0;
    entry.has_launched = false;
    entry.id = 0;
  }
  // Some may be free.
  static std::span<const WatchedThread> All() { return {entries_.data(), used_.load()}; }

 private:
  static constexpr size_t kMost = 256;

  static inline constinit std::array<WatchedThread, kMost + 1> entries_;
  static inline constinit std::atomic<size_t> used_ = 0;
};

}  // namespace brick::capture
