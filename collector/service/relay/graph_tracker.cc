#include "collector/service/relay/graph_tracker.h"

#include <algorithm>

namespace brick::relay {
namespace {

using Kind = ring::GraphEvent::Kind;

// A destroyed node's records may still be in CUPTI. It is kept until a later launch's records have
// come, and, as threads deliver apart, until this many more have been destroyed.
constexpr size_t kMaxRetired = 1 << 17;
// For nodes whose end is never seen. Past this, the oldest are forgotten.
constexpr size_t kMaxNodes = 1 << 20;
// How many changes of origins, over all nodes, may be ahead of their records.
constexpr size_t kMaxEarlierOrigins = 1 << 16;
constexpr size_t kMaxNodesOfACall = 64;
constexpr size_t kMaxRangesWithWork = 1 << 18;

bool Same(const NodeOrigin& a, const NodeOrigin& b) {
  return a.opens == b.opens && a.stack == b.stack && a.invocation == b.invocation &&
         a.names_and_domains == b.names_and_domains;
}

}  // namespace

EntryId NodeOrigin::ScopeIn(DictionaryWriter& dictionary) {
  if (std::exchange(dictionary_number, dictionary.number()) != dictionary.number()) {
    scope = 0;
    for (const auto& [name, domain] : names_and_domains)
      scope = dictionary.ScopeId(scope, name, domain);
  }
  return scope;
}

void GraphTracker::Add(Event added, int64_t latest_correlation, OpenRanges& ranges) {
  latest_correlation_ = std::max(latest_correlation_, latest_correlation);
  Pending& pending = pending_.emplace_back(Pending{std::move(added), ranges.thread()});
  const ring::GraphEvent& event = pending.record;
  if (event.kind == Kind::kGraphCreated) last_graph_ns_[ranges.thread()] = event.time_ns;
  if (event.kind != Kind::kNodeCreated) return;
  if (const int64_t since_ns =
          event.capture_start_ns != 0 ? event.capture_start_ns : last_graph_ns_[ranges.thread()]) {
    ranges.MarkInGraph(since_ns);
  }
  for (size_t i = 0; i < ranges.size(); ++i) pending.ranges.push_back(ranges[i]);
}

void GraphTracker::Rename(int64_t thread, const OpenRanges::Entry& range) {
  if (const NodesInRange& made = nodes_in_library_call_[thread]; made.start_ns == range.start_ns) {
    for (const uint64_t id : made.nodes) {
      const auto node = nodes_.find(id);
      if (node == nodes_.end() || node->second.origin->names_and_domains.empty()) continue;
      node->second.origin->names_and_domains.back().first = range.name;
      node->second.origin->dictionary_number = 0;
    }
  }
  for (auto pending = pending_.rbegin(); pending != pending_.rend(); ++pending) {
    if (pending->thread != thread) continue;
    if (pending->record.time_ns < range.start_ns) return;
    if (!pending->ranges.empty() && pending->ranges.back().start_ns == range.start_ns)
      pending->ranges.back().name = range.name;
  }
}

void GraphTracker::ApplyUpTo(uint64_t serial) {
  std::sort(pending_.begin(), pending_.end(),
            [](const Pending& a, const Pending& b) { return a.record.serial < b.record.serial; });
  auto next = pending_.begin();
  for (; next != pending_.end() && next->record.serial <= serial; ++next) Apply(*next);
  pending_.erase(pending_.begin(), next);
  ForgetRetired();
}

void GraphTracker::Apply(const Pending& pending) {
  const ring::GraphEvent& event = pending.record;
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
        for (const auto& [original, node] : executable.mapped().top_nodes) Retire(node);
        for (const auto& [original, node] : executable.mapped().nested_nodes) Retire(node);
      }
      if (event.kind == Kind::kInstantiated) Instantiate(pending);
      return;
    case Kind::kUpdated:
      return Update(pending);
    case Kind::kEmbedded:
      return Embed(pending);
    case Kind::kParameters:
      return SetParameters(pending);
    case Kind::kLaunched:
    case Kind::kLaunchFailed:
      return FollowLaunch(pending);
  }
}

void GraphTracker::FollowLaunch(const Pending& pending) {
  const auto executable = executables_.find(pending.record.executable);
  if (executable == executables_.end() || executable->second.replays == nullptr) return;
  GraphReplays& replays = *executable->second.replays;
  pending.record.kind == Kind::kLaunched
      ? replays.AddLaunch(pending.correlation, pending.record.time_ns)
      : replays.RemoveLaunch(pending.correlation);
}

// Cloning announces each node as created too, before or after it is cloned.
void GraphTracker::CreateNode(const Pending& pending) {
  const ring::GraphEvent& event = pending.record;
  Graph& graph = graphs_[event.graph];
  graph.nodes.insert(event.node);
  if (nodes_.contains(event.node)) return;
  const int64_t since_ns = event.capture_start_ns != 0 ? event.capture_start_ns : graph.created_ns;
  auto origin = std::make_shared<NodeOrigin>();
  origin->stack = pending.stack;
  origin->is_work = event.is_work;
  std::vector<OpenRanges::Entry> ranges =
      captures_.RangesAround(event.capture_start_ns, pending.thread, event.time_ns);
  ranges.insert(ranges.end(), pending.ranges.begin(), pending.ranges.end());
  for (const OpenRanges::Entry& range : ranges) {
    if (range.start_ns < since_ns) continue;
    origin->names_and_domains.emplace_back(range.name, range.domain);
    if (event.is_work && ranges_with_work_.emplace(since_ns, range.start_ns).second)
      ++origin->opens;
  }
  while (ranges_with_work_.size() > kMaxRangesWithWork)
    ranges_with_work_.erase(ranges_with_work_.begin());
  if (!ranges.empty() && ranges.back().start_ns >= since_ns && !ranges.back().domain.empty()) {
    NodesInRange& made = nodes_in_library_call_[pending.thread];
    if (made.start_ns != ranges.back().start_ns) made = {ranges.back().start_ns};
    if (made.nodes.size() < kMaxNodesOfACall) made.nodes.push_back(event.node);
  }
  SetOrigin(event.node, std::move(origin), /*correlation=*/0);
}

void GraphTracker::CloneNode(const Pending& pending) {
  const ring::GraphEvent& event = pending.record;
  if (event.graph != 0) graphs_[event.graph].nodes.insert(event.node);
  const auto original = nodes_.find(event.original_node);
  // Without its original, it has no ranges of its own, and not those of the cloning either.
  SetOrigin(event.node,
            original != nodes_.end() ? original->second.origin : std::make_shared<NodeOrigin>(),
            event.in_update ? pending.correlation : 0);
  if (const auto node = nodes_.find(event.node); node != nodes_.end())
    node->second.order = event.serial;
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
  const absl::btree_set<uint64_t>& originals = graphs_[pending.record.graph].nodes;
  Executable& executable = executables_[pending.record.executable];
  for (const Clone& clone : TakeClones(pending)) {
    (originals.contains(clone.first) ? executable.top_nodes : executable.nested_nodes)
        .push_back(clone);
  }
  if (executable.nested_nodes.empty()) return;
  executable.replays = std::make_shared<GraphReplays>();
  for (const auto* clones : {&executable.top_nodes, &executable.nested_nodes}) {
    for (const Clone& clone : *clones) {
      const auto node = nodes_.find(clone.second);
      if (node == nodes_.end()) continue;
      node->second.replays = executable.replays;
      if (clones == &executable.top_nodes && node->second.origin->is_work)
        executable.replays->NoteNodeOutsideBodies(node->second.order);
    }
  }
}

void GraphTracker::Embed(const Pending& pending) {
  Graph& graph = graphs_[pending.record.graph];
  for (const auto& [original, node] : TakeClones(pending)) {
    if (!graph.nodes.contains(node)) graph.nested_nodes.insert(node);
  }
}

// An executable's node is named by its original. Clones share an origin, so it is replaced.
void GraphTracker::SetParameters(const Pending& pending) {
  uint64_t node = pending.record.node;
  if (pending.record.executable != 0) {
    const Executable& executable = executables_[pending.record.executable];
    node = 0;
    for (const auto* clones : {&executable.top_nodes, &executable.nested_nodes}) {
      const auto clone = std::ranges::lower_bound(*clones, pending.record.node, {}, &Clone::first);
      if (clone != clones->end() && clone->first == pending.record.node) node = clone->second;
    }
  }
  const auto entry = nodes_.find(node);
  if (entry == nodes_.end()) return;
  auto origin = std::make_shared<NodeOrigin>(*entry->second.origin);
  origin->invocation = pending.invocation;
  const bool may_have_run = pending.record.executable != 0 || entry->second.pins > 0;
  SetOrigin(node, std::move(origin), may_have_run ? pending.correlation : 0);
}

// An update needs the same nodes, made in the same order. What CUPTI announces of it is not
// documented, so they are paired here. If the records take the source's ids instead, those are
// known too.
void GraphTracker::Update(const Pending& pending) {
  clones_by_thread_.erase(pending.thread);
  const Graph& source = graphs_[pending.record.graph];
  Executable& executable = executables_[pending.record.executable];
  Unpin(executable);
  Pair(source.nodes, executable.top_nodes, pending);
  Pair(source.nested_nodes, executable.nested_nodes, pending);
}

void GraphTracker::Pair(const absl::btree_set<uint64_t>& sources, const std::vector<Clone>& nodes,
                        const Pending& pending) {
  Executable& executable = executables_[pending.record.executable];
  const bool paired = sources.size() == nodes.size();
  size_t position = 0;
  for (const uint64_t source : sources) {
    if (const auto node = nodes_.find(source); node != nodes_.end()) {
      ++node->second.pins;
      executable.pinned.push_back(source);
      if (paired) SetOrigin(nodes[position].second, node->second.origin, pending.correlation);
    }
    ++position;
  }
}

// With a correlation id, launches before that call keep the node's present origin.
void GraphTracker::SetOrigin(uint64_t node, Origin origin, int64_t correlation) {
  Node& entry = nodes_[node];
  if (correlation != 0 && entry.origin != nullptr) {
    if (Same(*entry.origin, *origin)) return;
    entry.earlier.emplace_back(correlation, entry.origin);
    changed_.push_back(node);
  }
  entry.origin = std::move(origin);
  for (; changed_.size() > kMaxEarlierOrigins; changed_.pop_front()) {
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

bool GraphTracker::HasOnlyBodies(uint64_t node) const {
  const auto entry = nodes_.find(node);
  return entry != nodes_.end() && entry->second.replays != nullptr &&
         entry->second.replays->has_only_bodies();
}

NodeOrigin* GraphTracker::Resolve(Work& work) {
  latest_replayed_ = std::max(latest_replayed_, work.correlation);
  const auto entry = nodes_.find(static_cast<uint64_t>(work.graph_node));
  if (entry == nodes_.end()) {
    if (!nodes_.empty()) ++unknown_work_;
    return nullptr;
  }
  if (GraphReplays* replays = entry->second.replays.get();
      replays != nullptr && work.correlation == 0) {
    work.correlation = replays->LaunchOf(entry->second.order, work.start_ns);
  } else if (replays != nullptr) {
    replays->NoteWork(work.correlation, entry->second.order, work.start_ns, work.end_ns);
  }
  const auto& earlier = entry->second.earlier;
  const auto then = std::partition_point(earlier.begin(), earlier.end(), [&](const auto& version) {
    return version.first < work.correlation;
  });
  return (then != earlier.end() ? then->second : entry->second.origin).get();
}

}  // namespace brick::relay
