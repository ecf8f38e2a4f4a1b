#pragma once

#include <absl/status/statusor.h>

#include "collector/ptx/budget.h"
#include "collector/ptx/census.h"
#include "collector/ptx/machine.h"
#include "collector/ptx/work.h"

namespace brick::ptx {

// Adds estimates of midi and macro bytes to a census. `macro` is their limits, and the lower one
// rises to what the sampled blocks touch.
absl::StatusOr<Work> SampleGrid(Machine& machine, const Census& census, Range& macro,
                                Budget& budget);

}  // namespace brick::ptx
