// How much of a run must be read around a window of time, to find in it what a whole pass would.
#pragma once

#include <absl/functional/function_ref.h>

#include <vector>

#include "collector/analysis/report/selection.h"

namespace brick {

// What a step leaves behind, such as work that may be a forward pass, is settled this many later.
inline constexpr size_t kSettlingSteps = 2;
// Margins are in batches, for each process.
inline constexpr size_t kFirstMargin = 2;
inline constexpr size_t kMarginGrowth = 4;  // The factor for a margin that has proved too narrow.
// For a reader that has no earlier pass to check its margin against.
inline constexpr size_t kWideMargin = kMarginGrowth * kFirstMargin;

// The time that holds the chosen events of all processes.
Selection::Window WindowOf(const Chosen& chosen);
// Goes back to the steps that have launched what runs in the window.
Selection::Window WithEarlierSteps(Selection::Window window, const std::vector<Steps>& steps);

// The batches that have events in any of the windows, and `margin` more on each side of each.
RunReader Around(const RunReader& run, std::vector<Selection::Window> windows, size_t margin);

// Whether a wider margin may bring the launch of some work in the window. `backlog_end_ns` is that
// of a walk with this margin.
bool LacksLaunches(const RunIndex& index, Selection::Window window, size_t margin,
                   int64_t backlog_end_ns);
// Calls `read` with the batches around the window, and again with more of them while they lack
// launches. `read` returns its walk's `backlog_end_ns`.
void ReadWithLaunches(const RunReader& run, Selection::Window window,
                      absl::FunctionRef<int64_t(const RunReader& part)> read);

}  // namespace brick
