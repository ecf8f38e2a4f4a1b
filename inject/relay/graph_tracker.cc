#include "inject/relay/graph_tracker.h"

#include <algorithm>

namespace brick::relay {
namespace {

using Kind = ring::GraphEvent::Kind;

// A destroyed node's records may still be in CUPTI. It is kept until a later launch's records have
// come, and, as threads deliver apart, until this many more have been destroyed.
constexpr size_t kMaxRetired = 1 << 17;
// For nodes whose end is never seen. Past this, the oldest are forgotten.
constexpr size_t kMaxNodes = 1 << 20;
// How many changes of paths, over all nodes, may be ahead of their records.
constexpr size_t kMaxEarlierPaths = 1 << 16;

bool SamePath(const NodePath& a, const NodePath& b) {
  return a.opens == b.opens && a.names_and_domains == b.names_and_domains;
}

}  // namespace

int64_t NodePath::ScopeIn(DictionaryWriter& dictionary) {
  if (std::exchange(dictionary_number, dictionary.number()) != dictionary.number()) {
    scope = 0;
    for (const auto& [name, domain] : names_and_domains)
      scope = dictionary.ScopeId(scope, name, domain);
  }
  return scope;
}

void GraphTracker::Add(const ring::GraphEvent& event, int64_t correlation,
                       int64_t latest_correlation, OpenRanges& ranges) {
  latest_correlation_ = std::max(latest_correlation_, latest_correlation);
  Pending& pending = pending_.emplace_back(Pending{event, correlation, ranges.thread()});
  if (event.kind == Kind::kGraphCreated) last_graph_ns_[ranges.thread()] = event.time_ns;
  if (event.kind != Kind::kNodeCreated) return;
  if (const int64_t since_ns =
          event.capture_start_ns != 0 ? event.capture_start_ns : last_graph_ns_[ranges.thread()]) {
    ranges.MarkInGraph(since_ns);
  }
  for (size_t i = 0; i < ranges.size(); ++i) pending.ranges.push_back(ranges[i]);
}

void GraphTracker::ApplyUpTo(uint64_t serial) {
  std::sort(pending_.begin(), pending_.end(),
            [](const Pending& a, const Pending& b) { return a.event.serial < b.event.serial; });
  auto next = pending_.begin();
  for (; next != pending_.end() && next->event.serial <= serial; ++next) Apply(*next);
  pending_.erase(pending_.begin(), next);
  ForgetRetired();
}

void GraphTracker::Apply(const Pending& pending) {
  const ring::GraphEvent& event = pending.event;
  switch (event.kind) {
    case Kind::kNodeCreated:
      return CreateNode(pending);
    case Kind::kNodeCloned:
      return CloneNode(pending);
    case Kind::kNodeDestroyed:
      if (const auto graph = graphs_.find(event.graph); graph != graphs_.end()) {
        graph->second.nodes.erase(event.node);
      }
      return Retire(event.node);
    case Kind::kGraphCreated:
    case Kind::kGraphDestroyed:
      if (const auto graph = graphs_.extract(event.graph)) {
        for (const uint64_t node : graph.mapped().nodes) Retire(node);
      }
      if (event.kind == Kind::kGraphCreated) graphs_[event.graph].created_ns = event.time_ns;
      return;
    case Kind::kInstantiated:
    case Kind::kExecutableDestroyed:
      if (auto executable = executables_.extract(event.executable)) {
        Unpin(executable.mapped());
        for (const uint64_t node : executable.mapped().all_nodes) Retire(node);
      }
      if (event.kind == Kind::kInstantiated) Instantiate(pending);
      return;
    case Kind::kUpdated:
      return Update(pending);
  }
}

// Instantiating and cloning announce each node as created too, before or after it is cloned.
void GraphTracker::CreateNode(const Pending& pending) {
  const ring::GraphEvent& event = pending.event;
  Graph& graph = graphs_[event.graph];
  graph.nodes.insert(event.node);
  if (nodes_.contains(event.node)) return;
  const int64_t since_ns = event.capture_start_ns != 0 ? event.capture_start_ns : graph.created_ns;
  auto path = std::make_shared<NodePath>();
  for (const OpenRanges::Entry& range : pending.ranges) {
    if (range.start_ns < since_ns) continue;
    path->names_and_domains.emplace_back(range.name, range.domain);
    if (event.is_work && graph.ranges_with_work.emplace(pending.thread, range.start_ns).second)
      ++path->opens;
  }
  SetPath(event.node, std::move(path), /*correlation=*/0);
}

void GraphTracker::CloneNode(const Pending& pending) {
  const ring::GraphEvent& event = pending.event;
  graphs_[event.graph].nodes.insert(event.node);
  const auto original = nodes_.find(event.original_node);
  // Without its original, it has no ranges of its own, and not those of the cloning either.
  SetPath(event.node,
          original != nodes_.end() ? original->second.path : std::make_shared<NodePath>(),
          event.in_update ? pending.correlation : 0);
  if (pending.correlation == 0) return;
  ClonesOfCall& call = clones_by_thread_[pending.thread];
  if (call.correlation != pending.correlation) call = {pending.correlation, {}};
  call.clones.emplace_back(event.original_node, event.node);
}

std::vector<GraphTracker::Clone> GraphTracker::TakeClones(const Pending& pending) {
  auto call = clones_by_thread_.extract(pending.thread);
  if (!call || call.mapped().correlation != pending.correlation) return {};
  std::sort(call.mapped().clones.begin(), call.mapped().clones.end());
  return std::move(call.mapped().clones);
}

void GraphTracker::Instantiate(const Pending& pending) {
  const absl::btree_set<uint64_t>& originals = graphs_[pending.event.graph].nodes;
  Executable& executable = executables_[pending.event.executable];
  for (const auto& [original, node] : TakeClones(pending)) {
    executable.all_nodes.push_back(node);
    if (originals.contains(original)) executable.top_nodes.push_back(node);
  }
}

// An update needs the same nodes, made in the same order. What CUPTI announces of it is not
// documented, so they are paired here. If the records take the source's ids instead, those are
// known too.
void GraphTracker::Update(const Pending& pending) {
  clones_by_thread_.erase(pending.thread);
  const absl::btree_set<uint64_t>& sources = graphs_[pending.event.graph].nodes;
  Executable& executable = executables_[pending.event.executable];
  Unpin(executable);
  const bool paired = sources.size() == executable.top_nodes.size();
  size_t position = 0;
  for (const uint64_t source : sources) {
    if (const auto node = nodes_.find(source); node != nodes_.end()) {
      ++node->second.pins;
      executable.pinned.push_back(source);
      if (paired) SetPath(executable.top_nodes[position], node->second.path, pending.correlation);
    }
    ++position;
  }
}

// With a correlation id, launches before that call keep the node's present path.
void GraphTracker::SetPath(uint64_t node, Path path, int64_t correlation) {
  Node& entry = nodes_[node];
  if (correlation != 0 && entry.path != nullptr) {
    if (SamePath(*entry.path, *path)) return;
    entry.earlier.emplace_back(correlation, entry.path);
    changed_.push_back(node);
  }
  entry.path = std::move(path);
  for (; changed_.size() > kMaxEarlierPaths; changed_.pop_front()) {
    const auto oldest = nodes_.find(changed_.front());
    if (oldest == nodes_.end() || oldest->second.earlier.empty()) continue;
    oldest->second.earlier.erase(oldest->second.earlier.begin());
  }
  if (nodes_.size() > kMaxNodes) nodes_.erase(nodes_.begin());
}

void GraphTracker::Retire(uint64_t node) {
  const auto entry = nodes_.find(node);
  if (entry == nodes_.end() || std::exchange(entry->second.destroyed, true)) return;
  retired_.emplace_back(node, latest_correlation_);
}

void GraphTracker::Unpin(Executable& executable) {
  for (const uint64_t node : std::exchange(executable.pinned, {})) {
    const auto entry = nodes_.find(node);
    if (entry != nodes_.end() && --entry->second.pins == 0 && entry->second.destroyed) {
      retired_.emplace_back(node, latest_correlation_);
    }
  }
}

void GraphTracker::ForgetRetired() {
  for (; retired_.size() > kMaxRetired; retired_.pop_front()) {
    const auto [node, correlation] = retired_.front();
    const bool records_may_come = correlation >= latest_replayed_;
    if (records_may_come && retired_.size() <= kMaxNodes) return;
    const auto entry = nodes_.find(node);
    if (entry != nodes_.end() && entry->second.pins == 0) nodes_.erase(entry);
  }
}

NodePath* GraphTracker::Find(uint64_t node, int64_t launch_correlation) {
  latest_replayed_ = std::max(latest_replayed_, launch_correlation);
  const auto entry = nodes_.find(node);
  if (entry == nodes_.end()) {
    if (!nodes_.empty()) ++unknown_work_;
    return nullptr;
  }
  const auto& earlier = entry->second.earlier;
  const auto then = std::partition_point(earlier.begin(), earlier.end(), [&](const auto& version) {
    return version.first < launch_correlation;
  });
  return (then != earlier.end() ? then->second : entry->second.path).get();
}

}  // namespace brick::relay
