// Turns summaries into what `brickctl top` shows.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <functional>
#include <map>
#include <string>

#include "collector/service/live/epoch_reader.h"
#include "collector/service/live/part_report.h"
#include "live.pb.h"

namespace brick {

inline constexpr int64_t kHistorySteps = 60;

struct ViewParts {
  // Of the window: for all processes and devices, and for the chosen ones.
  LivePart all;
  std::optional<LivePart> chosen;  // Absent if all are.
  // Indexes of those processes.
  const RunReader& all_processes;
  const RunReader& chosen_processes;
  const Activity& activity;  // Whatever the window.
  int64_t from_ns = INT64_MIN;
  // Up to when the processes have been heard of. Lowest if they have all ended.
  int64_t until_ns = INT64_MIN;
  // Of the running processes whose work is known only up to an earlier time, by stream.
  std::map<uint64_t, Backlog> backlogs = {};
  int64_t history_begin_ns = 0;
  int64_t history_end_ns = 0;
  int64_t history_step_ns = kSecondNs;
  bool has_holes = false;
  std::function<ProcessDetails(uint64_t stream)> details_of;
  // In a run of the first release, a kernel's only launch with a stack may be before the window.
  std::function<std::optional<LivePart::Stack>(const std::string& kernel)> stack_of;
  PtxCache* ptx_cache = nullptr;
};

// NotFound if the request chooses a process or a device that is not there.
absl::StatusOr<Filter> FilterOf(const v1::ViewRequest& request, const RunIndex& processes,
                                const Activity& activity);

v1::View MakeView(const v1::ViewRequest& request, ViewParts parts);

}  // namespace brick
