#include "inject/capture/cupti/launch_parameters.h"

#include <algorithm>
#include <array>

namespace brick::capture {
namespace {

// Which of a call's parameters, all of a pointer's size, holds what. -1 if none does.
struct NodeCall {
  CUpti_CallbackId id;
  int new_node;
  int node;
  int executable;
  int parameters;
  bool is_of_any_type;  // A CUgraphNodeParams, which the 12.1 headers lack.
};

constexpr auto kNodeCalls = std::to_array<NodeCall>({
    {502, 0, -1, -1, 4, false},  // cuGraphAddKernelNode
    {689, 0, -1, -1, 4, false},
    {712, 0, -1, -1, 4, true},  // cuGraphAddNode
    {723, 0, -1, -1, 5, true},
    {521, -1, 0, -1, 1, false},  // cuGraphKernelNodeSetParams
    {691, -1, 0, -1, 1, false},
    {713, -1, 0, -1, 1, true},  // cuGraphNodeSetParams
    {538, -1, 1, 0, 2, false},  // cuGraphExecKernelNodeSetParams
    {692, -1, 1, 0, 2, false},
    {714, -1, 1, 0, 2, true},  // cuGraphExecNodeSetParams
});

struct AnyNodeParameters {
  int type;
  std::array<int, 3> reserved;
  CUDA_KERNEL_NODE_PARAMS_v2 kernel;
};

}  // namespace

// `symbolName` holds garbage in any other call than these.
std::optional<Launch> KernelLaunchOf(CUpti_CallbackDomain domain, CUpti_CallbackId id,
                                     const CUpti_CallbackData& call, bool succeeded) {
  const LaunchForm form = FormOf(domain, id);
  if (form == LaunchForm::kNone) return std::nullopt;
  const char* symbol = call.symbolName;
  if (form == LaunchForm::kRuntime)
    return Launch{.handle = symbol, .symbol = symbol, .is_name_only = true};
  const void* parameters = call.functionParams;
  if (parameters == nullptr) return std::nullopt;
  if (form == LaunchForm::kPlain)
    return LaunchOf(*static_cast<const cuLaunchKernel_params*>(parameters), symbol);
  if (form == LaunchForm::kCooperative)
    return LaunchOf(*static_cast<const cuLaunchCooperativeKernel_params*>(parameters), symbol);
  const auto& extended = *static_cast<const cuLaunchKernelEx_params*>(parameters);
  return succeeded ? LaunchOf(extended, symbol) : Launch{extended.f, symbol};
}

std::optional<int> TypeOfAddedNode(CUpti_CallbackId id, const CUpti_CallbackData& call) {
  const auto* form = std::ranges::find(kNodeCalls, id, &NodeCall::id);
  const auto* words = static_cast<void* const*>(call.functionParams);
  if (form == kNodeCalls.end() || !form->is_of_any_type || form->new_node < 0 || words == nullptr ||
      words[form->parameters] == nullptr)
    return std::nullopt;
  return static_cast<const AnyNodeParameters*>(words[form->parameters])->type;
}

uint64_t InstantiationFlags(CUpti_CallbackId id, const CUpti_CallbackData& call) {
  if (call.functionParams == nullptr) return 0;
  if (id == CUPTI_DRIVER_TRACE_CBID_cuGraphInstantiateWithFlags)
    return static_cast<const cuGraphInstantiateWithFlags_params*>(call.functionParams)->flags;
  if (id != CUPTI_DRIVER_TRACE_CBID_cuGraphInstantiateWithParams &&
      id != CUPTI_DRIVER_TRACE_CBID_cuGraphInstantiateWithParams_ptsz)
    return 0;
  return static_cast<const cuGraphInstantiateWithParams_params*>(call.functionParams)
      ->instantiateParams->flags;
}

std::optional<Launch> KernelNodeOf(CUpti_CallbackId id, const CUpti_CallbackData& call) {
  const auto* form = std::ranges::find(kNodeCalls, id, &NodeCall::id);
  const auto* words = static_cast<void* const*>(call.functionParams);
  if (form == kNodeCalls.end() || words == nullptr) return std::nullopt;
  const auto* kernel = static_cast<const CUDA_KERNEL_NODE_PARAMS_v2*>(words[form->parameters]);
  if (form->is_of_any_type) {
    const auto* any = static_cast<const AnyNodeParameters*>(words[form->parameters]);
    if (any->type != CU_GRAPH_NODE_TYPE_KERNEL) return std::nullopt;
    kernel = &any->kernel;
  }
  // The first version of the struct ends before `kern`, and always has `func`.
  return Launch{
      .handle = kernel->func != nullptr ? static_cast<const void*>(kernel->func) : kernel->kern,
      .shape = ShapeOf(*kernel),
      .arguments = kernel->kernelParams,
      .extra = kernel->extra,
      .node = form->node >= 0 ? static_cast<CUgraphNode>(words[form->node])
                              : *static_cast<CUgraphNode*>(words[form->new_node]),
      .executable =
          form->executable >= 0 ? static_cast<CUgraphExec>(words[form->executable]) : nullptr};
}

}  // namespace brick::capture
