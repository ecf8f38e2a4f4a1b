// Recognises a trace by its content, and makes a run of it.
#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "collector/trace/run_reader.h"

namespace brick {

// A run.pb or a PyTorch trace, plain or gzipped. An error is one line that names the file.
absl::StatusOr<RunReader> OpenTrace(const std::string& path);

// Converts a PyTorch trace, and returns the path that the run was written to. `output` is not
// touched unless the trace can be read.
absl::StatusOr<std::string> ImportTrace(const std::string& path, const std::string& output,
                                        const std::string& writer_name);

}  // namespace brick
