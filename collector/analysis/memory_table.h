// What was allocated: by device, by pool and by brick.
#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <cstdint>
#include <utility>

#include "proto/events.h"
#include "report.pb.h"

namespace brick {

class MemoryUse {
 public:
  void Add(int64_t bytes) {
    ++count_;
    allocated_bytes_ = WrappingAdd(allocated_bytes_, bytes);
    live_bytes_ = WrappingAdd(live_bytes_, bytes);
    peak_bytes_ = std::max(peak_bytes_, live_bytes_);
  }
  void Release(int64_t bytes) { live_bytes_ = WrappingSub(live_bytes_, bytes); }
  // Its process has ended, which frees it for the peak.
  void Leak(int64_t bytes) {
    Release(bytes);
    leaked_bytes_ = WrappingAdd(leaked_bytes_, bytes);
  }

  // For a peak whose allocations are no longer on record.
  void RaisePeak(int64_t bytes) { peak_bytes_ = std::max(peak_bytes_, bytes); }

  bool empty() const { return count_ == 0 && peak_bytes_ == 0; }
  void Write(v1::Report::MemoryUse& row) const {
    row.set_count(count_);
    row.set_allocated_bytes(allocated_bytes_);
    row.set_peak_bytes(peak_bytes_);
    row.set_live_at_exit_bytes(leaked_bytes_);
  }

 private:
  int64_t count_ = 0;
  int64_t allocated_bytes_ = 0;
  int64_t live_bytes_ = 0;
  int64_t peak_bytes_ = 0;
  int64_t leaked_bytes_ = 0;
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
  void WritePools(int64_t pid, v1::Report& report) const;

 private:
  struct Live {
    int64_t device = 0;
    int64_t bytes = 0;
    MemoryOwners owners;
  };
  struct Pool {
    int64_t peak_reserved_bytes = 0;
    int64_t peak_used_bytes = 0;
  };

  absl::flat_hash_map<int64_t, Live> live_;                   // By address.
  absl::btree_map<std::pair<int64_t, int64_t>, Pool> pools_;  // By device and address.
};

}  // namespace brick
