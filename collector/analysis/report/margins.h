// How much of a run must be read around a window of time, to find in it what a whole pass would.
#pragma once

#include <vector>

#include "collector/analysis/report/selection.h"

namespace brick {

// What a step leaves behind, such as work that may be a forward pass, is settled this many later.
inline constexpr size_t kSettlingSteps = 2;
// In batches, for each process. One that proves too narrow grows by the second.
inline constexpr size_t kFirstMargin = 2;
inline constexpr size_t kMarginGrowth = 4;
// For a reader that cannot tell whether its margin was too narrow.
inline constexpr size_t kWideMargin = kMarginGrowth * kFirstMargin;

// The time that holds the chosen events of all processes.
Selection::Window WindowOf(const Chosen& chosen);
// Goes back to the steps that have launched what runs in the window.
Selection::Window WithEarlierSteps(Selection::Window window, const std::vector<Steps>& steps);

// The batches that have events in any of the windows, and `margin` more on each side of each.
RunReader Around(const RunReader& run, std::vector<Selection::Window> windows, size_t margin);

}  // namespace brick
