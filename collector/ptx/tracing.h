#pragma once

#include "collector/ptx/accesses.h"
#include "collector/ptx/arguments.h"
#include "collector/ptx/budget.h"
#include "collector/ptx/machine.h"

namespace brick::ptx {

// If the grid cannot be covered within the budget, the code alone says which pointers are read and
// which are written, and all are unplaced.
Accesses TraceGrid(Machine& machine, const BoundArguments& arguments, Budget& budget);

}  // namespace brick::ptx
