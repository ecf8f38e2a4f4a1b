// What a report takes from a flight recorder's past, whose events are gone.
#pragma once

#include "collector/analysis/report/request.h"
#include "collector/trace/run_reader.h"
#include "report.pb.h"

namespace brick {

// The events that the recorder has kept around an anomalous step, if those hold the deleted steps
// or time of day that the request chooses. Else the run itself.
RunReader EventsFor(RunReader run, const ReportRequest& request);

// Adds `earlier`, and the incidents of that time, as far as the request's time reaches into it.
void AddEarlier(const RunReader& run, const ReportRequest& request, v1::Report& report);

// A report with nothing else, if the request chooses only deleted time.
std::optional<v1::Report> ReportOnDeletedTime(const RunReader& run, const ReportRequest& request);

}  // namespace brick
