// Recognises a trace by its content, and makes a run of it.
#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <string>
#include <vector>

#include "collector/trace/run_reader.h"

namespace brick {

// A run.pb, a PyTorch trace or an Nsight Systems export, plain or gzipped. An error is one line
// that names the file.
absl::StatusOr<RunReader> OpenTrace(const std::string& path, const OnProgress& on_progress = {});

// Several of them as one job. A folder stands for the traces in it, and `on_skipped` is told of a
// file there that is named like one and cannot be read.
absl::StatusOr<RunReader> OpenJob(const std::vector<std::string>& paths,
                                  const OnProgress& on_progress,
                                  const std::function<void(const absl::Status&)>& on_skipped);

// Converts another profiler's trace, and returns the path that the run was written to. `output` is
// not touched unless the trace can be read.
absl::StatusOr<std::string> ImportTrace(const std::string& path, const std::string& output,
                                        const std::string& writer_name,
                                        const OnProgress& on_progress = {});

}  // namespace brick
