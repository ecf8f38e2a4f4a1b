#pragma once

#include <string>

#include "report.pb.h"

namespace brick::cli {

// Without `all`, long lists of kernels, sites, frames and arguments are cut and counted.
std::string SourceText(const v1::Source& source, bool all, size_t width);

}  // namespace brick::cli
