// The simulated driver's copies and memsets of several rows, alone and as graph nodes. They work on
// device memory only.
#include <cuda.h>

#include <algorithm>
#include <cstring>

#include "tests/sim/driver/driver_call.h"
#include "tests/sim/driver/graphs.h"

namespace {

constexpr int64_t kDurationNs = 1500;

char* Pointer(CUdeviceptr address) {
  return reinterpret_cast<char*>(address);  // NOLINT(performance-no-int-to-ptr)
}

template <typename Copy>
CUgraphNode_st CopyOf(const Copy& copy) {
  const auto effect = [=] {
    for (size_t row = 0; row < copy.Height; ++row) {
      std::memmove(Pointer(copy.dstDevice) + (copy.dstY + row) * copy.dstPitch + copy.dstXInBytes,
                   Pointer(copy.srcDevice) + (copy.srcY + row) * copy.srcPitch + copy.srcXInBytes,
                   copy.WidthInBytes);
    }
  };
  return {.type = CU_GRAPH_NODE_TYPE_MEMCPY,
          .operation = {.kind = CUPTI_ACTIVITY_KIND_MEMCPY,
                        .bytes = copy.WidthInBytes * copy.Height,
                        .copy_kind = CUPTI_ACTIVITY_MEMCPY_KIND_DTOD,
                        .source = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE,
                        .destination = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE},
          .duration_ns = kDurationNs,
          .effect = effect};
}

CUgraphNode_st FillOf(const CUDA_MEMSET_NODE_PARAMS& fill) {
  const auto effect = [=] {
    for (size_t i = 0; i < fill.width * fill.height; ++i) {
      std::memcpy(
          Pointer(fill.dst) + i / fill.width * fill.pitch + i % fill.width * fill.elementSize,
          &fill.value, std::min<size_t>(fill.elementSize, sizeof(fill.value)));
    }
  };
  return {.type = CU_GRAPH_NODE_TYPE_MEMSET,
          .operation = {.kind = CUPTI_ACTIVITY_KIND_MEMSET,
                        .bytes = fill.width * fill.elementSize * fill.height,
                        .destination = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE},
          .duration_ns = kDurationNs,
          .effect = effect};
}

}  // namespace

using sim::Traced;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
CUresult cuMemcpy2D(const CUDA_MEMCPY2D* copy) {
  const cuMemcpy2D_v2_params parameters{copy};
  return Traced(
      ID(cuMemcpy2D), [&] { sim::RunOrCapture(CopyOf(*copy), nullptr); }, nullptr, &parameters);
}

CUresult cuMemsetD2D32(CUdeviceptr to, size_t pitch, unsigned value, size_t width, size_t height) {
  const cuMemsetD2D32_v2_params parameters{to, pitch, value, width, height};
  const auto fill = [&] {
    sim::RunOrCapture(FillOf({to, pitch, value, sizeof(value), width, height}), nullptr);
  };
  return Traced(ID(cuMemsetD2D32), fill, nullptr, &parameters);
}

CUresult cuGraphAddMemcpyNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
                              size_t count, const CUDA_MEMCPY3D* copy, CUcontext context) {
  const cuGraphAddMemcpyNode_params parameters{node, graph, after, count, copy, context};
  const auto add = [&] { *node = sim::AddNode(graph, CopyOf(*copy)); };
  return Traced(ID(cuGraphAddMemcpyNode), add, nullptr, &parameters);
}

CUresult cuGraphAddMemsetNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
                              size_t count, const CUDA_MEMSET_NODE_PARAMS* fill,
                              CUcontext context) {
  const cuGraphAddMemsetNode_params parameters{node, graph, after, count, fill, context};
  const auto add = [&] { *node = sim::AddNode(graph, FillOf(*fill)); };
  return Traced(ID(cuGraphAddMemsetNode), add, nullptr, &parameters);
}

CUresult cuGraphExecMemsetNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                        const CUDA_MEMSET_NODE_PARAMS* fill, CUcontext context) {
  const cuGraphExecMemsetNodeSetParams_params parameters{executable, node, fill, context};
  const auto set = [&] {
    CUgraphNode_st& clone = *executable->graph->nodes.at(static_cast<uint32_t>(node->id));
    const CUgraphNode_st changed = FillOf(*fill);
    clone.operation = changed.operation;
    clone.effect = changed.effect;
  };
  return Traced(ID(cuGraphExecMemsetNodeSetParams), set, nullptr, &parameters);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
