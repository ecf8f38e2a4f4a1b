#pragma once

#include <string>

#include "report.pb.h"

namespace brick::cli {

// The report's section on allocations. Empty if there were none.
std::string MemoryText(const v1::Report& report, size_t width);

}  // namespace brick::cli
