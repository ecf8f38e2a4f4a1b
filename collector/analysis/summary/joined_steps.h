// Makes one job's figures of steps from those of its inputs, each of which has seen only its own
// ranks.
#pragma once

#include <vector>

#include "collector/analysis/summary/step_figures.h"

namespace brick {

// It needs at least one. The lengths are those of the input with the most steps.
StepFigures JoinStepFigures(std::vector<StepFigures> inputs);

}  // namespace brick
