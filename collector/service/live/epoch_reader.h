// Makes a run of an epoch, so that the analysis of files can read it.
#pragma once

#include <cstdint>
#include <string>

#include "collector/service/live/live_store.h"
#include "collector/trace/run_reader.h"

namespace brick {

// Zero or empty chooses all.
struct Filter {
  bool Has(const IndexedStream& indexed) const {
    return (stream == 0 || indexed.id == stream) && (pid == 0 || indexed.process.pid() == pid) &&
           (run_name.empty() || indexed.run_name == run_name);
  }
  auto operator<=>(const Filter&) const = default;

  uint64_t stream = 0;
  int64_t pid = 0;
  std::string device;  // Its key.
  std::string run_name = {};
};

// It counts the epoch's events that end at `from_ns` or later. As context it has the batches just
// before, and those that launched its work. All of the filter's processes are in its index.
RunReader ReadEpoch(const LiveStore::Snapshot& snapshot, const Epoch& epoch, const Filter& filter,
                    int64_t from_ns = INT64_MIN);

// Whether the filter has a process, and none of its events has left the store or been reset.
bool HasAllEvents(const LiveStore::Snapshot& snapshot, const Filter& filter);
// Whether the store has forgotten ended processes that the filter would choose.
bool LacksProcesses(const LiveStore::Snapshot& snapshot, const Filter& filter);
bool IsRunning(const LiveStore::Snapshot& snapshot, const Filter& filter);

// The filter's events as one run, as its file has them: those of the epochs before `end_epoch`, or
// by default all, with the tail. It needs HasAllEvents.
RunReader ReadFromTheStart(const LiveStore::Snapshot& snapshot, const Filter& filter,
                           int64_t end_epoch = INT64_MAX);

}  // namespace brick
