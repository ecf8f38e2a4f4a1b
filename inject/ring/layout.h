// The shared memory between a profiled process and its relay.
//
//   | Header | Block | Block | Block | ... | Spool |
//              ^ thread 1      ^ activity lane         (the others are free)
//
// Each writer owns one block at a time, and appends to it with plain stores and one release store.
// Writers meet only to take a new block, through a bitmap, so a launch costs the same with one
// thread or sixty-four, and one busy thread can use the whole ring. The price is that every live
// thread that has recorded something holds a block.
//
// The relay reads blocks while they fill, and frees them once sealed and read. A record is visible
// only when whole, so a writer may be killed at any instruction. Tickets give each writer's blocks
// their order; there is no order between writers, except what reader.h promises.
//
// A record that finds no block is dropped and counted in the header, which needs no room.
//
// The spool carries copies of modules, which would crowd the events out of the blocks. It is
// circular, and takes memory only from a copy's writing until the relay has read it.
#pragma once

#include <unistd.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "inject/ring/pause_state.h"
#include "inject/ring/records.h"

namespace brick::ring {

// "BRICKRG" and the version of this layout and of records.h.
inline constexpr uint64_t kMagic = 0x0b'47'52'4b'43'49'52'42;
// The relay inherits the ring under this descriptor.
inline constexpr int kRelayFd = 3;

inline constexpr size_t kBlockBytes = 16 << 10;
inline constexpr size_t kMaxBlocks = 1 << 16;
// Only the control lane may take these, so its few records get through a full ring.
inline constexpr size_t kReservedBlocks = 4;

inline constexpr size_t kSpoolBytes = size_t{512} << 20;

enum class Lane : uint32_t {
  kThread,    // One for each thread: its calls and ranges, in order.
  kActivity,  // What CUPTI's buffers hold, and samples. Both refer to the threads' records.
  kControl,   // Rare records from any thread.
};

// kUnconfirmed lets the host go with a warning. The relay may still try to reach its collector.
enum class RelayState : uint32_t { kRunning, kDone, kFailed, kUnconfirmed };

// Written by the host before the relay starts.
struct HostInfo {
  int64_t pid;
  int64_t start_ns;
  int64_t attach_ns;  // When the ring was made.
  int64_t duty_window_ns;
  int64_t duty_period_ns;
  // The host has an flock on the ring that lasts until it ends or calls exec.
  bool holds_life_lock;
  bool nvtx_attached_late;
  bool cuda_attached_late;
  bool all_arguments;
  bool dataflow;
  bool with_source;
  bool starts_paused;
  // It is PID 1 or a child of that, so its end may be the end of all processes of its container.
  bool may_end_container;
  std::array<char, 256> command;
  std::array<char, 4096> directory;
};

struct Losses {
  std::atomic<uint64_t> work;
  std::atomic<uint64_t> host;
  std::atomic<uint64_t> by_cupti;
  // Ends of start/end ranges. These are in `host` too.
  std::atomic<uint64_t> range_ends;
};

// The time that brick has taken in the host. See capture/session/own_cost.h.
struct Costs {
  std::atomic<int64_t> calls_ns;
  std::atomic<int64_t> setup_ns;
  std::atomic<int64_t> threads_ns;
};

// If the relay dies, the exiting host starts a successor on a copy of the header. From this, that
// one works out how many events never reached the run, and ends the stream with their count.
struct Handover {
  // More than a relay has in flight.
  static constexpr size_t kBatches = 32;
  struct Batch {
    uint64_t sequence;
    EventCounts relayed;  // Up to its end.
    int64_t clock_offset_ns;
    int64_t clock_error_ns;
  };

  uint64_t stream;
  uint64_t run_id;
  std::array<char, 4096> run_path;
  std::array<Batch, kBatches> sent;  // By sequence, modulo their number.

  // Only in the copy.
  bool is_due;
  EventCounts written;
};

struct alignas(4096) Header {
  uint64_t magic;
  uint64_t block_count;
  uint64_t spool_bytes;  // kSpoolBytes, or 0 if the process has no room for one.
  HostInfo host;

  // Every launch reads it, so nothing that is often written shares its cache line.
  alignas(64) PauseState pause;
  alignas(64) std::atomic<uint64_t> last_ticket;
  std::array<std::atomic<uint64_t>, kMaxBlocks / 64> taken;
  // A writer has waited for a block in vain. No other waits until one has been taken.
  std::atomic<bool> is_stuck;
  alignas(64) Losses losses;
  Costs costs;
  std::atomic<uint64_t> last_serial;
  // The events in the blocks that have been sealed.
  std::atomic<uint64_t> sealed_work;
  std::atomic<uint64_t> sealed_host;
  std::atomic<uint64_t> spool_released;  // A position, which counts on when the spool wraps.
  // Modules that the driver announced, and calls that loaded one.
  std::atomic<uint64_t> modules_announced;
  std::atomic<uint64_t> modules_loaded;

  // A futex that the relay sleeps on. 1 once the host has written its last record.
  alignas(64) std::atomic<uint32_t> host_exiting;
  // A futex that the exiting host sleeps on.
  std::atomic<RelayState> relay_state;
  std::atomic<int64_t> relay_pid;
  // Grows while the relay works or waits for its collector, so the host can tell slow from stuck.
  std::atomic<uint64_t> relay_progress;
  // Why the relay failed, or where unconfirmed events are. Valid once `relay_state` says so.
  std::array<char, 1024> relay_error;
  // What the host should say at once. The relay writes it one time, and then sets the flag.
  std::array<char, 1024> notice;
  std::atomic<bool> has_notice;
  // A futex. 1 once the process is in the run's file, or never will be.
  std::atomic<uint32_t> is_stored;
  Handover handover;
};

struct Block {
  static constexpr uint32_t kSealed = 1U << 31;
  static constexpr size_t kCapacity = kBlockBytes - 32;

  // Zero while free. Stored after the fields below.
  std::atomic<uint64_t> ticket;
  // The bytes of whole records, and kSealed once the writer has left.
  std::atomic<uint32_t> fill;
  Lane lane;
  uint32_t writer;  // Never reused, unlike `thread`.
  uint32_t thread;
  alignas(16) std::array<std::byte, kCapacity> data;
};

static_assert(sizeof(Block) == kBlockBytes);
static_assert(std::atomic<uint64_t>::is_always_lock_free);

// Copies take whole pages, so that each can be given back.
inline size_t SpoolRoundUp(size_t bytes) {
  const auto page_bytes = static_cast<size_t>(getpagesize());
  return (bytes + page_bytes - 1) / page_bytes * page_bytes;
}

inline size_t RingBytes(size_t block_count) { return sizeof(Header) + block_count * kBlockBytes; }

inline size_t SpoolOffset(size_t block_count) { return SpoolRoundUp(RingBytes(block_count)); }

inline Block& BlockAt(Header& header, size_t index) {
  return reinterpret_cast<Block*>(&header + 1)[index];
}

}  // namespace brick::ring
