// The formats of `brickctl export`, each in a file of its name. docs/inputs.md describes them.
//
// `chrome` and `sqlite` write each event as it is read, so their memory does not grow with the run.
// `pprof` and `folded` both write the sums of gpu_profile.h. All write through output.h, which
// leaves no half-written file.
#pragma once

#include <absl/status/status.h>

#include "collector/export/gpu_profile.h"
#include "collector/export/output.h"
#include "collector/trace/run_reader.h"

namespace brick {

void WriteChrome(const RunReader& run, Output& output);
void WritePprof(const GpuProfile& profile, Output& output);
void WriteFolded(const GpuProfile& profile, Output& output);
absl::Status WriteSqlite(const RunReader& run, Output& output);

}  // namespace brick
