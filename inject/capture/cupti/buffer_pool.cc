#include "inject/capture/cupti/buffer_pool.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <new>
#include <thread>
#include <utility>

#include "inject/capture/session/guest.h"
#include "inject/ring/system.h"

namespace brick::capture {
namespace {

constexpr size_t kMaxSpare = 32;
constexpr size_t kMostLentBytes = 16 << 20;
constexpr int64_t kOverdueNs = 300 * ring::kMillisecondNs;  // Three flushes.
constexpr int64_t kLongestWaitNs = 200 * ring::kMillisecondNs;
constexpr size_t kLeastBufferBytes = 4 << 10;  // About 18 kernels.
constexpr int64_t kFillingNs = 50 * ring::kMillisecondNs;

// It halves for each doubling of the time since this thread's last request, and doubles in a burst.
size_t NextSize(size_t most_bytes) {
  thread_local size_t bytes = kLeastBufferBytes;
  thread_local int64_t asked_ns = 0;
  const int64_t now_ns = ring::MonotonicNs();
  int64_t took_ns = now_ns - std::exchange(asked_ns, now_ns);
  if (took_ns < kFillingNs) bytes *= 2;
  for (; took_ns > 2 * kFillingNs && bytes > kLeastBufferBytes; took_ns /= 2) bytes /= 2;
  return bytes = std::clamp(bytes, kLeastBufferBytes, most_bytes);
}

}  // namespace

std::span<uint8_t> BufferPool::Lend(size_t most_bytes) {
  const size_t bytes = NextSize(most_bytes);
  const std::lock_guard lock(mutex_);
  uint8_t* buffer = nullptr;
  if (bytes < kBufferBytes || spare_.empty()) {
    // From malloc, because a client that replaces our callbacks may be handed it, and free it.
    buffer = static_cast<uint8_t*>(std::malloc(bytes));
    if (buffer == nullptr) throw std::bad_alloc();
  } else {
    buffer = spare_.back();
    spare_.pop_back();
  }
  // An address is in `lent_` already if such a client has freed it, and malloc has reused it.
  lent_bytes_ += bytes - std::exchange(lent_[buffer], bytes);
  NoteCount();
  return {buffer, bytes};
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
  const size_t bytes = lent_[buffer];
  lent_.erase(buffer);
  lent_bytes_ -= bytes;
  wait_until_ns_ = 0;
  NoteCount();
  if (bytes == kBufferBytes && spare_.size() < kMaxSpare) {
    spare_.push_back(buffer);
  } else {
    std::free(buffer);
  }
}

void BufferPool::NoteCount() {
  const bool holds_many = lent_bytes_ > kMostLentBytes;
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
