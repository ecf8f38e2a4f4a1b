#include "inject/capture/cupti/buffer_pool.h"

#include <chrono>
#include <cstdlib>
#include <new>
#include <thread>

#include "inject/capture/session/guest.h"
#include "inject/ring/system.h"

namespace brick::capture {
namespace {

constexpr size_t kMaxSpare = 32;
constexpr size_t kMostLent = (16 << 20) / BufferPool::kBufferBytes;
constexpr int64_t kOverdueNs = 300 * ring::kMillisecondNs;  // Three flushes.
constexpr int64_t kLongestWaitNs = 200 * ring::kMillisecondNs;

}  // namespace

uint8_t* BufferPool::Lend() {
  const std::lock_guard lock(mutex_);
  uint8_t* buffer = nullptr;
  if (spare_.empty()) {
    // From malloc, because a client that replaces our callbacks may be handed it, and free it.
    buffer = static_cast<uint8_t*>(std::malloc(kBufferBytes));
    if (buffer == nullptr) throw std::bad_alloc();
  } else {
    buffer = spare_.back();
    spare_.pop_back();
  }
  lent_.insert(buffer);
  NoteCount();
  return buffer;
}

bool BufferPool::BeginEmptying(uint8_t* buffer) {
  const std::lock_guard lock(mutex_);
  if (!lent_.contains(buffer)) return false;
  wait_until_ns_ = ring::MonotonicNs() + kLongestWaitNs;
  return true;
}

size_t BufferPool::LentCount() {
  const std::lock_guard lock(mutex_);
  return lent_.size();
}

void BufferPool::TakeBack(uint8_t* buffer) {
  const std::lock_guard lock(mutex_);
  lent_.erase(buffer);
  wait_until_ns_ = 0;
  NoteCount();
  if (spare_.size() < kMaxSpare) {
    spare_.push_back(buffer);
  } else {
    std::free(buffer);
  }
}

void BufferPool::NoteCount() {
  const bool holds_many = lent_.size() > kMostLent;
  if (holds_many == holds_many_) return;
  holds_many_ = holds_many;
  must_wait_ = holds_many && on_full_ == ring::OnFull::kWait;
}

// Many buffers may also wait for the GPU, behind a deep queue. Those come back fresh.
bool BufferPool::MustShed(int64_t work_end_ns) const {
  return on_full_ == ring::OnFull::kDrop && holds_many_ && work_end_ns != 0 &&
         ring::RealtimeNs() - work_end_ns > kOverdueNs;
}

void BufferPool::WaitWhileEmptying() const {
  const Undisturbed undisturbed;
  const int64_t until_ns = wait_until_ns_;
  while (must_wait_ && wait_until_ns_ != 0 && ring::MonotonicNs() < until_ns)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

}  // namespace brick::capture
