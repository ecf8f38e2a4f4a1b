#include "inject/capture/cupti/graph_callbacks.h"

#include <utility>

#include "inject/capture/cupti/launch_parameters.h"
#include "inject/capture/session/thread_recorder.h"

namespace brick::capture {
namespace {

using Kind = ring::GraphEvent::Kind;

// CU_GRAPH_NODE_TYPE_CONDITIONAL, which the 12.1 headers lack.
constexpr int kConditionalNode = 13;

uint64_t Handle(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

bool IsWork(int type) {
  return type == CU_GRAPH_NODE_TYPE_KERNEL || type == CU_GRAPH_NODE_TYPE_MEMCPY ||
         type == CU_GRAPH_NODE_TYPE_MEMSET;
}

}  // namespace

// Handles recur, and these ids do not.
uint64_t GraphCallbacks::IdOf(CUgraphNode node) const {
  if (node == nullptr || cupti_.graph_node_id == nullptr) return 0;
  uint64_t id = 0;
  return cupti_.graph_node_id(node, &id) == CUPTI_SUCCESS ? id : 0;
}

void GraphCallbacks::OnResource(CUpti_CallbackId id, const CUpti_ResourceData& resource) const {
  const auto* data = static_cast<const CUpti_GraphData*>(resource.resourceDescriptor);
  if (data == nullptr) return;
  ring::GraphEvent event{.graph = Handle(data->graph)};
  switch (id) {
    case CUPTI_CBID_RESOURCE_GRAPH_CREATED:
      event.kind = Kind::kGraphCreated;
      break;
    case CUPTI_CBID_RESOURCE_GRAPH_DESTROY_STARTING:
      event.kind = Kind::kGraphDestroyed;
      break;
    case CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED:
      event.kind = Kind::kNodeCreated;
      break;
    case CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED:
      event.kind = Kind::kNodeCloned;
      event.original_node = IdOf(data->originalNode);
      break;
    case CUPTI_CBID_RESOURCE_GRAPHNODE_DESTROY_STARTING:
      event.kind = Kind::kNodeDestroyed;
      break;
    default:
      return;
  }
  const bool is_of_a_node =
      event.kind != Kind::kGraphCreated && event.kind != Kind::kGraphDestroyed;
  if (is_of_a_node) event.node = IdOf(data->node);
  ThreadRecorder::With([&](ThreadRecorder& r) {
    if (r.IsInstantiating()) {
      r.instantiation().Add(event, data->node);
    } else if (!is_of_a_node || event.node != 0) {
      r.RecordGraphEvent(event);
    }
  });
}

void GraphCallbacks::OnEnter(const ring::Api& api, CUpti_CallbackId id,
                             const CUpti_CallbackData& call) {
  if (api.effect == ring::Effect::kInstantiates) {
    ThreadRecorder::With([](ThreadRecorder& r) { r.instantiation() = {}; });
  } else if (api.effect == ring::Effect::kSetsNode) {
    // CUPTI 13.0 announces every node as a kernel, so only the call tells its type.
    const int type = TypeOfAddedNode(id, call).value_or(CU_GRAPH_NODE_TYPE_KERNEL);
    if (type == kConditionalNode) has_conditional_nodes_ = true;
    if (!IsWork(type)) ThreadRecorder::With([](ThreadRecorder& r) { r.NoteCallAddsNoWork(); });
  } else {
    RecordIfReplay(api, call, Kind::kLaunched);
  }
}

void GraphCallbacks::OnFailure(const ring::Api& api, const CUpti_CallbackData& call) const {
  RecordIfReplay(api, call, Kind::kLaunchFailed);
}

void GraphCallbacks::RecordIfReplay(const ring::Api& api, const CUpti_CallbackData& call,
                                    Kind kind) const {
  if (api.effect != ring::Effect::kLaunches || !has_conditional_nodes_ || !ring::IsAReplay(api) ||
      call.functionParams == nullptr)
    return;
  const ring::GraphEvent event{
      .executable = Handle(*static_cast<const CUgraphExec*>(call.functionParams)),
      .correlation = call.correlationId,
      .kind = kind};
  ThreadRecorder::With([&](ThreadRecorder& r) { r.RecordGraphEvent(event); });
}

// In every version of these calls, runtime and driver, what is made or changed is the first
// parameter, and the graph that it comes from or goes into is the second.
void GraphCallbacks::OnLeave(const ring::Api& api, CUpti_CallbackId id,
                             const CUpti_CallbackData& call) const {
  using enum ring::Effect;
  const auto* parameters = static_cast<const void* const*>(call.functionParams);
  if (parameters == nullptr) return;
  ring::GraphEvent event{.correlation = call.correlationId};
  if (api.effect == kInstantiates && parameters[0] != nullptr) {
    event.kind = Kind::kInstantiated;
    event.executable = Handle(*static_cast<const CUgraphExec*>(parameters[0]));
    event.graph = Handle(parameters[1]);
  } else if (api.effect == kUpdatesExecutable) {
    event.kind = Kind::kUpdated;
    event.executable = Handle(parameters[0]);
    event.graph = Handle(parameters[1]);
  } else if (api.effect == kDestroysExecutable) {
    event.kind = Kind::kExecutableDestroyed;
    event.executable = Handle(parameters[0]);
  } else if (api.effect == kClonesGraph && parameters[0] != nullptr) {
    event.kind = Kind::kEmbedded;
    event.graph = Handle(*static_cast<const CUgraph*>(parameters[0]));
  } else if (api.effect == kAddsChildGraph ||
             (api.effect == kSetsNode && TypeOfAddedNode(id, call) == CU_GRAPH_NODE_TYPE_GRAPH)) {
    event.kind = Kind::kEmbedded;
    event.graph = Handle(parameters[1]);
  } else {
    return;
  }
  ThreadRecorder::With([&](ThreadRecorder& r) {
    if (event.kind == Kind::kInstantiated) {
      std::exchange(r.instantiation(), {})
          .ForEachClone([&](CUgraphNode node) { return IdOf(node); },
                        [&](uint64_t node, uint64_t original) {
                          r.RecordGraphEvent({.node = node,
                                              .original_node = original,
                                              .correlation = call.correlationId,
                                              .kind = Kind::kNodeCloned});
                        });
    }
    r.RecordGraphEvent(event);
  });
}

void GraphCallbacks::OnNodeParameters(CUgraphNode node, CUgraphExec executable) const {
  const ring::GraphEvent event{
      .executable = Handle(executable), .node = IdOf(node), .kind = Kind::kParameters};
  ThreadRecorder::With([&](ThreadRecorder& r) { r.RecordGraphEvent(event); });
}

void GraphCallbacks::CheckForDeviceLaunch(CUpti_CallbackId id, const CUpti_CallbackData& call) {
  if ((InstantiationFlags(id, call) & CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH) == 0) return;
  if (has_device_graphs_.exchange(true)) return;
  session_.WriteControl(ring::Problem{.costs_events = 1},
                        "it has graphs that kernels can launch, and CUPTI does not trace the work "
                        "of such a launch");
}

}  // namespace brick::capture
