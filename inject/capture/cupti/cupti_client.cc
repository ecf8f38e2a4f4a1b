#include "inject/capture/cupti/cupti_client.h"

#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <cstring>
#include <thread>
#include <utility>
#include <vector>

#include "inject/capture/code/code_callbacks.h"
#include "inject/capture/cupti/activity_recorder.h"
#include "inject/capture/cupti/added_sync.h"
#include "inject/capture/cupti/api_index.h"
#include "inject/capture/cupti/buffer_pool.h"
#include "inject/capture/cupti/cupti_hooks.h"
#include "inject/capture/cupti/cupti_library.h"
#include "inject/capture/cupti/cupti_search.h"
#include "inject/capture/cupti/flush_pacer.h"
#include "inject/capture/cupti/flush_timer.h"
#include "inject/capture/cupti/graph_callbacks.h"
#include "inject/capture/cupti/mapped_memory.h"
#include "inject/capture/cupti/own_calls.h"
#include "inject/capture/cupti/pause_follower.h"
#include "inject/capture/cupti/program_client.h"
#include "inject/capture/cupti/sync_callbacks.h"
#include "inject/capture/cupti/tracing_switch.h"
#include "inject/capture/cupti/transfer_parameters.h"
#include "inject/capture/nvtx/gemm_log.h"
#include "inject/capture/session/environment.h"
#include "inject/capture/session/guest.h"
#include "inject/capture/session/own_cost.h"
#include "inject/capture/session/repeated_launch.h"
#include "inject/capture/stacks/objects.h"
#include "inject/ring/apis.h"
#include "inject/ring/system.h"

namespace brick::capture {
namespace {

struct StateData {
  CUptiResult result;
  const char* message;
};

// By "is a runtime call" and callback id.
constexpr auto kLaunchForms = [] {
  std::array<std::array<LaunchForm, kCallbackIdLimit>, 2> forms{};
  for (CUpti_CallbackId id = 0; id < kCallbackIdLimit; ++id) {
    forms[0][id] = FormOf(CUPTI_CB_DOMAIN_DRIVER_API, id);
    forms[1][id] = FormOf(CUPTI_CB_DOMAIN_RUNTIME_API, id);
  }
  return forms;
}();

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

// Zero except under WSL.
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
    return "another tool (Nsight, cuda-gdb or the program's own profiler) already uses CUPTI: run "
           "without it. The program's own can share it under `brickctl run`";
  }
  if (LacksKernelModule()) {
    return "NVIDIA's kernel module is not loaded, or this container has no GPU (there is no "
           "/dev/nvidiactl)";
  }
  return "it may not fit this driver; set BRICK_CUPTI to one that does";
}

// NVTX ranges are still recorded.
void GoOnWithoutGpu(Session& session, const std::string& reason) {
  const std::string message = reason + "; GPU work is not recorded";
  session.WriteControl(ring::Problem{.costs_events = 1}, message);
  Say(message);
}

// There is one, and it is never destroyed. cuptiFinalize is never called: it races the host's
// other threads.
class CuptiClient final : public OwnClient {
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

  Subscription& subscription() override { return subscription_; }
  void LendBuffer(uint8_t** buffer, size_t* size) override;
  bool TakeBuffer(uint8_t* buffer, size_t valid_size) override;
  void StepAside() override;
  void StepBackIn() override;
  void UseClock(CUpti_TimestampCallbackFunc clock) override { recorder_->UseClock(clock); }
  void Retire(const char* reason) override;

 private:
  static void OnCallback(void* self, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                         const void* data);
  static void OnOther(void* self, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                      const void* data);
  static void OnLaunchEnter(void* self, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                            const CUpti_CallbackData& call, ThreadState& state);
  template <typename Parameters>
  static void OnLaunchExit(void* self, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                           const CUpti_CallbackData& call, ThreadState& state);
  static void OnExit();

  void GoTheLongWay(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data,
                    const void* frame);
  void OnOwnCallback(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data,
                     const void* frame);
  bool Check(const char* call, CUptiResult result);
  void OnEnter(uint16_t api, CUpti_CallbackId id, const CUpti_CallbackData& call);
  void OnLeave(uint16_t api, CUpti_CallbackId id, const CUpti_CallbackData& call,
               const void* frame);
  bool RecordExit(uint16_t index, CUpti_CallbackId id, const CUpti_CallbackData& call,
                  const void* frame);
  void AfterLaunch() {
    pacer_.NoteLaunch();
    buffers_.GiveWay();
  }
  void FollowSyncs(CUpti_CallbackId id, const CUpti_CallbackData& call);
  void NoteCaptures(int change);
  void SetPaused(bool paused);
  void FollowPause();
  void OnFatalError(const StateData& state);
  void ReadBuffer(uint8_t* buffer, size_t valid_size);
  void OnTick(bool last);
  void SayTakenOver();
  void FlushRoutinely();
  void Flush(uint32_t flags);
  void Detach();

  static inline constinit std::atomic<CuptiClient*> started_ = nullptr;

  Session& session_;
  const CuptiLibrary cupti_;
  const pid_t pid_ = getpid();
  const CuptiDefects defects_{cupti_.version};
  Subscription subscription_{cupti_};
  std::optional<TracingSwitch> tracing_;
  BufferPool buffers_{session_.settings().on_full};
  std::optional<ActivityRecorder> recorder_;
  CodeCallbacks code_;
  GraphCallbacks graphs_{session_, cupti_};
  MappedMemory mapped_memory_{session_};
  FlushTimer timer_;
  FlushPacer pacer_;
  PauseFollower follower_;
  std::atomic<bool> detached_ = false;  // No more CUPTI calls.
  std::atomic<bool> exiting_ = false;
  std::atomic<bool> has_finished_ = false;
  std::atomic<bool> has_handed_over_ = false;  // CUPTI holds none of our buffers, and gets none.
  bool asked_for_devices_ = false;
  bool has_said_taken_over_ = false;
};

bool CuptiClient::Check(const char* call, CUptiResult result) {
  if (result == CUPTI_SUCCESS) return true;
  GoOnWithoutGpu(session_, std::string(call) + " failed with " + cupti_.Describe(result) + " in " +
                               cupti_.path + ": " + Advice(result));
  return false;
}

void CuptiClient::Start() {
  const Settings& settings = session_.settings();
  session_.WriteControl(
      ring::Cupti{cupti_.version, !settings.devices.empty(), defects_.flushing_crashes},
      cupti_.path);
  if (!ChooseCuptiCopy(reinterpret_cast<const void*>(cupti_.subscribe))) {
    return GoOnWithoutGpu(session_, "the program's own profiler uses another copy of CUPTI than " +
                                        cupti_.path + ": unset BRICK_CUPTI");
  }
  // Subscribing comes first: if another tool has CUPTI, nothing else of it may be touched.
  if (!Check("cuptiSubscribe", subscription_.Open(OnCallback, this))) return;
  const CUpti_TimestampCallbackFunc program_clock = program_client::Clock();
  recorder_.emplace(session_, cupti_.version, program_clock == nullptr ? ClockOffsetNs(cupti_) : 0);
  if (program_clock != nullptr) UseClock(program_clock);
  tracing_.emplace(session_, cupti_, subscription_, [this](CUptiResult result) {
    Check("cuptiActivityEnable", result);
    Detach();
  });
  const bool program_is_tracing = program_client::Attach(*this);
  if (!Check("cuptiActivityRegisterCallbacks",
             program_client::RegisterRouter(cupti_.register_buffers))) {
    return Detach();
  }
  if (!HookCupti(cupti_.handle) && !IsPreloaded()) {
    Say("this system does not let brick watch the program's calls to CUPTI, so a profiler that the "
        "program starts itself may get no GPU work. Use `brickctl run` or LD_PRELOAD to avoid "
        "that");
  }
  if (settings.sync != SyncMode::kDeferred) AddedSync::Enable();
  if (defects_.flushing_crashes && cupti_.flush_period != nullptr) cupti_.flush_period(100);
  ListenToCublasLt();
  session_.header().pause.TakeOver();
  if (program_is_tracing) {
    has_handed_over_ = true;
    session_.SetAside(true);
  }
  tracing_->EnableConstant();
  started_ = this;
  FollowPause();

  if (const int error = timer_.Start(session_); error != 0) {
    Session::Stop(std::string("cannot start a thread: ") + std::strerror(error));
    return Detach();
  }
  // Registered after CUPTI's own exit handlers, so it runs before them.
  std::atexit(OnExit);
}

void CuptiClient::OnCallback(void* self, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                             const void* data) {
  static constexpr std::array kExits = {
      OnLaunchExit<void>, OnLaunchExit<void>, OnLaunchExit<cuLaunchKernel_params>,
      OnLaunchExit<cuLaunchKernelEx_params>, OnLaunchExit<cuLaunchCooperativeKernel_params>};
  const uint32_t row = domain - 1;
  const LaunchForm form =
      row < 2 && id < kCallbackIdLimit ? kLaunchForms[row][id] : LaunchForm::kNone;
  if (form == LaunchForm::kNone || data == nullptr) [[unlikely]]
    return OnOther(self, domain, id, data);
  ThreadState& state = thread_state;
  const auto& call = *static_cast<const CUpti_CallbackData*>(data);
  if (call.callbackSite != CUPTI_API_ENTER)
    return kExits[static_cast<size_t>(form)](self, domain, id, call, state);
  // The driver's call inside the runtime's has the same id.
  if (state.launch != call.correlationId) OnLaunchEnter(self, domain, id, call, state);
}

[[gnu::noinline]] void CuptiClient::OnOther(void* self, CUpti_CallbackDomain domain,
                                            CUpti_CallbackId id, const void* data) {
  const CallTimer timer(ThisThread());
  static_cast<CuptiClient*>(self)->GoTheLongWay(domain, id, data, nullptr);
}

[[gnu::noinline]] void CuptiClient::OnLaunchEnter(void* self, CUpti_CallbackDomain domain,
                                                  CUpti_CallbackId id,
                                                  const CUpti_CallbackData& call,
                                                  ThreadState& state) {
  const CallTimer timer(state);
  if (!RepeatedLaunch::Enter(state, kApiIndex[domain - 1][id], call.correlationId))
    static_cast<CuptiClient*>(self)->GoTheLongWay(domain, id, &call, nullptr);
}

// The runtime's calls have no parameters that are of use.
template <typename Parameters>
void CuptiClient::OnLaunchExit(void* self, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                               const CUpti_CallbackData& call, ThreadState& state) {
  auto& client = *static_cast<CuptiClient*>(self);
  const CallTimer timer(state);
  const bool may_repeat = state.launch == call.correlationId && ResultOf(call) == 0;
  if constexpr (std::is_void_v<Parameters>) {
    if (may_repeat && RepeatedLaunch::Exit(state, kApiIndex[1][id])) [[likely]]
      return client.AfterLaunch();
    client.GoTheLongWay(domain, id, &call, nullptr);
  } else {
    const void* const frame = __builtin_frame_address(0);
    const auto* parameters = static_cast<const Parameters*>(call.functionParams);
    if (may_repeat && parameters != nullptr &&
        RepeatedLaunch::Describe(*state.recorder, *parameters, call, frame)) [[likely]] {
      if (RepeatedLaunch::Exit(state, kApiIndex[0][id])) client.AfterLaunch();
      return;
    }
    client.GoTheLongWay(domain, id, &call, frame);
    asm volatile("");  // No tail call: the frame must stay.
  }
}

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
  if (result != 0) return;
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
  if (tracing_->needs_sync_records() || session_.is_quiet() || ResultOf(call) != 0) return;
  if (!RecordIfSync(cupti_, id, call, pacer_.capturing()) && tracing_->NoteUndescribedSync())
    Guarded([&] { FollowPause(); });
}

void CuptiClient::NoteCaptures(int change) {
  pacer_.NoteCaptures(change);
  if (session_.is_quiet() && !detached_) Guarded([&] { FollowPause(); });
}

void CuptiClient::SetPaused(bool paused) {
  if (!detached_ && session_.SetPaused(paused)) FollowPause();
}

void CuptiClient::FollowPause() {
  follower_.Run([&] {
    if (detached_) return;
    tracing_->Follow(pacer_.capturing());
    session_.NoteSwitch();
  });
}

void CuptiClient::StepAside() {
  // Running kernels withhold their buffers. Those that outlast this lose their end times.
  constexpr int64_t kLongestDrainNs = ring::kSecondNs;
  if (detached_) return;
  session_.SetAside(true);
  FollowPause();
  const int64_t deadline_ns = ring::MonotonicNs() + kLongestDrainNs;
  Flush(0);
  while (!defects_.flushing_crashes && buffers_.LentCount() > 0 &&
         ring::MonotonicNs() < deadline_ns) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
    Flush(0);
  }
  if (buffers_.LentCount() > 0) Flush(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  has_handed_over_ = true;
}

void CuptiClient::StepBackIn() {
  if (detached_) return;
  has_handed_over_ = false;
  session_.SetAside(false);
  FollowPause();
}

void CuptiClient::Retire(const char* reason) {
  if (detached_) return;
  Detach();
  Session::Stop(std::string("the program's own profiler has ") + reason +
                ", so later GPU work is missing");
}

void CuptiClient::OnFatalError(const StateData& state) {
  detached_ = true;
  Session::Stop("CUPTI shut itself down after error " + std::to_string(state.result) + ": " +
                (state.message != nullptr ? state.message : "no reason given"));
}

void CuptiClient::LendBuffer(uint8_t** buffer, size_t* size) {
  // With no timed flush, only a full buffer is delivered, so buffers are small.
  const size_t bytes = BufferPool::kBufferBytes / (defects_.flushing_crashes ? 8 : 1);
  std::span<uint8_t> lent;
  Guarded([&] {
    pacer_.NoteBuffer();
    // In a forked child, the pool's lock may belong to a thread that is gone.
    lent = Session::ForkedAfterCuda() ? std::span(static_cast<uint8_t*>(std::malloc(bytes)), bytes)
                                      : buffers_.Lend(bytes);
  });
  *buffer = lent.data();
  *size = *buffer != nullptr ? lent.size() : 0;
  // The program's client may have promised CUPTI that buffers come zeroed.
  if (*buffer != nullptr && program_client::Exists()) std::memset(*buffer, 0, *size);
}

bool CuptiClient::TakeBuffer(uint8_t* buffer, size_t valid_size) {
  bool is_ours = true;
  if (Session::ForkedAfterCuda()) return is_ours;
  Guarded([&] {
    is_ours = buffers_.BeginEmptying(buffer);
    if (!is_ours) return;
    pacer_.NoteBuffer();
    if (Session::Running() != nullptr) ReadBuffer(buffer, valid_size);
    buffers_.TakeBack(buffer);
  });
  return is_ours;
}

// CUPTI walks the buffer, because only it knows its version's record sizes.
void CuptiClient::ReadBuffer(uint8_t* buffer, size_t valid_size) {
  constexpr size_t kPrefetchBytes = 2048;
  if (valid_size == 0) return;
  const WorkTimer timer(WorkTimer::kOnCuptisThread);
  std::vector<const CUpti_Activity*> records;
  records.reserve(valid_size / sizeof(KernelActivity) + 1);
  CUpti_Activity* record = nullptr;
  CUptiResult result = CUPTI_SUCCESS;
  while ((result = cupti_.next_record(buffer, valid_size, &record)) == CUPTI_SUCCESS) {
    // Another core has written the buffer.
    for (size_t at = 0; at < sizeof(KernelActivity); at += 64)
      __builtin_prefetch(reinterpret_cast<const char*>(record) + kPrefetchBytes + at);
    records.push_back(record);
  }
  // There is no way past a record that CUPTI rejects, and no way to count those after it.
  if (result != CUPTI_ERROR_MAX_LIMIT_REACHED) {
    ++session_.losses().by_cupti;
    session_.WriteControl(ring::Problem{.costs_events = 1},
                          "CUPTI could not read the rest of a buffer: " + cupti_.Describe(result));
  }
  recorder_->Record(records, buffers_);
}

void CuptiClient::OnTick(bool last) {
  Guarded([&] {
    Session::CheckRelay();
    if (Session::Running() == nullptr) return Detach();
    session_.header().pause.Serve([&](bool paused) {
      if (last) return;
      SetPaused(paused);
      // When `brickctl stop` returns, the work that has ended is in the run.
      if (paused) FlushRoutinely();
    });
    if (!last) {
      session_.header().pause.ServeRest([&] {
        session_.NoteSwitch();
        FollowPause();
      });
    }
    // For kernels whose launches named no function.
    if (pacer_.used()) RecordObjects(session_);
    if (!last) {
      ListenToCublasLt();
      program_client::ResumeIfFinished();
      if (recorder_->saw_managed_memory() && tracing_->NoteManagedMemory()) FollowPause();
    }
    if (has_handed_over_) return;
    pacer_.Tick();
    if (pacer_.IsTakenOver(buffers_.LentCount())) {
      SayTakenOver();
      if (!last && !pacer_.ShouldProbe()) return;
    }
    // A forced flush gives up on the times of running kernels, so it is for the end only.
    const auto flush = [&] { last ? Flush(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED) : FlushRoutinely(); };
    flush();
    // The driver may have announced its devices before it loaded us.
    if (recorder_->lacks_devices() && cupti_.enable_and_dump != nullptr && !detached_ &&
        !std::exchange(asked_for_devices_, true)) {
      cupti_.enable_and_dump(CUPTI_ACTIVITY_KIND_DEVICE);
      flush();
    }
  });
}

void CuptiClient::SayTakenOver() {
  if (std::exchange(has_said_taken_over_, true)) return;
  Say("CUPTI has stopped delivering records. Most likely a profiler inside the program has taken "
      "them, through calls that brick cannot see. Start it after CUDA, and link CUPTI as a shared "
      "library");
}

// A flush that the run can do without.
void CuptiClient::FlushRoutinely() {
  if (!defects_.flushing_crashes) Flush(0);
}

// The buffers of the program's own client are its own to flush.
void CuptiClient::Flush(uint32_t flags) {
  if (!pacer_.used() || detached_ || has_handed_over_) return;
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
  if (detached_.exchange(true)) return;
  tracing_->DisableKinds();
  // A client that the program starts later would otherwise lose its first records to our buffers.
  if (buffers_.LentCount() > 0 && !has_handed_over_ && !defects_.flushing_crashes)
    cupti_.flush_all(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  subscription_.Close();
}

void CuptiClient::OnExit() {
  CuptiClient& client = *started_;
  if (client.pid_ != getpid() || client.has_finished_.exchange(true)) return;
  if (client.timer_.Stop()) {
    client.exiting_ = true;
    Session::StartEpoch();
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
  static constinit std::atomic<bool> was_called = false;
  if (was_called.exchange(true)) {
    // The driver has started after the client, and the last flush must precede its exit handlers.
    std::atexit(FinishCuptiClient);
    return;
  }
  Session* session = Session::Get();
  Session::NoteCudaStarted();
  if (session == nullptr || !session->settings().gpu) return;
  std::string error;
  std::optional<CuptiLibrary> cupti = CuptiLibrary::Load(error);
  if (!cupti) return GoOnWithoutGpu(*session, error);
  (new CuptiClient(*session, std::move(*cupti)))->Start();
}

}  // namespace brick::capture
