#pragma once

#include "collector/ptx/counts.h"
#include "collector/ptx/grid.h"
#include "collector/ptx/program.h"
#include "collector/ptx/warp.h"

namespace brick::ptx {

// Turns ranges into exact figures or bounds, and doubts into a reason.
Counts CountsOf(const Work& work, const Doubts& doubts, const Program& program);

}  // namespace brick::ptx
