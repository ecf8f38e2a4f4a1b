// The activity buffers that CUPTI fills.
#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <unordered_set>
#include <vector>

namespace brick::capture {

// CUPTI calls in with its own lock held, so nothing here calls CUPTI.
class BufferPool {
 public:
  // Small, because one unfinished record withholds its whole buffer.
  static constexpr size_t kBufferBytes = 128 << 10;

  // Never declines for lack of room, which crashes CUPTI before 12.9. Memory stays bounded because
  // a returned buffer is emptied at once, into the ring or into the count of drops.
  uint8_t* Lend();
  // False for another CUPTI client's buffer, which must be left alone.
  bool IsLent(uint8_t* buffer);
  size_t LentCount();
  // Only a buffer that CUPTI has returned is ever reused or freed, at exit too.
  void TakeBack(uint8_t* buffer);

 private:
  std::mutex mutex_;
  std::unordered_set<uint8_t*> lent_;
  std::vector<uint8_t*> spare_;
};

}  // namespace brick::capture
