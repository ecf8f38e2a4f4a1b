// Decides at each tick of the timer whether to flush.
#pragma once

#include <atomic>

namespace brick::capture {

// Normally every tick flushes. But CUPTI does not say when another client has replaced our buffer
// callbacks, and each flush would then make that client set aside one of its own large buffers.
// The sign is that CUDA calls go on while no buffer is asked for or returned. A long graph capture
// looks the same, so flushes only become rare, until the next buffer comes.
class FlushPacer {
 public:
  void NoteCall() {
    if (!called_.load(std::memory_order_relaxed)) called_ = used_ = true;
  }
  void NoteBuffer() { heard_ = used_ = true; }

  // A flush before any work has deadlocked other tools.
  bool used() const { return used_; }

  // For the timer's thread only.
  bool ShouldFlush() {
    if (called_.exchange(false) || unanswered_ticks_ >= kPatienceTicks) ++unanswered_ticks_;
    if (heard_.exchange(false)) unanswered_ticks_ = 0;
    return unanswered_ticks_ < kPatienceTicks || unanswered_ticks_ % kRareTicks == 0;
  }

 private:
  static constexpr unsigned kPatienceTicks = 30;
  static constexpr unsigned kRareTicks = 100;

  std::atomic<bool> used_ = false;
  std::atomic<bool> called_ = false;
  std::atomic<bool> heard_ = false;
  unsigned unanswered_ticks_ = 0;
};

}  // namespace brick::capture
