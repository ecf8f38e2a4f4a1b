// Decides which of several inputs are one job, and counts each of its processes once.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "collector/trace/run_index.h"

namespace brick {

// A clock is seldom this far off, since logins and certificates fail long before.
inline constexpr int64_t kLargestSkewNs = 600'000'000'000;

struct JobInput {
  struct Process {
    uint64_t stream = 0;
    // The same in a trace, its import and its export.
    std::tuple<int, std::string, int64_t, int32_t, int64_t> identity;
    std::string host;
    std::string command;
    std::optional<int32_t> rank;
    uint32_t world_size = 0;
    // Since the epoch.
    int64_t first_event_ns = INT64_MAX;
    int64_t start_ns = INT64_MAX;
    int64_t end_ns = INT64_MIN;
    bool is_repeated = false;  // A better input has it too.
  };

  void Describe(const RunIndex& index);

  std::string name;
  bool was_named = false;  // By the user, and not found in a folder.
  bool is_converted = false;
  bool is_whole = false;
  bool is_empty = false;  // It has no event, and no code.
  int64_t written_ns = 0;
  std::vector<Process> processes = {};
  std::string why_left_out = {};  // Empty if it is a part of the job.
};

// Sets `is_repeated` and `why_left_out`. Returns when the job started.
int64_t ChooseJob(std::vector<JobInput>& inputs);

// Whether some process is in more than one of the inputs that are a part of the job.
bool ShareAProcess(const std::vector<JobInput>& inputs);

}  // namespace brick
