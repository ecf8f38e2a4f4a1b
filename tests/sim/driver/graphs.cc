#include "tests/sim/driver/graphs.h"

#include <atomic>
#include <utility>

#include "tests/sim/driver/device.h"
#include "tests/sim/driver/options.h"

namespace sim {
namespace {

void Announce(CUpti_CallbackIdResource id, CUgraph graph, CUgraphNode node = nullptr,
              CUgraphNode original = nullptr) {
  CUpti_GraphData data{};
  data.graph = graph;
  data.node = node;
  data.originalNode = original;
  if (node != nullptr && GetOptions().plain_graphs != 0) data.nodeType = node->type;
  if (Tool* tool = AttachedTool()) tool->OnResource(id, &data);
}

CUgraphNode Append(CUgraph graph, CUgraphNode_st node) {
  node.id = uint64_t{graph->id} << 32 | graph->nodes.size();
  return graph->nodes.emplace_back(std::make_unique<CUgraphNode_st>(std::move(node))).get();
}

struct Place {
  bool is_untraced = false;  // Kernels were not traced when its graph was instantiated.
  bool is_repeat = false;
  bool is_in_a_body = false;
};

void Run(const CUgraphNode_st& node, CUstream stream, Place place = {}) {
  if (node.type == CU_GRAPH_NODE_TYPE_CONDITIONAL) place.is_in_a_body = true;
  for (int64_t i = 0; node.child != nullptr && i < node.iterations; ++i, place.is_repeat = true) {
    for (const auto& inner : node.child->nodes) Run(*inner, stream, place);
  }
  if (node.child != nullptr || node.type == CU_GRAPH_NODE_TYPE_EMPTY) return;
  if (node.effect) node.effect();
  Operation operation = node.operation;
  operation.graph_node = node.id;
  operation.repeats_untraced_loop = place.is_repeat && place.is_untraced;
  operation.has_no_correlation = place.is_in_a_body && GetOptions().plain_graphs == 0;
  Submit(operation, stream, node.duration_ns);
}

// The nodes of nested graphs get ids of the executable graph, with no callback. A copy among them
// is replaced by a new node, which then takes over its id.
void Merge(CUgraph executable, CUgraph graph, uint64_t& next_id) {
  for (auto& node : graph->nodes) {
    if (graph != executable) node->id = next_id++;
    if (graph != executable && node->type == CU_GRAPH_NODE_TYPE_MEMCPY) {
      auto replacement = std::make_unique<CUgraphNode_st>(*node);
      replacement->id = next_id++;
      Announce(CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED, executable, replacement.get());
      Announce(CUPTI_CBID_RESOURCE_GRAPHNODE_DESTROY_STARTING, executable, node.get());
      replacement->id = node->id;
      node = std::move(replacement);
    }
    if (node->child == nullptr) continue;
    Merge(executable, node->child, next_id);
    if (node->type == CU_GRAPH_NODE_TYPE_GRAPH)
      Announce(CUPTI_CBID_RESOURCE_GRAPHNODE_DESTROY_STARTING, executable, node.get());
    Announce(CUPTI_CBID_RESOURCE_GRAPH_DESTROY_STARTING, node->child);
  }
}

}  // namespace

CUgraph NewGraph() {
  static std::atomic<uint32_t> last_id = 0;
  auto* graph = new CUgraph_st{++last_id, {}};
  Announce(CUPTI_CBID_RESOURCE_GRAPH_CREATED, graph);
  return graph;
}

CUgraphNode AddNode(CUgraph graph, CUgraphNode_st node) {
  CUgraphNode added = Append(graph, std::move(node));
  Announce(CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED, graph, added);
  return added;
}

CUgraph CloneGraph(CUgraph original) {
  const bool cloned_first = GetOptions().cloned_before_created != 0;
  CUgraph graph = NewGraph();
  for (const auto& from : original->nodes) {
    CUgraphNode node = Append(graph, *from);
    if (from->child != nullptr) node->child = CloneGraph(from->child);
    if (!cloned_first) Announce(CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED, graph, node);
    Announce(CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED, graph, node, from.get());
    if (cloned_first) Announce(CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED, graph, node);
  }
  return graph;
}

CUgraph InstantiateGraph(CUgraph source) {
  CUgraph executable = CloneGraph(source);
  uint64_t next_id = uint64_t{executable->id} << 32 | executable->nodes.size();
  if (GetOptions().plain_graphs == 0) Merge(executable, executable, next_id);
  return executable;
}

void DestroyGraph(CUgraph graph, bool announce) {
  if (announce) Announce(CUPTI_CBID_RESOURCE_GRAPH_DESTROY_STARTING, graph);
  for (const auto& node : graph->nodes) {
    if (announce) Announce(CUPTI_CBID_RESOURCE_GRAPHNODE_DESTROY_STARTING, graph, node.get());
    if (node->child != nullptr) DestroyGraph(node->child, announce);
  }
  delete graph;
}

bool UpdateGraph(CUgraph executable, CUgraph source) {
  if (executable->nodes.size() != source->nodes.size()) return false;
  for (size_t i = 0; i < source->nodes.size(); ++i) {
    CUgraphNode_st& node = *executable->nodes[i];
    const CUgraphNode_st& from = *source->nodes[i];
    if (node.type != from.type || (node.child != nullptr && !UpdateGraph(node.child, from.child)))
      return false;
    node.operation = from.operation;
    node.duration_ns = from.duration_ns;
    node.effect = from.effect;
    if (GetOptions().update_takes_ids != 0) node.id = from.id;
    if (GetOptions().update_clones != 0) {
      Announce(CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED, executable, &node, source->nodes[i].get());
    }
  }
  return true;
}

void LaunchGraph(CUgraphExec executable, CUstream stream) {
  for (const auto& node : executable->graph->nodes)
    Run(*node, stream, {.is_untraced = !executable->was_traced});
  Trace({.kind = CUPTI_ACTIVITY_KIND_GRAPH_TRACE,
         .graph_node = uint64_t{executable->graph->id} << 32});
}

void RunOrCapture(CUgraphNode_st work, CUstream stream) {
  if (CUgraph graph = Resolve(stream).capture) {
    AddNode(graph, std::move(work));
  } else {
    Run(work, stream);
  }
}

}  // namespace sim
