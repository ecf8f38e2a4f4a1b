// One HTML file that shows a run. collector/export/explorer/explorer_data.h gathers what it holds.
//
// The file needs no server. page.h puts the run's data and the JavaScript modules of page/ into one
// document, and those modules draw it.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <string>

#include "collector/analysis/report/analyze.h"

namespace brick::cli {

struct ExplorerPage {
  std::string html;
  std::string scope;  // Which events it has, in words.
};

// The request's `from` and `to` choose only the timeline's events, not the summary.
absl::StatusOr<ExplorerPage> BuildExplorer(const RunReader& run, const ReportRequest& request,
                                           const std::string& title, int64_t max_events);

}  // namespace brick::cli
