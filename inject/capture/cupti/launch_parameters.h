// Reads what a call launches, or gives to a graph's kernel node, from its callback.
#pragma once

#include <cupti.h>

#include <cstdint>
#include <optional>

#include "inject/capture/session/key_map.h"

namespace brick::capture {

struct Launch {
  const void* handle = nullptr;  // A CUfunction or a CUkernel.
  const char* symbol = nullptr;
  uint64_t shape = 0;  // A hash.
  void* const* arguments = nullptr;
  void* const* extra = nullptr;
  // A runtime call, whose parameters say nothing. `handle` is then only a key.
  bool is_name_only = false;
  const void* frame = nullptr;  // That of its callback, if it may be repeated the short way.

  // For a call that makes or changes a node by hand.
  CUgraphNode node = nullptr;
  CUgraphExec executable = nullptr;
};

// The three structs that describe a launch have the same names for its dimensions.
template <typename Dimensions>
[[gnu::always_inline]] inline uint64_t ShapeOf(const Dimensions& launch) {
  const auto pair = [](uint64_t low, uint64_t high) { return high << 32 | low; };
  uint64_t hash = launch.sharedMemBytes;
  hash = hash * kSpread + pair(launch.gridDimX, launch.gridDimY);
  hash = hash * kSpread + pair(launch.gridDimZ, launch.blockDimX);
  // OriginRecorder XORs the first argument into the result. Without the last factor, a small change
  // of that argument could undo one of the block.
  return (hash * kSpread + pair(launch.blockDimY, launch.blockDimZ)) * kSpread;
}

// Of a call that has succeeded.
inline Launch LaunchOf(const cuLaunchKernel_params& p, const char* symbol) {
  return {p.f, symbol, ShapeOf(p), p.kernelParams, p.extra};
}
inline Launch LaunchOf(const cuLaunchKernelEx_params& p, const char* symbol) {
  return {p.f, symbol, ShapeOf(*p.config), p.kernelParams, p.extra};
}
inline Launch LaunchOf(const cuLaunchCooperativeKernel_params& p, const char* symbol) {
  return {p.f, symbol, ShapeOf(p), p.kernelParams};
}

// What kind of kernel launch a callback is for. Each of the driver's has its own parameters.
enum class LaunchForm : uint8_t { kNone, kRuntime, kPlain, kExtended, kCooperative };

constexpr LaunchForm FormOf(CUpti_CallbackDomain domain, CUpti_CallbackId id) {
  // cudaLaunchKernel, cudaLaunchCooperativeKernel, cudaLaunchKernelExC and __cudaLaunchKernel.
  for (const CUpti_CallbackId runtime_id : {211U, 214U, 269U, 270U, 430U, 431U, 505U, 506U}) {
    if (domain == CUPTI_CB_DOMAIN_RUNTIME_API && id == runtime_id) return LaunchForm::kRuntime;
  }
  switch (domain == CUPTI_CB_DOMAIN_DRIVER_API ? id : 0) {
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel:
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel_ptsz:
      return LaunchForm::kPlain;
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx:
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx_ptsz:
      return LaunchForm::kExtended;
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchCooperativeKernel:
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchCooperativeKernel_ptsz:
      return LaunchForm::kCooperative;
    default:
      return LaunchForm::kNone;
  }
}

inline int ResultOf(const CUpti_CallbackData& call) {
  const int* returned = static_cast<const int*>(call.functionReturnValue);
  return returned != nullptr ? *returned : 0;
}

// Both are for a call's exit. Nothing if it is about no single kernel.
std::optional<Launch> KernelLaunchOf(CUpti_CallbackDomain domain, CUpti_CallbackId id,
                                     const CUpti_CallbackData& call, bool succeeded);
// The call must have succeeded.
std::optional<Launch> KernelNodeOf(CUpti_CallbackId id, const CUpti_CallbackData& call);

// The CUgraphNodeType that cuGraphAddNode is given. Nothing for any other call.
std::optional<int> TypeOfAddedNode(CUpti_CallbackId id, const CUpti_CallbackData& call);

// Of a driver call that has made an executable graph.
uint64_t InstantiationFlags(CUpti_CallbackId id, const CUpti_CallbackData& call);

}  // namespace brick::capture
