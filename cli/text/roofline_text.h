#pragma once

#include <string>

#include "cli/text/style.h"
#include "report.pb.h"

namespace brick::cli {

// All that `brickctl roofline` prints.
std::string RooflineText(const v1::Report& report, const Style& style);

// The report's sections.
std::string IntensityText(const v1::Report& report, const Style& style);
std::string CollectivesText(const v1::Report& report, const Style& style);

}  // namespace brick::cli
