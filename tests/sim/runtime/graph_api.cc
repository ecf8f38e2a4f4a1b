// The captures and graphs of the simulated runtime.
#include "tests/sim/runtime/runtime_call.h"

using sim::runtime::Traced;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  return Traced(ID(cudaStreamBeginCapture_v10000), [&] {
    return cuStreamBeginCapture(stream, static_cast<CUstreamCaptureMode>(mode));
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return Traced(ID(cudaStreamEndCapture_v10000), [&] { return cuStreamEndCapture(stream, graph); });
}

cudaError_t cudaGraphAddChildGraphNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                       const cudaGraphNode_t* after, size_t count,
                                       cudaGraph_t child) {
  const cudaGraphAddChildGraphNode_v10000_params parameters{node, graph, after, count, child};
  return Traced(
      ID(cudaGraphAddChildGraphNode_v10000),
      [&] { return cuGraphAddChildGraphNode(node, graph, after, count, child); }, nullptr,
      &parameters);
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long flags) {
  const cudaGraphInstantiate_v12000_params parameters{executable, graph, flags};
  return Traced(
      ID(cudaGraphInstantiate_v12000), [&] { return cuGraphInstantiate(executable, graph, flags); },
      nullptr, &parameters);
}

cudaError_t cudaGraphExecUpdate(cudaGraphExec_t executable, cudaGraph_t graph,
                                cudaGraphExecUpdateResultInfo* result) {
  const cudaGraphExecUpdate_v10020_params parameters{executable, graph, result};
  return Traced(
      ID(cudaGraphExecUpdate_v10020), [&] { return cuGraphExecUpdate(executable, graph, nullptr); },
      nullptr, &parameters);
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  const cudaGraphLaunch_v10000_params parameters{executable, stream};
  return Traced(
      ID(cudaGraphLaunch_v10000), [&] { return cuGraphLaunch(executable, stream); }, nullptr,
      &parameters);
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return Traced(ID(cudaGraphDestroy_v10000), [&] { return cuGraphDestroy(graph); });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  const cudaGraphExecDestroy_v10000_params parameters{executable};
  return Traced(
      ID(cudaGraphExecDestroy_v10000), [&] { return cuGraphExecDestroy(executable); }, nullptr,
      &parameters);
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long flags) {
  const cudaGraphInstantiateWithFlags_v11040_params parameters{executable, graph, flags};
  return Traced(
      ID(cudaGraphInstantiateWithFlags_v11040),
      [&] { return cuGraphInstantiate(executable, graph, flags); }, nullptr, &parameters);
}

cudaError_t cudaGraphCreate(cudaGraph_t* graph, unsigned flags) {
  return Traced(ID(cudaGraphCreate_v10000), [&] { return cuGraphCreate(graph, flags); });
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t* nodes, size_t* count) {
  return Traced(ID(cudaGraphGetNodes_v10000), [&] {
    *count = nodes != nullptr ? std::min(*count, graph->nodes.size()) : graph->nodes.size();
    for (size_t i = 0; nodes != nullptr && i < *count; ++i) nodes[i] = graph->nodes[i].get();
  });
}

cudaError_t cudaGraphConditionalHandleCreate(cudaGraphConditionalHandle* handle, cudaGraph_t graph,
                                             unsigned value, unsigned flags) {
  return Traced(ID(cudaGraphConditionalHandleCreate_v12030), [&] {
    return cuGraphConditionalHandleCreate(reinterpret_cast<CUgraphConditionalHandle*>(handle),
                                          graph, sim::TheContext(), value, flags);
  });
}

cudaError_t cudaGraphAddNode(cudaGraphNode_t* node, cudaGraph_t graph, const cudaGraphNode_t* after,
                             const cudaGraphEdgeData* /*edges*/, size_t count,
                             cudaGraphNodeParams* wanted) {
  return Traced(ID(cudaGraphAddNode_v12030), [&] {
    CUgraphNodeParams same{};
    same.type = static_cast<CUgraphNodeType>(wanted->type);
    same.conditional.handle = wanted->conditional.handle;
    same.conditional.type = static_cast<CUgraphConditionalNodeType>(wanted->conditional.type);
    const CUresult result = cuGraphAddNode(node, graph, after, nullptr, count, &same);
    wanted->conditional.phGraph_out = same.conditional.phGraph_out;
    return result;
  });
}

cudaError_t cudaStreamBeginCaptureToGraph(cudaStream_t stream, cudaGraph_t graph,
                                          const cudaGraphNode_t* after,
                                          const cudaGraphEdgeData* /*edges*/, size_t count,
                                          cudaStreamCaptureMode mode) {
  return Traced(ID(cudaStreamBeginCaptureToGraph_v12030), [&] {
    return cuStreamBeginCaptureToGraph(stream, graph, after, nullptr, count,
                                       static_cast<CUstreamCaptureMode>(mode));
  });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return cudaStreamGetCaptureInfo(stream, status);
}

// Nodes run in the order in which they were added, so no dependencies are given.
cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                     unsigned long long* id, cudaGraph_t* graph,
                                     const cudaGraphNode_t** /*after*/,
                                     const cudaGraphEdgeData** /*edges*/, size_t* count) {
  return Traced(ID(cudaStreamIsCapturing_v10000), [&] {
    CUgraph capture = sim::Resolve(stream).capture;
    *status = capture != nullptr ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
    if (id != nullptr && capture != nullptr) *id = capture->id;
    if (graph != nullptr) *graph = capture;
    if (count != nullptr) *count = 0;
  });
}

cudaError_t cudaStreamUpdateCaptureDependencies(cudaStream_t /*stream*/, cudaGraphNode_t* /*after*/,
                                                const cudaGraphEdgeData* /*edges*/,
                                                size_t /*count*/, unsigned /*flags*/) {
  return Traced(ID(cudaStreamUpdateCaptureDependencies_v11030), [] {});
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  return Traced(ID(cudaThreadExchangeStreamCaptureMode_v10010), [&] {
    return cuThreadExchangeStreamCaptureMode(reinterpret_cast<CUstreamCaptureMode*>(mode));
  });
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
