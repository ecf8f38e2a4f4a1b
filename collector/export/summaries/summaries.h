// A run by step and by minute, as an SQLite database. It has what a flight recorder keeps of
// deleted events too. `python -m brick.lake` makes its Parquet files from this.
#pragma once

#include "collector/export/output.h"
#include "collector/trace/run_reader.h"

namespace brick {

absl::Status WriteSummaries(const RunReader& run, Output& output);

}  // namespace brick
