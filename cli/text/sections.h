// The sections of the report's text. Each is empty if it has nothing to show.
#pragma once

#include <string>

#include "cli/text/style.h"
#include "report.pb.h"

namespace brick::cli {

// Then no table has a row for each, unless its section is asked for.
inline bool HasManyRanks(const v1::Report& report) { return report.devices_size() > 16; }

// The first screen.
std::string HangText(const v1::Report& report, const Style& style);
std::string StragglersText(const v1::Report& report, const Style& style);
std::string EarlierText(const v1::Report& report, const Style& style);
std::string VerdictText(const v1::Report& report, const Style& style);
std::string BudgetText(const v1::Report& whole, const Style& style);
std::string RanksText(const v1::Report& report, const Style& style);
std::string IdleText(const v1::Report& whole, const Style& style);
std::string FindingsText(const v1::Report& report, const Style& style);
std::string StepsText(const v1::Report& report, const Style& style);
// The part of that on slow steps, long waits and lasting changes.
std::string IncidentsText(const v1::Report& report, const Style& style);

// The breakdowns.
std::string HotspotsText(const v1::Report& report, const Style& style);
std::string CategoriesText(const v1::Report& report, const Style& style);
std::string KindsText(const v1::Report& report, const Style& style);
std::string BricksText(const v1::Report& report, const Style& style);
std::string LayersText(const v1::Report& report, const Style& style);
std::string KernelsText(const v1::Report& report, const Style& style);
std::string FusionsText(const v1::Report& report, const Style& style);
std::string StreamsText(const v1::Report& report, const Style& style);
std::string CopiesText(const v1::Report& report, const Style& style);
std::string SyncsText(const v1::Report& report, const Style& style);
std::string CallsText(const v1::Report& report, const Style& style);
std::string CountersText(const v1::Report& report, const Style& style);
std::string MarkersText(const v1::Report& report, const Style& style);

// Up to 40 `#` for 100%.
std::string Bar(double percent);

}  // namespace brick::cli
