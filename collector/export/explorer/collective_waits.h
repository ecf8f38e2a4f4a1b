// How long each of the page's collectives waits for the last rank to arrive. They are paired as in
// a replay (analysis/replay/collectives.h).
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <memory>
#include <tuple>
#include <vector>

#include "collector/analysis/replay/graph.h"
#include "collector/export/explorer/tracks.h"

namespace brick::explorer {

class CollectiveWaits {
 public:
  CollectiveWaits(Walk& walk, Tracks& tracks)
      : walk_(walk), tracks_(tracks), catalog_(std::make_shared<replay::Catalog>(walk.names())) {}

  void Add(size_t process, const PlacedWork& placed, uint32_t event);
  // Sets the value of each event.
  void Finish();

 private:
  struct Collective {
    size_t process;
    const replay::WorkKind* kind;
    uint32_t event;
  };

  Walk& walk_;
  Tracks& tracks_;
  std::shared_ptr<replay::Catalog> catalog_;
  // By kernel and operands.
  absl::flat_hash_map<std::tuple<std::optional<uint32_t>, uint32_t>, const replay::WorkKind*>
      kinds_;
  std::vector<Collective> all_;
};

}  // namespace brick::explorer
