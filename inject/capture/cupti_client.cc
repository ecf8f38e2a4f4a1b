#include "inject/capture/cupti_client.h"

#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <utility>
#include <vector>

#include "inject/capture/activity_recorder.h"
#include "inject/capture/added_sync.h"
#include "inject/capture/api_index.h"
#include "inject/capture/buffer_pool.h"
#include "inject/capture/code_callbacks.h"
#include "inject/capture/cupti_library.h"
#include "inject/capture/flush_pacer.h"
#include "inject/capture/flush_timer.h"
#include "inject/capture/gemm_log.h"
#include "inject/capture/graph_callbacks.h"
#include "inject/capture/guest.h"
#include "inject/capture/objects.h"
#include "inject/capture/own_calls.h"
#include "inject/capture/pause_follower.h"
#include "inject/capture/thread_recorder.h"
#include "inject/capture/tracing_switch.h"
#include "inject/capture/transfer_parameters.h"
#include "inject/capture/unwinder.h"
#include "inject/ring/apis.h"
#include "inject/ring/system.h"

namespace brick::capture {
namespace {

struct StateData {
  CUptiResult result;
  const char* message;
};

int ResultOf(const CUpti_CallbackData& call) {
  const int* returned = static_cast<const int*>(call.functionReturnValue);
  return returned != nullptr ? *returned : 0;
}

void OnWatchedCall(bool is_runtime, const CUpti_CallbackData& call) {
  ThreadRecorder::With([&](ThreadRecorder& r) {
    call.callbackSite == CUPTI_API_ENTER
        ? r.EnterWatched(is_runtime)
        : r.ExitWatched(is_runtime, call.functionName, ResultOf(call));
  });
}

// CUPTI's clock is the realtime clock, except under WSL. No timestamp callback is registered to
// change that, since a later client's registration would then corrupt the times of both.
int64_t ClockOffsetNs(const CuptiLibrary& cupti) {
  uint64_t cupti_ns = 0;
  // The first call may be slow, so the second is the one compared.
  if (cupti.timestamp == nullptr || cupti.timestamp(&cupti_ns) != CUPTI_SUCCESS) return 0;
  const int64_t before_ns = ring::RealtimeNs();
  if (cupti.timestamp(&cupti_ns) != CUPTI_SUCCESS) return 0;
  const int64_t offset_ns = before_ns - static_cast<int64_t>(cupti_ns);
  return std::abs(offset_ns) < ring::kSecondNs ? 0 : offset_ns;
}

std::string Advice(CUptiResult result) {
  if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED) {
    return "another tool (Nsight, cuda-gdb or a framework's profiler) already uses CUPTI";
  }
  return "it may not fit this driver; set BRICK_CUPTI to one that does";
}

// There is one, and it is never destroyed. cuptiFinalize is never called: it races the host's
// other threads.
class CuptiClient {
 public:
  CuptiClient(Session& session, CuptiLibrary cupti)
      : session_(session),
        cupti_(std::move(cupti)),
        code_(session),
        timer_([this](bool last) { OnTick(last); }) {}

  void Start();
  static void FollowPauseIfStarted() {
    if (CuptiClient* client = started_) client->FollowPause();
  }
  static void FinishIfStarted() {
    if (started_ != nullptr) OnExit();
  }

 private:
  static void OnCallback(void* self, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                         const void* data);
  static void OnBufferRequested(uint8_t** buffer, size_t* size, size_t* max_records);
  static void OnBufferCompleted(CUcontext context, uint32_t stream, uint8_t* buffer, size_t size,
                                size_t valid_size);
  static void OnExit();

  bool Check(const char* call, CUptiResult result);
  void OnRefusal(CUpti_ActivityKind kind, CUptiResult result);
  void OnEnter(uint16_t api, CUpti_CallbackId id, const CUpti_CallbackData& call);
  void OnLeave(uint16_t api, CUpti_CallbackId id, const CUpti_CallbackData& call);
  bool RecordExit(uint16_t index, CUpti_CallbackId id, const CUpti_CallbackData& call);
  void NoteCaptures(int change);
  void SetPaused(bool paused);
  void FollowPause();
  void OnFatalError(const StateData& state);
  void ReadBuffer(uint8_t* buffer, size_t valid_size);
  void OnTick(bool last);
  void Flush(uint32_t flags);
  void Detach();

  static inline constinit std::atomic<CuptiClient*> instance_ = nullptr;
  static inline constinit std::atomic<CuptiClient*> started_ = nullptr;

  Session& session_;
  const CuptiLibrary cupti_;
  const pid_t pid_ = getpid();
  std::optional<TracingSwitch> tracing_;
  BufferPool buffers_;
  std::optional<ActivityRecorder> recorder_;
  CodeCallbacks code_;
  FlushTimer timer_;
  FlushPacer pacer_;
  PauseFollower follower_;
  std::atomic<bool> detached_ = false;  // No more CUPTI calls.
  std::atomic<bool> exiting_ = false;
  std::atomic<bool> has_finished_ = false;
  bool asked_for_devices_ = false;
};

bool CuptiClient::Check(const char* call, CUptiResult result) {
  if (result == CUPTI_SUCCESS) return true;
  Session::Stop(std::string(call) + " failed with " + cupti_.Describe(result) + " in " +
                cupti_.path + ": " + Advice(result));
  return false;
}

void CuptiClient::Start() {
  instance_ = this;
  const Settings& settings = session_.settings();
  session_.WriteControl(ring::Cupti{cupti_.version, !settings.devices.empty()}, cupti_.path);
  // Subscribing comes first: if another tool has CUPTI, nothing else of it may be touched.
  CUpti_SubscriberHandle subscriber = nullptr;
  if (!Check("cuptiSubscribe", cupti_.subscribe(&subscriber, OnCallback, this))) return;
  recorder_.emplace(session_, cupti_.version, ClockOffsetNs(cupti_));
  tracing_.emplace(cupti_, subscriber, [this](CUpti_ActivityKind kind, CUptiResult result) {
    OnRefusal(kind, result);
  });
  if (!Check("cuptiActivityRegisterCallbacks",
             cupti_.register_buffers(OnBufferRequested, OnBufferCompleted))) {
    return Detach();
  }
  if (settings.stacks != Sampling::kOff) LoadUnwinder();
  if (settings.sync != SyncMode::kDeferred) AddedSync::Enable();
  ListenToCublasLt();
  session_.header().pause.TakeOver();
  tracing_->EnableConstant();
  started_ = this;
  if (!session_.paused()) FollowPause();

  if (const int error = timer_.Start(); error != 0) {
    Session::Stop(std::string("cannot start a thread: ") + std::strerror(error));
    return Detach();
  }
  // Registered after CUPTI's own exit handlers, so it runs before them.
  std::atexit(OnExit);
}

void CuptiClient::OnRefusal(CUpti_ActivityKind kind, CUptiResult result) {
  // Without kernels there is nothing worth recording.
  if (kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) {
    Check("cuptiActivityEnable", result);
  } else {
    session_.WriteControl(
        ring::Problem{},
        "copies or memsets are missing, as CUPTI refused them with " + cupti_.Describe(result));
  }
}

void CuptiClient::OnCallback(void* self, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                             const void* data) {
  auto& client = *static_cast<CuptiClient*>(self);
  if (data == nullptr || Session::ForkedAfterCuda()) return;
  const bool runtime = domain == CUPTI_CB_DOMAIN_RUNTIME_API;
  if ((runtime || domain == CUPTI_CB_DOMAIN_DRIVER_API) && id < kCallbackIdLimit) {
    const uint16_t api = kApiIndex[runtime ? 1 : 0][id];
    if (AddedSync::Get() != nullptr && AddedSync::IsSynchronizing()) return;
    const auto& call = *static_cast<const CUpti_CallbackData*>(data);
    if (OwnCalls::active()) return Guarded([&] { OwnCalls::Remember(call.correlationId); });
    if (api == kNoApi) return OnWatchedCall(runtime, call);
    if (ring::kApis[api].effect == ring::Effect::kFindsCode) {
      if (call.callbackSite == CUPTI_API_EXIT)
        Guarded([&] { client.code_.OnLeave(id, call, ResultOf(call) == 0); });
      return OnWatchedCall(runtime, call);
    }
    call.callbackSite == CUPTI_API_ENTER ? client.OnEnter(api, id, call)
                                         : client.OnLeave(api, id, call);
  } else if (domain == CUPTI_CB_DOMAIN_RESOURCE && id == CUPTI_CBID_RESOURCE_MODULE_LOADED) {
    Guarded([&] { client.code_.OnModuleLoaded(*static_cast<const CUpti_ResourceData*>(data)); });
  } else if (domain == CUPTI_CB_DOMAIN_RESOURCE &&
             id == CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING) {
    Guarded([&] { client.code_.OnModuleUnloading(); });
  } else if (domain == CUPTI_CB_DOMAIN_RESOURCE) {
    OnGraphResource(client.cupti_, id, *static_cast<const CUpti_ResourceData*>(data));
  } else if (domain == kStateDomain && id == kFatalError) {
    Guarded([&] { client.OnFatalError(*static_cast<const StateData*>(data)); });
  }
}

void CuptiClient::OnEnter(uint16_t api, CUpti_CallbackId id, const CUpti_CallbackData& call) {
  const ring::Effect effect = ring::kApis[api].effect;
  if (effect == ring::Effect::kEndsContext) {
    Flush(0);
  } else if (effect == ring::Effect::kHandlesCode) {
    CodeCallbacks::OnEnter(id);
  } else {
    pacer_.NoteCall();
  }
  bool outermost = false;
  ThreadRecorder::With(
      [&](ThreadRecorder& r) { outermost = r.EnterCall(api, call.correlationId); });
  if (AddedSync* sync = AddedSync::Get();
      sync != nullptr && outermost && effect == ring::Effect::kBeginsCapture) {
    sync->CaptureBegins();
  }
}

// Returns whether it is an outermost call. Parameters are read from a driver call inside a runtime
// call too, since only those have the handles.
bool CuptiClient::RecordExit(uint16_t index, CUpti_CallbackId id, const CUpti_CallbackData& call) {
  const ring::Api& api = ring::kApis[index];
  const int result = ResultOf(call);
  const bool succeeded = result == 0;
  bool outermost = false;
  if (api.effect == ring::Effect::kLaunches) {
    const auto launch =
        KernelLaunchOf(static_cast<CUpti_CallbackDomain>(api.domain), id, call, succeeded);
    bool is_new = false;
    ThreadRecorder::With([&](ThreadRecorder& r) {
      is_new = launch && !code_.OnKnownLaunch(r, *launch, succeeded);
      if (!is_new) outermost = r.ExitCall(index, call.correlationId, result);
    });
    if (!is_new) return outermost;
    code_.OnLaunch(*launch, succeeded);
  } else if (api.effect == ring::Effect::kSetsNode && succeeded) {
    if (const std::optional<Launch> launch = KernelNodeOf(id, call)) {
      code_.OnLaunch(*launch, succeeded);
      OnNodeParameters(cupti_, launch->node, launch->executable);
    }
  } else if (api.effect == ring::Effect::kHandlesCode) {
    Guarded([&] { code_.OnLeave(id, call, succeeded); });
  } else if (api.effect == ring::Effect::kEndsContext) {
    Guarded([&] { code_.OnContextEnded(); });
  }
  if (session_.settings().dataflow && succeeded && api.domain == ring::kDriver) {
    if (const std::optional<Transfer> transfer = TransferOf(id, call)) {
      ThreadRecorder::With([&](ThreadRecorder& r) { r.RecordTransfer(transfer->addresses); });
      if (transfer->node != nullptr) OnNodeParameters(cupti_, transfer->node, transfer->executable);
    }
  }
  ThreadRecorder::With(
      [&](ThreadRecorder& r) { outermost = r.ExitCall(index, call.correlationId, result); });
  return outermost;
}

void CuptiClient::OnLeave(uint16_t api, CUpti_CallbackId id, const CUpti_CallbackData& call) {
  using enum ring::Effect;
  const ring::Effect effect = ring::kApis[api].effect;
  const int result = ResultOf(call);
  const bool outermost = RecordExit(api, id, call);
  // The first CUDA call may be this one, and have loaded us too late for its entry.
  if (effect == kPauses || effect == kResumes) Guarded([&] { SetPaused(effect == kPauses); });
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
  if (result != 0) return;
  if (effect == kLaunches) {
    pacer_.NoteLaunch();
    buffers_.GiveWay();
  } else if (effect == kBeginsCapture) {
    NoteCaptures(+1);
  } else {
    OnGraphCall(effect, call);
  }
  // Work from a later exit handler or a static destructor. CUPTI is alive, as it has just called.
  if (exiting_.load(std::memory_order_relaxed) && effect != kEndsContext && effect != kHandlesCode)
    Flush(0);
}

void CuptiClient::NoteCaptures(int change) {
  pacer_.NoteCaptures(change);
  if (session_.paused() && !detached_) Guarded([&] { FollowPause(); });
}

void CuptiClient::SetPaused(bool paused) {
  if (!detached_ && session_.SetPaused(paused)) FollowPause();
}

void CuptiClient::FollowPause() {
  follower_.Run([&] {
    if (detached_) return;
    session_.paused() ? tracing_->Pause(pacer_.capturing()) : tracing_->Resume();
    session_.NoteSwitch();
  });
}

void CuptiClient::OnFatalError(const StateData& state) {
  detached_ = true;
  Session::Stop("CUPTI shut itself down after error " + std::to_string(state.result) + ": " +
                (state.message != nullptr ? state.message : "no reason given"));
}

void CuptiClient::OnBufferRequested(uint8_t** buffer, size_t* size, size_t* max_records) {
  *buffer = nullptr;
  *max_records = 0;
  Guarded([&] {
    CuptiClient& client = *instance_;
    client.pacer_.NoteBuffer();
    // In a forked child, the pool's lock may belong to a thread that is gone.
    *buffer = Session::ForkedAfterCuda()
                  ? static_cast<uint8_t*>(std::malloc(BufferPool::kBufferBytes))
                  : client.buffers_.Lend();
  });
  *size = *buffer != nullptr ? BufferPool::kBufferBytes : 0;
}

void CuptiClient::OnBufferCompleted(CUcontext /*context*/, uint32_t /*stream*/, uint8_t* buffer,
                                    size_t size, size_t valid_size) {
  if (Session::ForkedAfterCuda()) return;
  Guarded([&] {
    CuptiClient& client = *instance_;
    if (!client.buffers_.BeginEmptying(buffer)) return;
    client.pacer_.NoteBuffer();
    if (Session::Running() != nullptr) client.ReadBuffer(buffer, std::min(valid_size, size));
    client.buffers_.TakeBack(buffer);
  });
}

// CUPTI walks the buffer, because only it knows its version's record sizes.
void CuptiClient::ReadBuffer(uint8_t* buffer, size_t valid_size) {
  if (valid_size == 0) return;
  std::vector<const CUpti_Activity*> records;
  records.reserve(valid_size / sizeof(CUpti_ActivityKernel9) + 1);
  CUpti_Activity* record = nullptr;
  CUptiResult result = CUPTI_SUCCESS;
  while ((result = cupti_.next_record(buffer, valid_size, &record)) == CUPTI_SUCCESS) {
    records.push_back(record);
  }
  // There is no way past a record that CUPTI rejects, and no way to count those after it.
  if (result != CUPTI_ERROR_MAX_LIMIT_REACHED) {
    ++session_.losses().by_cupti;
    session_.WriteControl(ring::Problem{},
                          "CUPTI could not read the rest of a buffer: " + cupti_.Describe(result));
  }
  recorder_->Record(records);
}

void CuptiClient::OnTick(bool last) {
  Guarded([&] {
    Session::CheckRelay();
    if (Session::Running() == nullptr) return Detach();
    session_.header().pause.Serve([&](bool paused) {
      if (last) return;
      SetPaused(paused);
      // When `brickctl stop` returns, the work that has ended is in the run.
      if (paused) Flush(0);
    });
    // For kernels whose launches named no function.
    if (pacer_.used()) RecordObjects(session_);
    if (!last) ListenToCublasLt();
    if (!last && !pacer_.ShouldFlush(buffers_.LentCount())) return;
    // A forced flush gives up on the times of running kernels, so it is for the end only.
    const uint32_t flags = last ? CUPTI_ACTIVITY_FLAG_FLUSH_FORCED : CUPTI_ACTIVITY_FLAG_NONE;
    Flush(flags);
    // The driver may have announced its devices before it loaded us.
    if (recorder_->lacks_devices() && cupti_.enable_and_dump != nullptr && !detached_ &&
        !std::exchange(asked_for_devices_, true)) {
      cupti_.enable_and_dump(CUPTI_ACTIVITY_KIND_DEVICE);
      Flush(flags);
    }
  });
}

void CuptiClient::Flush(uint32_t flags) {
  if (!pacer_.used() || detached_) return;
  // This result means that CUPTI has no buffer callbacks, and ours were accepted.
  if (cupti_.flush_all(flags) == CUPTI_ERROR_INVALID_OPERATION && !exiting_) {
    detached_ = true;
    return Session::Stop(
        "another CUPTI client, such as torch.profiler, has finalized CUPTI, so later GPU work is "
        "missing");
  }
  size_t dropped = 0;
  if (cupti_.dropped_records != nullptr &&
      cupti_.dropped_records(nullptr, 0, &dropped) == CUPTI_SUCCESS) {
    session_.losses().by_cupti += dropped;
  }
}

// Once nothing is recorded, the host should not pay for tracing either.
void CuptiClient::Detach() {
  if (!detached_.exchange(true)) tracing_->Unsubscribe();
}

void CuptiClient::OnExit() {
  CuptiClient& client = *instance_;
  if (client.pid_ != getpid() || client.has_finished_.exchange(true)) return;
  if (client.timer_.Stop()) {
    client.exiting_ = true;
  } else {
    client.detached_ = true;
    Session::Stop("CUPTI did not finish its last flush in time");
  }
}

}  // namespace

void FollowPauseInCupti() { CuptiClient::FollowPauseIfStarted(); }

void FinishCuptiClient() { CuptiClient::FinishIfStarted(); }

void StartCuptiClient() {
  const Undisturbed undisturbed;
  Session* session = Session::Get();
  Session::NoteCudaStarted();
  if (session == nullptr || !session->settings().gpu) return;
  std::string error;
  std::optional<CuptiLibrary> cupti = CuptiLibrary::Load(error);
  if (!cupti) return Session::Stop(error);
  (new CuptiClient(*session, std::move(*cupti)))->Start();
}

}  // namespace brick::capture
