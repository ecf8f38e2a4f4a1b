// A kernel's launch sites, arguments, definition and PTX.
#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "collector/trace/run_reader.h"
#include "report.pb.h"

namespace brick {

// The kernels that `query` names, longest first. It is a whole name in any of its forms, the start
// of a hash, or else part of a name.
absl::StatusOr<v1::Source> FindSource(const RunReader& run, const std::string& query,
                                      bool with_ptx);

}  // namespace brick
