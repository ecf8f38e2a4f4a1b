// The critical path of one step as it was recorded, as a row of the timeline.
#pragma once

#include "collector/analysis/replay/chosen_steps.h"
#include "collector/export/explorer/catalog.h"
#include "collector/export/explorer/tracks.h"
#include "collector/export/explorer/windows.h"

namespace brick::explorer {

// It reads the step's events again. A step that is too large to be replayed gets no path.
void AddCriticalPath(const Walk& walk, const replay::ChosenStep& step, const Windows& windows,
                     Catalog& catalog, Tracks& tracks, v1::Explorer& data);

}  // namespace brick::explorer
