// Records what happens to CUDA graphs and their nodes. The relay works out each node's ranges.
#pragma once

#include <cupti.h>

#include <array>
#include <atomic>

#include "inject/capture/cupti/cupti_library.h"
#include "inject/capture/session/session.h"
#include "inject/ring/apis.h"

namespace brick::capture {

inline constexpr std::array kGraphResourceCallbacks = {
    CUPTI_CBID_RESOURCE_GRAPH_CREATED, CUPTI_CBID_RESOURCE_GRAPH_DESTROY_STARTING,
    CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED, CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED,
    CUPTI_CBID_RESOURCE_GRAPHNODE_DESTROY_STARTING};

class GraphCallbacks {
 public:
  GraphCallbacks(Session& session, const CuptiLibrary& cupti) : session_(session), cupti_(cupti) {}

  void OnResource(CUpti_CallbackId id, const CUpti_ResourceData& resource) const;

  // These three are for an outermost call. OnLeave is for one that has succeeded.
  void OnEnter(const ring::Api& api, CUpti_CallbackId id, const CUpti_CallbackData& call);
  void OnLeave(const ring::Api& api, CUpti_CallbackId id, const CUpti_CallbackData& call) const;
  void OnFailure(const ring::Api& api, const CUpti_CallbackData& call) const;

  // After a call that made or changed a node by hand, and the recording of its origin.
  void OnNodeParameters(CUgraphNode node, CUgraphExec executable) const;
  // After the driver's call that made an executable graph.
  void CheckForDeviceLaunch(CUpti_CallbackId id, const CUpti_CallbackData& call);

  bool has_conditional_nodes() const { return has_conditional_nodes_; }

 private:
  uint64_t IdOf(CUgraphNode node) const;
  void RecordIfReplay(const ring::Api& api, const CUpti_CallbackData& call,
                      ring::GraphEvent::Kind kind) const;

  Session& session_;
  const CuptiLibrary& cupti_;
  std::atomic<bool> has_conditional_nodes_ = false;
  std::atomic<bool> has_device_graphs_ = false;
};

}  // namespace brick::capture
