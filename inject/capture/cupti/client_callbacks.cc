// What the client does inside the program's CUDA calls.
#include "inject/capture/cupti/added_sync.h"
#include "inject/capture/cupti/api_index.h"
#include "inject/capture/cupti/client.h"
#include "inject/capture/cupti/own_calls.h"
#include "inject/capture/cupti/sync_callbacks.h"
#include "inject/capture/cupti/transfer_parameters.h"
#include "inject/capture/session/guest.h"
#include "inject/capture/session/repeated_launch.h"
#include "inject/ring/apis.h"

namespace brick::capture {
namespace {

void OnWatchedCall(bool is_runtime, const CUpti_CallbackData& call) {
  ThreadRecorder::With([&](ThreadRecorder& r) {
    call.callbackSite == CUPTI_API_ENTER
        ? r.EnterWatched(is_runtime)
        : r.ExitWatched(is_runtime, call.functionName, ResultOf(call));
  });
}

}  // namespace

[[gnu::noinline]] void CuptiClient::GoTheLongWay(CUpti_CallbackDomain domain, CUpti_CallbackId id,
                                                 const void* data, const void* frame) {
  subscription_.Dispatch(domain, id, data, [&] { OnOwnCallback(domain, id, data, frame); });
  RepeatedLaunch::Review(ThisThread());
}

void CuptiClient::OnOwnCallback(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data,
                                const void* frame) {
  // The driver's start has no data.
  if (Session::ForkedAfterCuda() ||
      (data == nullptr &&
       (domain != CUPTI_CB_DOMAIN_RESOURCE || id != CUPTI_CBID_RESOURCE_CU_INIT_FINISHED)))
    return;
  const bool runtime = domain == CUPTI_CB_DOMAIN_RUNTIME_API;
  if ((runtime || domain == CUPTI_CB_DOMAIN_DRIVER_API) && id < kCallbackIdLimit) {
    const uint16_t api = kApiIndex[runtime ? 1 : 0][id];
    if (AddedSync::Get() != nullptr && AddedSync::IsSynchronizing()) return;
    const auto& call = *static_cast<const CUpti_CallbackData*>(data);
    if (OwnCalls::active()) return Guarded([&] { OwnCalls::Remember(call.correlationId); });
    if (!runtime && call.callbackSite == CUPTI_API_EXIT) FollowSyncs(id, call);
    if (api == kNoApi) return OnWatchedCall(runtime, call);
    if (ring::kApis[api].effect == ring::Effect::kFindsCode) {
      if (call.callbackSite == CUPTI_API_EXIT)
        Guarded([&] { code_.OnLeave(id, call, ResultOf(call) == 0); });
      return OnWatchedCall(runtime, call);
    }
    call.callbackSite == CUPTI_API_ENTER ? OnEnter(api, id, call) : OnLeave(api, id, call, frame);
  } else if (domain == CUPTI_CB_DOMAIN_RESOURCE && id == CUPTI_CBID_RESOURCE_MODULE_LOADED) {
    Guarded([&] { code_.OnModuleLoaded(*static_cast<const CUpti_ResourceData*>(data)); });
  } else if (domain == CUPTI_CB_DOMAIN_RESOURCE &&
             id == CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING) {
    Guarded([&] { code_.OnModuleUnloading(); });
  } else if (domain == CUPTI_CB_DOMAIN_RESOURCE && id == CUPTI_CBID_RESOURCE_CU_INIT_FINISHED) {
    Guarded([&] { tracing_->UseHardwareTrace(); });
  } else if (domain == CUPTI_CB_DOMAIN_RESOURCE) {
    graphs_.OnResource(id, *static_cast<const CUpti_ResourceData*>(data));
  } else if (domain == kStateDomain && id == kFatalError) {
    Guarded([&] { OnFatalError(*static_cast<const StateData*>(data)); });
  }
}

void CuptiClient::OnEnter(uint16_t api, CUpti_CallbackId id, const CUpti_CallbackData& call) {
  const ring::Effect effect = ring::kApis[api].effect;
  if (effect == ring::Effect::kEndsContext) {
    code_.OnContextEnding();
    Flush(0);
  } else if (effect == ring::Effect::kHandlesCode) {
    code_.OnEnter(id);
  } else {
    pacer_.NoteCall();
  }
  if (effect == ring::Effect::kMapsMemory) {
    Guarded([&] { OwnCalls::Remember(call.correlationId); });
  } else if (effect == ring::Effect::kInstantiates) {
    tracing_->NoteGraph(graphs_.has_conditional_nodes());
    if (tracing_->MustTraceInAPause() && session_.is_quiet()) Guarded([&] { FollowPause(); });
  }
  bool outermost = false;
  ThreadRecorder::With(
      [&](ThreadRecorder& r) { outermost = r.EnterCall(api, call.correlationId); });
  if (!outermost) return;
  graphs_.OnEnter(ring::kApis[api], id, call);
  if (AddedSync* sync = AddedSync::Get(); sync != nullptr && effect == ring::Effect::kBeginsCapture)
    sync->CaptureBegins();
}

// Returns whether it is an outermost call. Parameters are read from a driver call inside a runtime
// call too, since only those have the handles.
bool CuptiClient::RecordExit(uint16_t index, CUpti_CallbackId id, const CUpti_CallbackData& call,
                             const void* frame) {
  const ring::Api& api = ring::kApis[index];
  const int result = ResultOf(call);
  const bool succeeded = result == 0;
  bool outermost = false;
  if (api.effect == ring::Effect::kLaunches) {
    auto launch =
        KernelLaunchOf(static_cast<CUpti_CallbackDomain>(api.domain), id, call, succeeded);
    if (launch) launch->frame = frame;
    bool is_new = false;
    ThreadRecorder::With([&](ThreadRecorder& r) {
      is_new = launch && !code_.OnKnownLaunch(r, *launch, succeeded);
      if (!is_new) outermost = r.ExitCall(index, call.correlationId, result);
    });
    if (!is_new) return outermost;
    code_.OnLaunch(*launch, succeeded, call.context);
  } else if (api.effect == ring::Effect::kSetsNode && succeeded) {
    if (const std::optional<Launch> launch = KernelNodeOf(id, call)) {
      code_.OnLaunch(*launch, succeeded, call.context);
      graphs_.OnNodeParameters(launch->node, launch->executable);
    }
  } else if (api.effect == ring::Effect::kInstantiates && api.domain == ring::kDriver &&
             succeeded) {
    Guarded([&] { graphs_.CheckForDeviceLaunch(id, call); });
  } else if (api.effect == ring::Effect::kHandlesCode) {
    Guarded([&] { code_.OnLeave(id, call, succeeded); });
  } else if (api.effect == ring::Effect::kEndsContext) {
    Guarded([&] { code_.OnContextEnded(); });
  } else if (api.effect == ring::Effect::kMapsMemory && succeeded) {
    Guarded([&] { mapped_memory_.OnLeave(id, call.functionParams, call.correlationId); });
  }
  if (session_.settings().dataflow && succeeded && api.domain == ring::kDriver) {
    if (const std::optional<Transfer> transfer = TransferOf(id, call)) {
      ThreadRecorder::With([&](ThreadRecorder& r) { r.RecordTransfer(transfer->addresses); });
      if (transfer->node != nullptr) graphs_.OnNodeParameters(transfer->node, transfer->executable);
    }
  }
  ThreadRecorder::With(
      [&](ThreadRecorder& r) { outermost = r.ExitCall(index, call.correlationId, result); });
  return outermost;
}

void CuptiClient::OnLeave(uint16_t api, CUpti_CallbackId id, const CUpti_CallbackData& call,
                          const void* frame) {
  using enum ring::Effect;
  const ring::Effect effect = ring::kApis[api].effect;
  const int result = ResultOf(call);
  const bool outermost = RecordExit(api, id, call, frame);
  // The first CUDA call may be this one, and have loaded us too late for its entry.
  if (effect == kPauses || effect == kResumes) Guarded([&] { SetPaused(effect == kPauses); });
  if (effect == kAllocatesManaged && result == 0 && tracing_->NoteManagedMemory())
    Guarded([&] { FollowPause(); });
  if (!outermost) return;

  // These two errors end the capture all the same.
  const bool capture_ended =
      effect == kEndsCapture && (result == 0 || result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED ||
                                 result == CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
  if (AddedSync* sync = AddedSync::Get()) {
    if (capture_ended || (effect == kBeginsCapture && result != 0)) sync->CaptureEnded();
    if (effect == kLaunches && session_.settings().sync == SyncMode::kImmediate) {
      const int fault = sync->Synchronize();
      ThreadRecorder::With([&](ThreadRecorder& r) {
        r.RecordAddedFailure(result == 0 ? fault : 0, /*follows_launch=*/true);
      });
    }
  }
  if (capture_ended) NoteCaptures(-1);
  if (result != 0) return graphs_.OnFailure(ring::kApis[api], call);
  if (effect == kLaunches) {
    const uint64_t epoch = Session::epoch();
    if (!session_.is_quiet() && AddedSync::Get() == nullptr && !subscription_.is_shared() &&
        !exiting_)
      ThreadRecorder::With([&](ThreadRecorder& r) { r.AllowRepeats(epoch); });
    AfterLaunch();
  } else if (effect == kBeginsCapture) {
    NoteCaptures(+1);
  } else {
    graphs_.OnLeave(ring::kApis[api], id, call);
  }
  // Work from a later exit handler or a static destructor. CUPTI is alive, as it has just called.
  if (exiting_.load(std::memory_order_relaxed) && effect != kEndsContext && effect != kHandlesCode)
    Flush(0);
}

void CuptiClient::FollowSyncs(CUpti_CallbackId id, const CUpti_CallbackData& call) {
  if (tracing_->uses_sync_records() || session_.is_quiet() || ResultOf(call) != 0) return;
  if (RecordIfSync(cupti_, id, call, pacer_.capturing()) || !tracing_->NoteUndescribedSync())
    return;
  Guarded([&] {
    session_.WriteControl(
        ring::Problem{},
        "CUPTI did not name the stream of at least one synchronization, so predictions "
        "do not know what such a call waited for");
    FollowPause();
  });
}

void CuptiClient::NoteCaptures(int change) {
  pacer_.NoteCaptures(change);
  if (session_.is_quiet() && !detached_) Guarded([&] { FollowPause(); });
}

}  // namespace brick::capture
