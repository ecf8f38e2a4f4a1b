#pragma once

#include <string>

#include "modules.pb.h"
#include "report.pb.h"

namespace brick::cli {

// Without `all`, long lists of kernels, sites, frames and arguments are cut and counted.
std::string SourceText(const v1::Source& source, bool all, size_t width);

std::string ModulesText(const v1::ModuleSources& sources, size_t width);

}  // namespace brick::cli
