// The nodes of an executable graph, while the driver makes it.
//
// The driver clones the source graph, and then merges child graphs and the bodies of conditional
// nodes into the clone. That gives their nodes new ids, with no callback. It also replaces some
// copies and memsets, with nodes that take over their ids. So a clone's id is the one that it has
// when it is destroyed, or else at the end of the call.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "inject/ring/records.h"

namespace brick::capture {

class Instantiation {
 public:
  void Add(const ring::GraphEvent& event, CUgraphNode node) {
    if (event.kind == ring::GraphEvent::Kind::kNodeCloned && event.node != 0) {
      if (clones_.empty()) first_graph_ = event.graph;
      has_nested_graphs_ = has_nested_graphs_ || event.graph != first_graph_;
      positions_[node] = clones_.size();
      clones_.push_back({node, event.node, event.original_node});
    } else if (event.kind == ring::GraphEvent::Kind::kNodeDestroyed) {
      if (const auto position = positions_.extract(node)) {
        clones_[position.mapped()].node = nullptr;
        if (event.node != 0) clones_[position.mapped()].id = event.node;
      }
    }
  }

  // Only once the call has succeeded. `visit` gets each clone's id and its original's.
  void ForEachClone(auto id_of, auto visit) const {
    for (const Clone& clone : clones_) {
      visit(has_nested_graphs_ && clone.node != nullptr ? id_of(clone.node) : clone.id,
            clone.original_id);
    }
  }

 private:
  struct Clone {
    CUgraphNode node;  // Null once it is destroyed.
    uint64_t id;
    uint64_t original_id;
  };

  std::vector<Clone> clones_;
  std::unordered_map<CUgraphNode, size_t> positions_;
  uint64_t first_graph_ = 0;
  bool has_nested_graphs_ = false;
};

}  // namespace brick::capture
