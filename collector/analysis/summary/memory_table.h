// What was allocated: by device, by pool and by brick.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <cstdint>
#include <utility>

#include "collector/analysis/summary/summary.h"
#include "collector/trace/model/events.h"

namespace brick {

// The allocations of a brick, or of a place: a device, or pinned host memory.
class MemoryUse {
 public:
  // These three are for a place, and count in the brick too.
  void Add(int64_t bytes, MemoryUse& brick);
  void Release(int64_t bytes, MemoryUse& brick);
  // Releases bytes that were still allocated when their process ended, and counts them as leaked.
  void Leak(int64_t bytes, MemoryUse& brick);

  // For a peak whose allocations are not all on record.
  void RaisePeak(int64_t bytes) {
    if (bytes <= peak_bytes_) return;
    peak_bytes_ = bytes;
    ++peak_number_;
  }

  // For a place, after its last event: tells each brick what it held at the place's peak.
  void ShareOutPeak();

  Summary::Memory figures() const {
    return {count_, allocated_bytes_, {peak_bytes_}, leaked_bytes_, held_at_peak_bytes_};
  }

 private:
  // What one brick holds of a place. A new peak only takes a new number, and each holding catches
  // up before it next changes.
  struct Holding {
    int64_t live_bytes = 0;
    int64_t at_peak_bytes = 0;
    int64_t peak_number = 0;
  };

  void Change(int64_t bytes);
  void ChangeHolding(int64_t bytes, MemoryUse& brick);

  int64_t count_ = 0;
  int64_t allocated_bytes_ = 0;
  int64_t live_bytes_ = 0;
  int64_t peak_bytes_ = 0;
  int64_t leaked_bytes_ = 0;
  int64_t held_at_peak_bytes_ = 0;
  int64_t peak_number_ = 0;
  absl::flat_hash_map<MemoryUse*, Holding> holdings_;
};

// The uses that one allocation counts in.
struct MemoryOwners {
  MemoryUse* place = nullptr;  // Its device, or pinned host memory.
  MemoryUse* brick = nullptr;
};

// One process's live allocations and pools. Events must come in order of time.
class ProcessMemory {
 public:
  void Allocate(const MemoryEvent& event, MemoryOwners owners);
  void Release(const MemoryEvent& event);
  // For any event that names a pool.
  void NotePool(const MemoryEvent& event);

  // A reset frees all of one device's memory. Which one is known only if the process uses no other.
  void Reset();
  void Exit();
  const Summary::Pools& pools() const { return pools_; }

 private:
  struct Live {
    int64_t device = 0;
    int64_t bytes = 0;
    MemoryOwners owners;
  };

  absl::flat_hash_map<int64_t, Live> live_;  // By address.
  Summary::Pools pools_;
};

}  // namespace brick
