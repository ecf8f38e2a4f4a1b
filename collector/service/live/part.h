// What the live view knows of a part of a run: its summary, and when each device was busy.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <tuple>

#include "collector/analysis/report/run_summary.h"
#include "collector/service/live/backlog.h"
#include "collector/service/live/live_store.h"

namespace brick {

// Its times are on the clock that the processes' time bases lead to.
struct Activity {
  struct Device {
    static auto Fields(auto& self) { return std::tie(self.first_ns, self.last, self.busy_ns); }
    bool has_work() const { return last.value.has_value(); }
    int64_t last_ns() const { return last.value ? get<0>(*last.value) : INT64_MIN; }
    uint64_t last_stream() const { return last.value ? get<1>(*last.value) : 0; }

    Least first_ns;
    Highest<int64_t, uint64_t> last;     // The end of its work, and whose that is.
    std::map<int64_t, int64_t> busy_ns;  // By the time over the history's step.
  };

  void Merge(const Activity& more);
  int64_t last_ns() const;

  std::map<std::string, Device> devices;  // By key. They had work or allocations.
  DeviceTable descriptions;
  std::map<uint64_t, Backlog> backlogs;  // By stream.
};

struct LivePart {
  struct Options {
    std::string device;  // Its key, or empty for all.
    int64_t history_step_ns = kSecondNs;
  };
  // A stack, and the stream that it is in.
  using Stack = std::pair<uint64_t, int64_t>;

  static LivePart Of(const RunReader& run, const Options& options);
  // It only reads `more`, which other threads may be reading too.
  void Merge(const LivePart& more);
  // Merges a later part, and counts all of its work among the steady steps.
  void Continue(const LivePart& later);
  // Adds the lengths of the steps that were open at the seams between its epochs.
  void CloseSeams();
  // Merges only what the judgement of trust needs.
  void MergeEvidence(const LivePart& more);
  // Drops the processes that the store has forgotten. Returns whether any of them had work.
  bool Forget(const LiveStore::Snapshot& snapshot);
  // That of one of the kernel's launches.
  std::optional<Stack> StackOf(const std::string& kernel) const;

  RunSummary run;
  Activity activity;
  int64_t parts = 0;  // That had a batch.
  bool lacks_start = false;
  // The steps' layers and names are those of the latest part, unless that is much smaller than an
  // earlier one. These are its count of work and its end.
  int64_t lead_work = 0;
  int64_t lead_ns = INT64_MIN;
};

}  // namespace brick
