#pragma once

#include <string>

#include "cli/text/style.h"
#include "report.pb.h"

namespace brick::cli {

std::string WhatIfText(const v1::WhatIf& result, const Style& style);

}  // namespace brick::cli
