// Draws kernels under their device's roof, with both axes logarithmic.
#pragma once

#include <string>

#include "report.pb.h"

namespace brick::cli {

// What marks the kernel at this position of the report's `intensity`.
std::string PlotLetter(size_t position);

// Of the first `top` kernels, those with known FLOPs and bytes. The text is empty if there are
// none.
std::string RooflinePlot(const v1::Report& report, size_t top, size_t columns);
std::string RooflineSvg(const v1::Report& report, size_t top);

}  // namespace brick::cli
