// Knows the ranges that each CUDA graph node was made in, through clones, instantiation and
// updates.
#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>
#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "inject/ring/records.h"
#include "proto/open_ranges.h"

namespace brick::relay {

// The ranges opened between the start of a graph's capture, or its creation, and a node.
struct NodePath {
  // Its scope in the current dictionary, as a path of its own from the root.
  int64_t ScopeIn(DictionaryWriter& dictionary);

  std::vector<std::pair<std::string, std::string>> names_and_domains;
  // For how many of the innermost ranges this node is the first. Replaying it counts as a call of
  // each.
  int64_t opens = 0;

  uint32_t dictionary_number = 0;
  int64_t scope = 0;
};

class GraphTracker {
 public:
  // Events wait until ApplyUpTo, because a graph may pass between threads. `ranges` is the
  // thread's.
  // `latest_correlation` is the newest id seen so far in the process.
  void Add(const ring::GraphEvent& event, int64_t correlation, int64_t latest_correlation,
           OpenRanges& ranges);
  void ApplyUpTo(uint64_t serial);

  // As it was for the launch with this id. Null for an unknown node.
  NodePath* Find(uint64_t node, int64_t launch_correlation);
  // Work whose node was not known, in a process where CUPTI announces nodes.
  uint64_t unknown_work() const { return unknown_work_; }

 private:
  using Path = std::shared_ptr<NodePath>;

  struct Pending {
    ring::GraphEvent event;
    int64_t correlation = 0;
    int64_t thread = 0;
    std::vector<OpenRanges::Entry> ranges = {};
  };
  struct Node {
    Path path;
    // The paths that it had before updates, each with the id of the call that replaced it.
    std::vector<std::pair<int64_t, Path>> earlier = {};
    bool destroyed = false;
    int pins = 0;  // Executables whose records may carry its id, since it updated them.
  };
  struct Graph {
    int64_t created_ns = 0;
    absl::btree_set<uint64_t> nodes;
    absl::flat_hash_set<std::pair<int64_t, int64_t>> ranges_with_work;  // Thread and start.
  };
  using Clone = std::pair<uint64_t, uint64_t>;  // The original node, and the new one.
  struct Executable {
    std::vector<uint64_t> top_nodes;  // In the order of their originals, without child graphs'.
    std::vector<uint64_t> all_nodes;
    std::vector<uint64_t> pinned;
  };
  struct ClonesOfCall {
    int64_t correlation = 0;
    std::vector<Clone> clones;
  };

  void Apply(const Pending& pending);
  void CreateNode(const Pending& pending);
  void CloneNode(const Pending& pending);
  void Instantiate(const Pending& pending);
  void Update(const Pending& pending);
  std::vector<Clone> TakeClones(const Pending& pending);
  void SetPath(uint64_t node, Path path, int64_t correlation);
  void Retire(uint64_t node);
  void Unpin(Executable& executable);
  void ForgetRetired();

  std::vector<Pending> pending_;
  absl::btree_map<uint64_t, Node> nodes_;
  // Both by handle. Handles recur, so an entry starts afresh with each creation.
  absl::flat_hash_map<uint64_t, Graph> graphs_;
  absl::flat_hash_map<uint64_t, Executable> executables_;
  absl::flat_hash_map<int64_t, ClonesOfCall> clones_by_thread_;
  absl::flat_hash_map<int64_t, int64_t> last_graph_ns_;  // When each thread last created one.
  std::deque<std::pair<uint64_t, int64_t>> retired_;     // Each with the latest correlation then.
  std::deque<uint64_t> changed_;  // A node for each of the earlier paths, oldest first.
  int64_t latest_correlation_ = 0;
  int64_t latest_replayed_ = 0;  // The newest launch whose work has been seen.
  uint64_t unknown_work_ = 0;
};

}  // namespace brick::relay
