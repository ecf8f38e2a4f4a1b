// The activity buffers that CUPTI fills.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <span>
#include <unordered_map>
#include <vector>

#include "inject/ring/writer.h"

namespace brick::capture {

// CUPTI calls in with its own lock held, so nothing here calls CUPTI.
class BufferPool {
 public:
  static constexpr size_t kBufferBytes = 128 << 10;  // The largest.

  explicit BufferPool(ring::OnFull on_full) : on_full_(on_full) {}

  // Never declines for lack of room, which crashes CUPTI before 12.9. Memory stays bounded because
  // a returned buffer is emptied at once, into the ring or into the count of drops.
  //
  // One unfinished record withholds its whole buffer, so on a GPU that is never idle only full ones
  // come back. Each is therefore as large as its thread has lately filled in a short time.
  std::span<uint8_t> Lend(size_t most_bytes);
  // False for another CUPTI client's buffer, which must be left alone. Else TakeBack must follow.
  bool BeginEmptying(uint8_t* buffer);
  size_t LentCount();
  // Only a buffer that CUPTI has returned is ever reused or freed, at exit too.
  void TakeBack(uint8_t* buffer);

  bool holds_many() const { return holds_many_; }
  // With many more launching threads than cores, CUPTI's one worker gets too little time, and full
  // buffers pile up. Whether one whose work ended at that time must be dropped unread for that.
  bool MustShed(int64_t work_end_ns) const;
  // With BRICK_ON_FULL=wait, a launch waits for the one that is being emptied instead.
  void GiveWay() const {
    if (must_wait_.load(std::memory_order_relaxed)) WaitWhileEmptying();
  }

 private:
  void WaitWhileEmptying() const;
  void NoteCount();

  const ring::OnFull on_full_;
  std::atomic<bool> holds_many_ = false;
  std::atomic<bool> must_wait_ = false;
  std::atomic<int64_t> wait_until_ns_ = 0;
  std::mutex mutex_;
  std::unordered_map<uint8_t*, size_t> lent_;  // With their sizes.
  size_t lent_bytes_ = 0;
  std::vector<uint8_t*> spare_;  // Of the largest size.
};

}  // namespace brick::capture
