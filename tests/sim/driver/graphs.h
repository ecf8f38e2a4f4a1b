// The simulated driver's graphs, and what it tells CUPTI about them.
#pragma once

#include <cuda.h>

#include <functional>
#include <memory>
#include <vector>

#include "tests/sim/driver/tracing.h"

// NOLINTBEGIN(readability-identifier-naming)
struct CUgraphNode_st {
  uint64_t id = 0;
  CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
  sim::Operation operation;
  int64_t duration_ns = 0;
  std::function<void()> effect = {};  // On memory.
  CUgraph child = nullptr;            // Or the body of a conditional node.
  int64_t iterations = 1;             // Of `child`.
};

struct CUgraph_st {
  uint32_t id = 0;
  std::vector<std::unique_ptr<CUgraphNode_st>> nodes;  // They run in this order.
};

struct CUgraphExec_st {
  CUgraph graph = nullptr;
  bool was_traced = false;  // Kernels were being traced when it was instantiated.
};
// NOLINTEND(readability-identifier-naming)

namespace sim {

CUgraph NewGraph();
CUgraphNode AddNode(CUgraph graph, CUgraphNode_st node);
CUgraph CloneGraph(CUgraph original);
CUgraph InstantiateGraph(CUgraph source);
void DestroyGraph(CUgraph graph, bool announce = true);

// Returns false if their nodes differ in number.
bool UpdateGraph(CUgraph executable, CUgraph source);
void LaunchGraph(CUgraphExec executable, CUstream stream);

// Does the work now or, if the stream is being captured, adds it to that graph.
void RunOrCapture(CUgraphNode_st work, CUstream stream);

}  // namespace sim
