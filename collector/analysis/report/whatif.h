// Predicts a step's time after changes that a user names. replay/graph.h has the method.
#pragma once

#include <absl/status/statusor.h>

#include <optional>
#include <string>
#include <vector>

#include "collector/analysis/report/request.h"
#include "collector/trace/run_reader.h"
#include "report.pb.h"

namespace brick {

struct WhatIfRequest {
  ReportRequest report;             // It chooses the steps.
  std::vector<std::string> scales;  // "kernel:gemm=0.5".
  std::vector<std::string> frees;   // "communication", "transfer" or "host".
  std::vector<std::string> fixes;   // The ids of findings.
  std::optional<int> rank;
};

// For a quick answer to a mistyped change, before a run is read.
absl::Status CheckChanges(const WhatIfRequest& request);

// It fails if a scale matches nothing, or the run has no such rank or no GPU work.
absl::StatusOr<v1::WhatIf> WhatIf(const RunReader& run, WhatIfRequest request);

}  // namespace brick
