// The header's lines on devices: each one's budget as a bar, and its history as a sparkline.
#pragma once

#include "cli/top/model.h"

namespace brick::cli::top {

// In at most `height` lines, but at least one. The more devices, the less is said of each.
Lines Gauges(const Model& model, int width, int height);

}  // namespace brick::cli::top
