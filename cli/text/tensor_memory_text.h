// What PyTorch's caching allocator held, as a terminal shows it.
#pragma once

#include <string>

#include "cli/text/style.h"
#include "report.pb.h"

namespace brick::cli {

// Both are empty if there is nothing to say. With several devices, they describe the fullest.
std::string OutOfMemoryText(const v1::Report& report, const Style& style);
std::string TensorPeakText(const v1::Report& report, const Style& style);

}  // namespace brick::cli
