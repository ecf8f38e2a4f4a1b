#pragma once

#include <string>

#include "cli/text/style.h"
#include "ptx.pb.h"

namespace brick::cli {

std::string PtxCountsText(const v1::PtxCounts& counts, const Style& style);
std::string PtxKernelsText(const v1::PtxKernels& list, const Style& style);

}  // namespace brick::cli
