#pragma once

#include <string>

#include "report.pb.h"

namespace brick::cli {

// Both fold identical siblings.
std::string TreeText(const v1::Tree& whole, bool ascii, size_t width);
// For Graphviz.
std::string TreeDot(const v1::Tree& whole);

}  // namespace brick::cli
