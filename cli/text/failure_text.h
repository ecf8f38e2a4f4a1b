// The report's sections on what went wrong. Each is empty if nothing did.
#pragma once

#include <string>

#include "report.pb.h"

namespace brick::cli {

std::string FailureText(const v1::Report& report, size_t width);
std::string UnfinishedText(const v1::Report& report, size_t width);

}  // namespace brick::cli
