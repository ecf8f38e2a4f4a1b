// Names the timeline's rows, and their groups.
#pragma once

#include <string>

#include "collector/export/explorer/timeline.h"

namespace brick::explorer {

// "Rank 3", or else "Process 4242".
std::string NameOfProcess(const IndexedStream& stream);

void LabelTracks(const RunIndex& index, const DeviceTable& devices, const Timeline& timeline,
                 Tracks& tracks);

}  // namespace brick::explorer
