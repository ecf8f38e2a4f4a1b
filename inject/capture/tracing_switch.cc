#include "inject/capture/tracing_switch.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "inject/capture/api_index.h"
#include "inject/capture/graph_callbacks.h"
#include "inject/ring/apis.h"

namespace brick::capture {
namespace {

static_assert(int{ring::kDriver} == CUPTI_CB_DOMAIN_DRIVER_API);
static_assert(int{ring::kRuntime} == CUPTI_CB_DOMAIN_RUNTIME_API);

// KERNEL would serialize the GPU.
constexpr std::array kWorkKinds = {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                                   CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMCPY2,
                                   CUPTI_ACTIVITY_KIND_MEMSET};
constexpr std::array kOtherKinds = {CUPTI_ACTIVITY_KIND_SYNCHRONIZATION,
                                    CUPTI_ACTIVITY_KIND_MEMORY2, CUPTI_ACTIVITY_KIND_MEMORY_POOL};

constexpr std::array kKernelLaunches = {CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel,
                                        CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel_ptsz,
                                        CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx,
                                        CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx_ptsz,
                                        CUPTI_DRIVER_TRACE_CBID_cuLaunchCooperativeKernel,
                                        CUPTI_DRIVER_TRACE_CBID_cuLaunchCooperativeKernel_ptsz};

// Calls that are not recorded are watched for failures, except those with these words. Frameworks
// make several of them for each launch, and a refusal is one of their normal answers.
constexpr auto kQuestions = std::to_array<std::string_view>(
    {"Get", "Query", "Peek", "IsCapturing", "Occupancy", "CallConfiguration", "Current",
     "CanAccess", "ExchangeStreamCaptureMode", "__cuda"});
// These have such a word, and fail only by mistake.
constexpr auto kLookups =
    std::to_array<std::string_view>({"GetSymbol", "GetGlobal", "GetManaged", "GetDeviceProperties",
                                     "HostGetDevicePointer", "MemGetInfo", "IpcGet"});

}  // namespace

TracingSwitch::TracingSwitch(const CuptiLibrary& cupti, CUpti_SubscriberHandle subscriber,
                             OnRefusal on_refusal)
    : cupti_(cupti), subscriber_(subscriber), on_refusal_(std::move(on_refusal)) {}

void TracingSwitch::EnableConstant() const {
  cupti_.enable_activity(CUPTI_ACTIVITY_KIND_DEVICE);
  // A loop that polls an event would otherwise write a record for each poll.
  if (cupti_.enable_all_sync_records != nullptr) cupti_.enable_all_sync_records(0);
  if (cupti_.enable_event_timestamps != nullptr) cupti_.enable_event_timestamps(0);
  SetCalls(/*pausable=*/false, /*on=*/true);
  for (const CUpti_CallbackId id : kGraphResourceCallbacks) {
    cupti_.enable_callback(1, subscriber_, CUPTI_CB_DOMAIN_RESOURCE, id);
  }
  for (const CUpti_CallbackId id :
       {CUPTI_CBID_RESOURCE_MODULE_LOADED, CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING}) {
    cupti_.enable_callback(1, subscriber_, CUPTI_CB_DOMAIN_RESOURCE, id);
  }
  cupti_.enable_callback(1, subscriber_, kStateDomain, kFatalError);
}

// Records are on whenever calls are, so that a launch on another thread never looks unanswered.
void TracingSwitch::Resume() const {
  for (const CUpti_ActivityKind kind : kWorkKinds) {
    if (const CUptiResult result = cupti_.enable_activity(kind); result != CUPTI_SUCCESS)
      on_refusal_(kind, result);
  }
  for (const CUpti_ActivityKind kind : kOtherKinds) cupti_.enable_activity(kind);
  if (RecordsEvents()) cupti_.enable_activity(CUPTI_ACTIVITY_KIND_CUDA_EVENT);
  SetCalls(/*pausable=*/true, /*on=*/true);
  SetWatchedCalls(true);
}

void TracingSwitch::Pause(bool capturing) const {
  SetCalls(/*pausable=*/true, /*on=*/false, /*but_launches=*/capturing);
  SetWatchedCalls(false);
  DisableKinds();
}

void TracingSwitch::Unsubscribe() const {
  DisableKinds();
  if (cupti_.unsubscribe != nullptr) cupti_.unsubscribe(subscriber_);
}

// Failures are expected: an older CUPTI lacks the newest ids.
void TracingSwitch::SetCalls(bool pausable, bool on, bool but_launches) const {
  for (const ring::Api& api : ring::kApis) {
    if (ring::IsOffInAPause(api.effect) != pausable) continue;
    for (const uint16_t id : api.callback_ids) {
      if (id == 0) continue;
      const bool stays_on = but_launches && api.domain == ring::kDriver &&
                            std::ranges::find(kKernelLaunches, id) != kKernelLaunches.end();
      cupti_.enable_callback(on || stays_on ? 1 : 0, subscriber_,
                             static_cast<CUpti_CallbackDomain>(api.domain), id);
    }
  }
}

void TracingSwitch::SetWatchedCalls(bool on) const {
  if (cupti_.callback_name == nullptr) return;
  for (const auto domain : {CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_CB_DOMAIN_RUNTIME_API}) {
    for (CUpti_CallbackId id = 1; id < kCallbackIdLimit; ++id) {
      const char* name = nullptr;
      if (kApiIndex[domain - 1][id] != kNoApi ||
          cupti_.callback_name(domain, id, &name) != CUPTI_SUCCESS || name == nullptr) {
        continue;
      }
      const auto is_in_name = [&](std::string_view word) {
        return std::string_view(name).find(word) != std::string_view::npos;
      };
      if (std::ranges::none_of(kQuestions, is_in_name) ||
          std::ranges::any_of(kLookups, is_in_name)) {
        cupti_.enable_callback(on ? 1 : 0, subscriber_, domain, id);
      }
    }
  }
}

// From 12.8 these records can be timed on the device, which may make streams wait for each other.
bool TracingSwitch::RecordsEvents() const {
  return cupti_.version < kCupti12Point8 || cupti_.enable_event_timestamps != nullptr;
}

void TracingSwitch::DisableKinds() const {
  if (cupti_.disable_activity == nullptr) return;
  for (const CUpti_ActivityKind kind : kWorkKinds) cupti_.disable_activity(kind);
  for (const CUpti_ActivityKind kind : kOtherKinds) cupti_.disable_activity(kind);
  if (RecordsEvents()) cupti_.disable_activity(CUPTI_ACTIVITY_KIND_CUDA_EVENT);
}

}  // namespace brick::capture
