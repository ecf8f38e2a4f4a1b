#include "inject/capture/tracing_switch.h"

#include <utility>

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

}  // namespace

TracingSwitch::TracingSwitch(const CuptiLibrary& cupti, CUpti_SubscriberHandle subscriber,
                             OnRefusal on_refusal)
    : cupti_(cupti), subscriber_(subscriber), on_refusal_(std::move(on_refusal)) {}

void TracingSwitch::EnableConstant() const {
  cupti_.enable_activity(CUPTI_ACTIVITY_KIND_DEVICE);
  // A loop that polls an event would otherwise write a record for each poll.
  if (cupti_.enable_all_sync_records != nullptr) cupti_.enable_all_sync_records(0);
  SetCalls(/*pausable=*/false, /*on=*/true);
  for (const CUpti_CallbackId id : kGraphResourceCallbacks) {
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
  SetCalls(/*pausable=*/true, /*on=*/true);
}

void TracingSwitch::Pause() const {
  SetCalls(/*pausable=*/true, /*on=*/false);
  DisableKinds();
}

void TracingSwitch::Unsubscribe() const {
  DisableKinds();
  if (cupti_.unsubscribe != nullptr) cupti_.unsubscribe(subscriber_);
}

// Failures are expected: an older CUPTI lacks the newest ids.
void TracingSwitch::SetCalls(bool pausable, bool on) const {
  for (const ring::Api& api : ring::kApis) {
    if (ring::IsOffInAPause(api.effect) != pausable) continue;
    for (const uint16_t id : api.callback_ids) {
      if (id != 0)
        cupti_.enable_callback(on ? 1 : 0, subscriber_,
                               static_cast<CUpti_CallbackDomain>(api.domain), id);
    }
  }
}

void TracingSwitch::DisableKinds() const {
  if (cupti_.disable_activity == nullptr) return;
  for (const CUpti_ActivityKind kind : kWorkKinds) cupti_.disable_activity(kind);
  for (const CUpti_ActivityKind kind : kOtherKinds) cupti_.disable_activity(kind);
}

}  // namespace brick::capture
