#pragma once

#include <string>

#include "cli/text/style.h"
#include "report.pb.h"

namespace brick::cli {

// The report's section on allocations. Empty if there were none.
std::string MemoryText(const v1::Report& report, const Style& style);

}  // namespace brick::cli
