// Knows the ranges, the stack and the arguments that each CUDA graph node was made with, through
// clones, instantiation and updates.
#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>
#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "collector/service/relay/capture_log.h"
#include "collector/service/relay/graph_replays.h"
#include "collector/service/relay/origin_tracker.h"
#include "collector/trace/model/open_ranges.h"
#include "inject/ring/records.h"

namespace brick::relay {

struct NodeOrigin {
  // Its scope in the current dictionary, as a path of its own from the root.
  EntryId ScopeIn(DictionaryWriter& dictionary);

  // The ranges opened between the start of its graph's capture, or the graph's creation, and it.
  std::vector<std::pair<std::string, std::string>> names_and_domains;
  // For how many of the innermost ranges this node is the first. Replaying it counts as a call of
  // each.
  int32_t opens = 0;
  EntryId stack = 0;
  std::shared_ptr<Invocation> invocation;
  bool is_work = false;

  uint32_t dictionary_number = 0;
  EntryId scope = 0;
};

class GraphTracker {
 public:
  struct Event {
    ring::GraphEvent record;
    int64_t correlation = 0;
    EntryId stack = 0;
    std::shared_ptr<Invocation> invocation = {};
  };

  // Events wait until ApplyUpTo, because a graph may pass between threads. `ranges` is the
  // thread's.
  // `latest_correlation` is the newest id seen so far in the process.
  void Add(Event added, int64_t latest_correlation, OpenRanges& ranges);
  // For the nodes inside a library's range whose name has changed.
  void Rename(int64_t thread, const OpenRanges::Entry& range);
  void ApplyUpTo(uint64_t serial);
  CaptureLog& captures() { return captures_; }

  // Returns the origin that the work's graph node had when the graph was launched, or null for an
  // unknown node. It also fills in `work.correlation` where CUPTI left that at 0, as it does in the
  // body of a conditional node.
  NodeOrigin* Resolve(Work& work);
  // Whether all the work of the node's executable graph is in the bodies of conditional nodes.
  bool HasOnlyBodies(uint64_t node) const;
  // Work whose node was not known, in a process where CUPTI announces nodes.
  uint64_t unknown_work() const { return unknown_work_; }

 private:
  using Origin = std::shared_ptr<NodeOrigin>;

  struct Pending : Event {
    int64_t thread = 0;
    std::vector<OpenRanges::Entry> ranges = {};
  };
  struct Node {
    Origin origin;
    // The origins that it had before updates, each with the id of the call that replaced it.
    std::vector<std::pair<int64_t, Origin>> earlier = {};
    // Its executable's, if that has nested graphs, and its place among that one's nodes.
    std::shared_ptr<GraphReplays> replays = {};
    uint64_t order = 0;
    bool destroyed = false;
    int pins = 0;  // Executables whose records may carry its id, since it updated them.
  };
  struct Graph {
    int64_t created_ns = 0;
    absl::btree_set<uint64_t> nodes;
    absl::btree_set<uint64_t> nested_nodes;  // Those of its child graphs, at any depth.
  };
  using Clone = std::pair<uint64_t, uint64_t>;  // The original node, and the new one.
  struct Executable {
    // Each in the order of the originals.
    std::vector<Clone> top_nodes;
    std::vector<Clone> nested_nodes;
    std::vector<uint64_t> pinned;
    std::shared_ptr<GraphReplays> replays;
  };
  struct NodesInRange {
    int64_t start_ns = 0;
    std::vector<uint64_t> nodes = {};
  };
  struct ClonesOfCall {
    int64_t correlation = 0;
    std::vector<Clone> clones;
  };

  void Apply(const Pending& pending);
  void FollowLaunch(const Pending& pending);
  void CreateNode(const Pending& pending);
  void CloneNode(const Pending& pending);
  void Instantiate(const Pending& pending);
  void Embed(const Pending& pending);
  void Update(const Pending& pending);
  void Pair(const absl::btree_set<uint64_t>& sources, const std::vector<Clone>& nodes,
            const Pending& pending);
  void SetParameters(const Pending& pending);
  std::vector<Clone> TakeClones(const Pending& pending);
  void SetOrigin(uint64_t node, Origin origin, int64_t correlation);
  void Retire(uint64_t node);
  void Unpin(Executable& executable);
  void ForgetRetired();

  std::vector<Pending> pending_;
  CaptureLog captures_;
  absl::flat_hash_map<int64_t, NodesInRange> nodes_in_library_call_;  // The latest, by thread.
  // The latest ranges that hold a node with work, by the start of their capture and their own. The
  // body of a conditional node is another graph, but of the same capture.
  absl::btree_set<std::pair<int64_t, int64_t>> ranges_with_work_;
  absl::btree_map<uint64_t, Node> nodes_;
  // Both by handle. Handles recur, so an entry starts afresh with each creation.
  absl::flat_hash_map<uint64_t, Graph> graphs_;
  absl::flat_hash_map<uint64_t, Executable> executables_;
  absl::flat_hash_map<int64_t, ClonesOfCall> clones_by_thread_;
  absl::flat_hash_map<int64_t, int64_t> last_graph_ns_;  // When each thread last created one.
  std::deque<std::pair<uint64_t, int64_t>> retired_;     // Each with the latest correlation then.
  std::deque<uint64_t> changed_;  // A node for each of the earlier origins, oldest first.
  int64_t latest_correlation_ = 0;
  int64_t latest_replayed_ = 0;  // The newest launch whose work has been seen.
  uint64_t unknown_work_ = 0;
};

}  // namespace brick::relay
