#include "tests/sim/cupti/buffers.h"

#include <pthread.h>

#include <algorithm>
#include <csignal>
#include <cstring>

#include "tests/sim/driver/options.h"

namespace sim {

std::recursive_mutex& CuptiLock() {
  static auto& mutex = *new std::recursive_mutex;
  return mutex;
}

void Buffers::Register(CUpti_BuffersCallbackRequestFunc request,
                       CUpti_BuffersCallbackCompleteFunc complete) {
  if (complete_ == nullptr && GetOptions().no_worker == 0) {
    std::thread([this] {
      sigset_t all;
      sigfillset(&all);
      pthread_sigmask(SIG_SETMASK, &all, nullptr);
      for (;; std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
        Deliver(Which::kFullAndComplete);
      }
    }).detach();
  }
  request_ = request;
  if (complete != nullptr) complete_ = complete;
}

bool Buffers::Borrow(Buffer& buffer) {
  request_(&buffer.data, &buffer.capacity, &buffer.max_records);
  if (buffer.data == nullptr) {
    if (GetOptions().version < 27) Violation("a declined buffer crashes CUPTI before 12.9");
    return false;
  }
  if (reinterpret_cast<uintptr_t>(buffer.data) % 8 != 0) Violation("a buffer is misaligned");
  if (!borrowed_.insert(buffer.data).second) Violation("a buffer was lent twice");
  std::memset(buffer.data, 0, buffer.capacity);
  buffer.lender = complete_;
  buffer.entries.reserve(buffer.capacity / sizeof(CUpti_ActivityKernel9));
  return true;
}

void Buffers::Append(const Record& record) {
  if (!registered()) return;
  if (GetOptions().keep_buffer != 0 && kept_.data == nullptr) Borrow(kept_);
  // From 13.0 each thread has its own buffer.
  const auto thread =
      GetOptions().version >= 130000 ? std::this_thread::get_id() : std::thread::id();
  Buffer*& buffer = filling_[thread];
  if (buffer != nullptr && (buffer->used + record.size > buffer->capacity ||
                            buffer->entries.size() == buffer->max_records)) {
    buffer->full = true;
    buffer = nullptr;
  }
  if (buffer == nullptr) {
    Buffer fresh;
    fresh.thread = thread;
    if (!Borrow(fresh)) {
      ++dropped_;
      return;
    }
    buffer = &buffers_.emplace_back(std::move(fresh));
  }
  std::memcpy(buffer->data + buffer->used, record.bytes.data(), record.size);
  buffer->entries.push_back({buffer->used, record.size, record.end_offset, record.done_ns});
  buffer->used += record.size;
  buffer->done_ns = std::max(buffer->done_ns, record.done_ns);
}

void Buffers::Finish(Buffer& buffer, int64_t now_ns) {
  for (const Entry& entry : buffer.entries) {
    if (entry.done_ns > now_ns) {
      std::memset(buffer.data + entry.offset + entry.end_offset, 0, sizeof(uint64_t));
    }
  }
  if (GetOptions().reverse_records == 0) return;
  const std::vector<uint8_t> forwards(buffer.data, buffer.data + buffer.used);
  for (const Entry& entry : buffer.entries) {
    std::memcpy(buffer.data + buffer.used - entry.offset - entry.size, &forwards[entry.offset],
                entry.size);
  }
}

void Buffers::Deliver(Which which) {
  const std::lock_guard delivering(delivery_mutex_);
  const int64_t now_ns = NowNs();
  std::list<Buffer> ready;
  {
    const std::lock_guard lock(CuptiLock());
    for (auto next = buffers_.begin(); next != buffers_.end();) {
      const auto buffer = next++;
      if (which != Which::kAll && buffer->done_ns > now_ns) continue;
      if (which == Which::kFullAndComplete && !buffer->full) continue;
      if (!buffer->full) filling_.erase(buffer->thread);
      if (GetOptions().return_to_lender == 0) buffer->lender = complete_;
      borrowed_.erase(buffer->data);
      ready.splice(ready.end(), buffers_, buffer);
    }
  }
  for (Buffer& buffer : ready) {
    Finish(buffer, now_ns);
    buffer.lender(nullptr, 0, buffer.data, buffer.capacity, buffer.used);
  }
}

void Buffers::WriteToKeptBuffer() {
  const std::lock_guard lock(CuptiLock());
  if (kept_.data != nullptr) std::memset(kept_.data, 0xee, kept_.capacity);
}

}  // namespace sim
