#include "inject/ring/writer.h"

#include <bit>

#include "inject/ring/system.h"

namespace brick::ring {
namespace {

// Even OnFull::kWait must not hang the host for good when the relay or the collector is stuck.
constexpr int64_t kLongestWaitNs = 10 * kSecondNs;
// No thread that does anything else makes ranges this fast, and the relay reads them faster.
constexpr int64_t kFloodNsPerRange = 500;
constexpr int64_t kLongestFloodWaitNs = 500 * kMillisecondNs;

}  // namespace

void Writer::Seal() {
  if (block_ == nullptr) return;
  block_->fill.store(fill_ | Block::kSealed, std::memory_order_release);
  block_ = nullptr;
  fill_ = Block::kCapacity;
  header_->sealed_work += events_.work;
  header_->sealed_host += events_.host;
  events_ = {};
  ranges_ = 0;
}

// A loop of nothing but ranges can outrun any relay. It gets half of the ring, and is then slowed
// to the relay's pace for as long as that makes progress.
[[gnu::noinline]] bool Writer::NextBlock() {
  const size_t all = header_->block_count;
  const bool has_only_ranges = ranges_ > 0 && ranges_ == events_.host;
  const bool is_flooding =
      has_only_ranges && MonotonicNs() - block_taken_ns_ < ranges_ * kFloodNsPerRange;
  Seal();
  bool has_block = TakeBlock(all / 2);
  if (!has_block && is_flooding && !has_outrun_relay_)
    has_block = WaitForBlock(all / 2, kLongestFloodWaitNs);
  has_outrun_relay_ = !has_block && (is_flooding || has_outrun_relay_);
  has_block = has_block || TakeBlock(all);
  if (!has_block && on_full_ == OnFull::kWait) {
    has_block = WaitForBlock(all, kLongestWaitNs);
    if (!has_block) header_->is_stuck = true;
  }
  if (has_only_ranges) block_taken_ns_ = MonotonicNs();
  return has_block;
}

bool Writer::WaitForBlock(size_t among, int64_t longest_ns) {
  const int64_t deadline_ns = MonotonicNs() + longest_ns;
  while (header_->relay_state.load() == RelayState::kRunning && MonotonicNs() < deadline_ns &&
         !header_->is_stuck) {
    FutexWait(header_->relay_state, RelayState::kRunning, kMillisecondNs / 2);
    if (TakeBlock(among)) return true;
  }
  return false;
}

// Takes the lowest free block of about the first `among`, so that a ring that keeps up touches few
// pages.
bool Writer::TakeBlock(size_t among) {
  constexpr uint64_t kReservedBits = (uint64_t{1} << kReservedBlocks) - 1;
  for (size_t word = 0; word * 64 < among; ++word) {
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
      for (size_t at = 0; at < kPrefetchBytes; at += 64)
        __builtin_prefetch(&block_->data[at], /*rw=*/1);
      if (lane_ != Lane::kControl && header_->is_stuck) header_->is_stuck = false;
      return true;
    }
  }
  return false;
}

}  // namespace brick::ring
