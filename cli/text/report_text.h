#pragma once

#include <string>

#include "report.pb.h"

namespace brick::cli {

// `title` names what was read. No table is wider than `width`.
std::string ReportText(const v1::Report& report, const std::string& title, size_t width);

// That of the terminal on `fd`, within readable limits; 100 if there is none.
size_t OutputWidth(int fd);

}  // namespace brick::cli
