// The report's sections on what went wrong. Each is empty if nothing did.
#pragma once

#include <string>

#include "cli/text/style.h"
#include "report.pb.h"

namespace brick::cli {

std::string FailureText(const v1::Report& report, const Style& style);
std::string UnfinishedText(const v1::Report& report, const Style& style);

}  // namespace brick::cli
