// A run by step and by minute, as an SQLite database. It has what a flight recorder keeps of
// deleted events too. `python -m brick.lake` makes its Parquet files from this.
#pragma once

#include "collector/export/output.h"
#include "collector/trace/run_reader.h"

namespace brick {

struct SummariesWritten {
  // A flight recorder has deleted events, or the launches of work, before they were summarised.
  bool has_holes = false;
};
absl::StatusOr<SummariesWritten> WriteSummaries(const RunReader& run, Output& output);

}  // namespace brick
