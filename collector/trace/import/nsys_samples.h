// Reads the CPU samples of an export of Nsight Systems.
#pragma once

#include <absl/functional/function_ref.h>

#include "collector/trace/import/sqlite.h"
#include "collector/trace/import/unordered_trace.h"

namespace brick {

// `trace_of` takes a global thread id. It returns the trace of that thread's process, or null if
// its samples are not wanted, and the thread's own id. `text_of` looks up an id of the table
// StringIds.
void ReadNsysSamples(Sqlite& database,
                     absl::FunctionRef<std::pair<UnorderedTrace*, int64_t>(int64_t)> trace_of,
                     absl::FunctionRef<absl::string_view(int64_t)> text_of);

}  // namespace brick
