#pragma once

#include <vector>

#include "collector/ptx/blocks.h"
#include "collector/ptx/budget.h"
#include "collector/ptx/machine.h"

namespace brick::ptx {

// Guesses distances between blocks at which the kernel's quotients change evenly, in about `steps`.
std::vector<Triple> FindStrides(Machine& machine, double steps, Budget& budget);

}  // namespace brick::ptx
