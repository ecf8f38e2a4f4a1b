// Each GPU's two rows of idle time: its gaps, and under them the waits that they are made of.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <vector>

#include "collector/export/explorer/catalog.h"
#include "collector/export/explorer/tracks.h"
#include "collector/export/explorer/windows.h"

namespace brick::explorer {

class IdleTracks {
 public:
  // A part of a gap that has one cause and one place.
  struct Wait {
    int64_t start_ns;
    int64_t end_ns;
    uint32_t subject;
    uint32_t marks;
  };

  explicit IdleTracks(const Windows& windows) : windows_(windows) {}

  // The judged waits of a GPU come in order of time, and so do the others. Where the two overlap,
  // the judged ones are kept.
  void Add(uint32_t gpu, const Wait& wait);
  // The tracks have the GPUs' work already.
  void WriteTo(Tracks& tracks, Catalog& catalog);

 private:
  // It has only the gaps that reach into the windows, and the last.
  struct Waits {
    std::vector<Wait> list;
    size_t last_gap = 0;  // Where that starts in the list.
  };

  void EndGap(Waits& waits) const;

  const Windows& windows_;
  std::map<uint32_t, std::array<Waits, 2>> gpus_;  // The second are the judged.
};

}  // namespace brick::explorer
