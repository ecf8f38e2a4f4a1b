#include "inject/ring/writer.h"

#include <bit>

#include "inject/ring/system.h"

namespace brick::ring {
namespace {

// Even OnFull::kWait must not hang the host for good when the relay or the collector is stuck.
constexpr int64_t kLongestWaitNs = 10 * kSecondNs;

}  // namespace

void Writer::Seal() {
  if (block_ == nullptr) return;
  block_->fill.store(fill_ | Block::kSealed, std::memory_order_release);
  block_ = nullptr;
  header_->sealed_work += events_.work;
  header_->sealed_host += events_.host;
  events_ = {};
}

bool Writer::NextBlock() {
  Seal();
  if (TakeBlock()) return true;
  if (on_full_ == OnFull::kDrop) return false;
  const int64_t deadline_ns = MonotonicNs() + kLongestWaitNs;
  while (header_->relay_state.load() == RelayState::kRunning && MonotonicNs() < deadline_ns) {
    if (header_->is_stuck) return false;
    FutexWait(header_->relay_state, RelayState::kRunning, kMillisecondNs / 2);
    if (TakeBlock()) return true;
  }
  header_->is_stuck = true;
  return false;
}

// Takes the lowest free block, so that a ring that keeps up touches few pages.
bool Writer::TakeBlock() {
  constexpr uint64_t kReservedBits = (uint64_t{1} << kReservedBlocks) - 1;
  for (size_t word = 0; word < header_->block_count / 64; ++word) {
    const uint64_t forbidden = word == 0 && lane_ != Lane::kControl ? kReservedBits : 0;
    std::atomic<uint64_t>& bits = header_->taken[word];
    uint64_t taken = bits.load(std::memory_order_relaxed);
    while ((taken | forbidden) != UINT64_MAX) {
      const auto bit = static_cast<size_t>(std::countr_one(taken | forbidden));
      if (!bits.compare_exchange_weak(taken, taken | uint64_t{1} << bit)) continue;
      block_ = &BlockAt(*header_, word * 64 + bit);
      // The relay already orders us after the block's last writer, but ThreadSanitizer sees only
      // this process.
      block_->fill.load(std::memory_order_acquire);
      block_->lane = lane_;
      block_->writer = id_;
      block_->thread = thread_;
      block_->ticket.store(header_->last_ticket.fetch_add(1) + 1, std::memory_order_release);
      fill_ = 0;
      if (lane_ != Lane::kControl && header_->is_stuck) header_->is_stuck = false;
      return true;
    }
  }
  return false;
}

}  // namespace brick::ring
