#include "inject/capture/buffer_pool.h"

#include <cstdlib>
#include <new>

namespace brick::capture {
namespace {

constexpr size_t kMaxSpare = 32;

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
  return buffer;
}

bool BufferPool::IsLent(uint8_t* buffer) {
  const std::lock_guard lock(mutex_);
  return lent_.contains(buffer);
}

size_t BufferPool::LentCount() {
  const std::lock_guard lock(mutex_);
  return lent_.size();
}

void BufferPool::TakeBack(uint8_t* buffer) {
  const std::lock_guard lock(mutex_);
  lent_.erase(buffer);
  if (spare_.size() < kMaxSpare) {
    spare_.push_back(buffer);
  } else {
    std::free(buffer);
  }
}

}  // namespace brick::capture
