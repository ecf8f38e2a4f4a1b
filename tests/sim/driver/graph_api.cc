// The graph calls of the simulated libcuda.so.1.
#include <cuda.h>

#include <utility>

#include "tests/sim/driver/driver_call.h"
#include "tests/sim/driver/graphs.h"
#include "tests/sim/driver/options.h"

namespace {

CUgraphNode_st WorkOf(const CUDA_KERNEL_NODE_PARAMS& kernel) {
  return sim::KernelWork(kernel.func, {kernel.gridDimX, kernel.gridDimY, kernel.gridDimZ},
                         {kernel.blockDimX, kernel.blockDimY, kernel.blockDimZ},
                         kernel.sharedMemBytes);
}

bool TracesKernels() {
  sim::Tool* tool = sim::AttachedTool();
  return tool != nullptr && tool->TracesKernels();
}

}  // namespace

using sim::Traced;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode /*mode*/) {
  return Traced(ID(cuStreamBeginCapture), [&] {
    if (stream == nullptr || stream->capture != nullptr)
      return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    stream->capture = sim::NewGraph();
    return CUDA_SUCCESS;
  });
}

CUresult cuStreamBeginCaptureToGraph(CUstream stream, CUgraph graph, const CUgraphNode* /*after*/,
                                     const CUgraphEdgeData* /*edges*/, size_t /*count*/,
                                     CUstreamCaptureMode /*mode*/) {
  return Traced(ID(cuStreamBeginCaptureToGraph), [&] {
    if (stream == nullptr || stream->capture != nullptr)
      return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    stream->capture = graph;
    return CUDA_SUCCESS;
  });
}

// The handle is its default value.
CUresult cuGraphConditionalHandleCreate(CUgraphConditionalHandle* handle, CUgraph /*graph*/,
                                        CUcontext /*context*/, unsigned value, unsigned /*flags*/) {
  return Traced(ID(cuGraphConditionalHandleCreate), [&] { *handle = value; });
}

CUresult cuGraphAddNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
                        const CUgraphEdgeData* edges, size_t count, CUgraphNodeParams* wanted) {
  const cuGraphAddNode_v2_params parameters{node, graph, after, edges, count, wanted};
  const auto add = [&] {
    if (wanted->type != CU_GRAPH_NODE_TYPE_CONDITIONAL)
      sim::Violation("cuGraphAddNode is simulated only for conditional nodes");
    CUDA_CONDITIONAL_NODE_PARAMS& condition = wanted->conditional;
    CUgraphNode_st conditional;
    conditional.type = wanted->type;
    conditional.child = sim::NewGraph();
    if (condition.type == CU_GRAPH_COND_TYPE_WHILE)
      conditional.iterations = sim::GetOptions().loop_iterations;
    if (condition.handle == 0) conditional.iterations = 0;
    *node = sim::AddNode(graph, conditional);
    condition.phGraph_out = &(*node)->child;
  };
  return Traced(ID(cuGraphAddNode), add, nullptr, &parameters);
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  return Traced(ID(cuStreamEndCapture), [&] {
    *graph = std::exchange(sim::Resolve(stream).capture, nullptr);
    return *graph != nullptr ? CUDA_SUCCESS : CUDA_ERROR_ILLEGAL_STATE;
  });
}

CUresult cuGraphCreate(CUgraph* graph, unsigned /*flags*/) {
  return Traced(ID(cuGraphCreate), [&] { *graph = sim::NewGraph(); });
}

CUresult cuGraphAddKernelNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* /*after*/,
                              size_t /*count*/, const CUDA_KERNEL_NODE_PARAMS* kernel) {
  const cuGraphAddKernelNode_v2_params parameters{node, graph, nullptr, 0, kernel};
  return Traced(
      ID(cuGraphAddKernelNode), [&] { *node = sim::AddNode(graph, WorkOf(*kernel)); }, nullptr,
      &parameters);
}

CUresult cuGraphKernelNodeSetParams(CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS* kernel) {
  const cuGraphKernelNodeSetParams_v2_params parameters{node, kernel};
  return Traced(
      ID(cuGraphKernelNodeSetParams), [&] { node->operation = WorkOf(*kernel).operation; }, nullptr,
      &parameters);
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS* kernel) {
  const cuGraphExecKernelNodeSetParams_v2_params parameters{executable, node, kernel};
  const auto set = [&] {
    executable->graph->nodes.at(static_cast<uint32_t>(node->id))->operation =
        WorkOf(*kernel).operation;
  };
  return Traced(ID(cuGraphExecKernelNodeSetParams), set, nullptr, &parameters);
}

CUresult cuGraphAddChildGraphNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* /*after*/,
                                  size_t /*count*/, CUgraph child) {
  const cuGraphAddChildGraphNode_params parameters{node, graph, nullptr, 0, child};
  const auto add = [&] {
    CUgraphNode_st parent;
    parent.type = CU_GRAPH_NODE_TYPE_GRAPH;
    parent.child = sim::CloneGraph(child);
    *node = sim::AddNode(graph, parent);
  };
  return Traced(ID(cuGraphAddChildGraphNode), add, nullptr, &parameters);
}

CUresult cuGraphClone(CUgraph* clone, CUgraph original) {
  const cuGraphClone_params parameters{clone, original};
  return Traced(
      ID(cuGraphClone), [&] { *clone = sim::CloneGraph(original); }, nullptr, &parameters);
}

CUresult cuGraphDestroy(CUgraph graph) {
  return Traced(ID(cuGraphDestroy), [&] { sim::DestroyGraph(graph); });
}

CUresult cuGraphInstantiate(CUgraphExec* executable, CUgraph graph, unsigned long long flags) {
  const cuGraphInstantiateWithFlags_params parameters{executable, graph, flags};
  return Traced(
      ID(cuGraphInstantiate),
      [&] {
        *executable = new CUgraphExec_st{sim::InstantiateGraph(graph), TracesKernels()};
      },
      nullptr, &parameters);
}

CUresult cuGraphExecUpdate(CUgraphExec executable, CUgraph graph,
                           CUgraphExecUpdateResultInfo* result) {
  const cuGraphExecUpdate_v2_params parameters{executable, graph, result};
  const auto update = [&] {
    return sim::UpdateGraph(executable->graph, graph) ? CUDA_SUCCESS
                                                      : CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE;
  };
  return Traced(ID(cuGraphExecUpdate), update, nullptr, &parameters);
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  const cuGraphLaunch_params parameters{executable, stream};
  const auto launch = [&] {
    if (sim::Resolve(stream).capture != nullptr) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    sim::LaunchGraph(executable, stream);
    return CUDA_SUCCESS;
  };
  return Traced(ID(cuGraphLaunch), launch, nullptr, &parameters);
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  const cuGraphExecDestroy_params parameters{executable};
  const auto destroy = [&] {
    sim::DestroyGraph(executable->graph, sim::GetOptions().silent_exec_destroy == 0);
    delete executable;
  };
  return Traced(ID(cuGraphExecDestroy), destroy, nullptr, &parameters);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
