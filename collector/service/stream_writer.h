// Appends one process's batches to a run. While the disk is full it counts their events instead,
// so the live view goes on, and so does the run once there is room.
#pragma once

#include <absl/status/status.h>

#include <chrono>
#include <cstdint>
#include <string>

#include "collector/trace/run_writer.h"

namespace brick {

class StreamWriter {
 public:
  // It does not fail for lack of room.
  absl::Status Append(const v1::Batch& batch, RunWriter& run);
  // Empty if nothing was lost.
  std::string Warning() const;

 private:
  absl::Status AppendAfterLoss(const v1::Batch& batch, RunWriter& run);
  void AppendCounts(const v1::Batch& batch, RunWriter& run) const;
  void AddLosses(v1::Progress& progress) const;

  RunWriter::StreamState state_;
  std::string cause_;  // Of the first loss.
  uint64_t lost_work_ = 0;
  uint64_t lost_host_ = 0;
  std::chrono::steady_clock::time_point next_try_;
};

}  // namespace brick
