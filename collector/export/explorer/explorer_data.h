// All that the page of `brickctl report --html` shows of a run.
//
//   the report --> windows --> timeline, work sums, step chart --+--> tracks: the events
//        \-> each finding's grounds --> recount --> idle tracks --+    catalog: what they name
//
// The page never looks for events by their names. The timeline's walk gives each piece of work the
// sum that counts it, and the recount marks the events that the verdict and each finding count.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <string>

#include "collector/analysis/report/request.h"
#include "collector/trace/run_reader.h"
#include "explorer.pb.h"

namespace brick::explorer {

struct PageData {
  v1::Explorer summary;
  std::string events;  // See Tracks::Encode.
};

// The request's `from` and `to` choose only the timeline's events, not the summary.
absl::StatusOr<PageData> Gather(const RunReader& run, const ReportRequest& request,
                                int64_t max_events);

}  // namespace brick::explorer
