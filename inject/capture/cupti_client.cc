#include "inject/capture/cupti_client.h"

#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <utility>
#include <vector>

#include "inject/capture/activity_recorder.h"
#include "inject/capture/buffer_pool.h"
#include "inject/capture/cupti_library.h"
#include "inject/capture/flush_pacer.h"
#include "inject/capture/flush_timer.h"
#include "inject/capture/graph_callbacks.h"
#include "inject/capture/guest.h"
#include "inject/capture/thread_recorder.h"
#include "inject/ring/apis.h"
#include "inject/ring/system.h"

namespace brick::capture {
namespace {

static_assert(int{ring::kDriver} == CUPTI_CB_DOMAIN_DRIVER_API);
static_assert(int{ring::kRuntime} == CUPTI_CB_DOMAIN_RUNTIME_API);

// The STATE domain, which the 12.1 headers lack. After a fatal error CUPTI finalizes itself.
constexpr auto kStateDomain = static_cast<CUpti_CallbackDomain>(6);
constexpr CUpti_CallbackId kFatalError = 1;
struct StateData {
  CUptiResult result;
  const char* message;
};

// KERNEL would serialize the GPU. Without the first of these there is nothing worth recording.
constexpr std::array kActivityKinds = {
    CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY,
    CUPTI_ACTIVITY_KIND_MEMCPY2,           CUPTI_ACTIVITY_KIND_MEMSET,
    CUPTI_ACTIVITY_KIND_SYNCHRONIZATION,   CUPTI_ACTIVITY_KIND_DEVICE,
};

constexpr uint16_t kNoApi = UINT16_MAX;
constexpr size_t kCallbackIdLimit = 1024;
// An index into ring::kApis, by "is a runtime call" and callback id.
constexpr auto kApiIndex = [] {
  std::array<std::array<uint16_t, kCallbackIdLimit>, 2> index{};
  for (auto& domain : index) domain.fill(kNoApi);
  for (size_t api = 0; api < ring::kApis.size(); ++api) {
    for (const uint16_t id : ring::kApis[api].callback_ids) {
      if (id != 0) index[ring::kApis[api].domain - 1].at(id) = static_cast<uint16_t>(api);
    }
  }
  return index;
}();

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
      : session_(session), cupti_(std::move(cupti)), timer_([this](bool last) { OnTick(last); }) {}

  void Start();

 private:
  static void OnCallback(void* self, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                         const void* data);
  static void OnBufferRequested(uint8_t** buffer, size_t* size, size_t* max_records);
  static void OnBufferCompleted(CUcontext context, uint32_t stream, uint8_t* buffer, size_t size,
                                size_t valid_size);
  static void OnExit();

  bool Check(const char* call, CUptiResult result);
  void EnableCallbacks();
  void OnApi(uint16_t api, const CUpti_CallbackData& call);
  void OnFatalError(const StateData& state);
  void ReadBuffer(uint8_t* buffer, size_t valid_size);
  void OnTick(bool last);
  void Flush(uint32_t flags);
  void Detach();

  static inline constinit std::atomic<CuptiClient*> instance_ = nullptr;

  Session& session_;
  const CuptiLibrary cupti_;
  const pid_t pid_ = getpid();
  CUpti_SubscriberHandle subscriber_ = nullptr;
  BufferPool buffers_;
  std::optional<ActivityRecorder> recorder_;
  FlushTimer timer_;
  FlushPacer pacer_;
  std::atomic<bool> detached_ = false;  // No more CUPTI calls.
  std::atomic<bool> exiting_ = false;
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
  session_.WriteControl(ring::Cupti{cupti_.version}, cupti_.path);
  // Subscribing comes first: if another tool has CUPTI, nothing else of it may be touched.
  if (!Check("cuptiSubscribe", cupti_.subscribe(&subscriber_, OnCallback, this))) return;
  recorder_.emplace(session_, cupti_.version, ClockOffsetNs(cupti_));
  if (!Check("cuptiActivityRegisterCallbacks",
             cupti_.register_buffers(OnBufferRequested, OnBufferCompleted)) ||
      !Check("cuptiActivityEnable", cupti_.enable_activity(kActivityKinds[0]))) {
    return Detach();
  }
  for (const CUpti_ActivityKind kind : std::span(kActivityKinds).subspan(1)) {
    if (const CUptiResult result = cupti_.enable_activity(kind); result != CUPTI_SUCCESS) {
      session_.WriteControl(ring::Problem{}, "CUPTI refused activity kind " + std::to_string(kind) +
                                                 " with " + cupti_.Describe(result));
    }
  }
  // A loop that polls an event would otherwise write a record for each poll.
  if (cupti_.enable_all_sync_records != nullptr) cupti_.enable_all_sync_records(0);
  EnableCallbacks();

  if (const int error = timer_.Start(); error != 0) {
    Session::Stop(std::string("cannot start a thread: ") + std::strerror(error));
    return Detach();
  }
  // Registered after CUPTI's own exit handlers, so it runs before them.
  std::atexit(OnExit);
}

// Failures are expected: an older CUPTI lacks the newest ids.
void CuptiClient::EnableCallbacks() {
  for (const ring::Api& api : ring::kApis) {
    for (const uint16_t id : api.callback_ids) {
      if (id != 0) {
        cupti_.enable_callback(1, subscriber_, static_cast<CUpti_CallbackDomain>(api.domain), id);
      }
    }
  }
  for (const CUpti_CallbackId id : kGraphResourceCallbacks) {
    cupti_.enable_callback(1, subscriber_, CUPTI_CB_DOMAIN_RESOURCE, id);
  }
  cupti_.enable_callback(1, subscriber_, kStateDomain, kFatalError);
}

void CuptiClient::OnCallback(void* self, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                             const void* data) {
  auto& client = *static_cast<CuptiClient*>(self);
  if (data == nullptr || Session::ForkedAfterCuda()) return;
  const bool runtime = domain == CUPTI_CB_DOMAIN_RUNTIME_API;
  if ((runtime || domain == CUPTI_CB_DOMAIN_DRIVER_API) && id < kCallbackIdLimit) {
    const uint16_t api = kApiIndex[runtime ? 1 : 0][id];
    if (api != kNoApi) client.OnApi(api, *static_cast<const CUpti_CallbackData*>(data));
  } else if (domain == CUPTI_CB_DOMAIN_RESOURCE) {
    OnGraphResource(client.cupti_, id, *static_cast<const CUpti_ResourceData*>(data));
  } else if (domain == kStateDomain && id == kFatalError) {
    Guarded([&] { client.OnFatalError(*static_cast<const StateData*>(data)); });
  }
}

// `symbolName` is never read: outside kernel launches it holds garbage.
void CuptiClient::OnApi(uint16_t api, const CUpti_CallbackData& call) {
  const ring::Effect effect = ring::kApis[api].effect;
  if (call.callbackSite == CUPTI_API_ENTER) {
    if (effect == ring::Effect::kEndsContext) {
      Flush(0);
    } else {
      pacer_.NoteCall();
    }
    ThreadRecorder::With([&](ThreadRecorder& r) { r.EnterCall(api, call.correlationId); });
    return;
  }
  const int* returned = static_cast<const int*>(call.functionReturnValue);
  const int result = returned != nullptr ? *returned : 0;
  bool outermost = false;
  ThreadRecorder::With(
      [&](ThreadRecorder& r) { outermost = r.ExitCall(api, call.correlationId, result); });
  if (!outermost) return;
  if (effect == ring::Effect::kLaunches && result == 0) {
    pacer_.NoteLaunch();
  } else if (result == 0) {
    OnGraphCall(effect, call);
  }
  if (effect == ring::Effect::kBeginsCapture && result == 0) pacer_.NoteCaptures(+1);
  if (effect == ring::Effect::kEndsCapture) pacer_.NoteCaptures(-1);
  // Work from a later exit handler or a static destructor. CUPTI is alive, as it has just called.
  if (exiting_.load(std::memory_order_relaxed) && effect != ring::Effect::kEndsContext) Flush(0);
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
    if (!client.buffers_.IsLent(buffer)) return;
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
  if (cupti_.flush_all(flags) == CUPTI_ERROR_INVALID_OPERATION) {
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
  if (cupti_.disable_activity != nullptr) {
    for (const CUpti_ActivityKind kind : kActivityKinds) cupti_.disable_activity(kind);
  }
  if (cupti_.unsubscribe != nullptr) cupti_.unsubscribe(subscriber_);
}

void CuptiClient::OnExit() {
  CuptiClient& client = *instance_;
  if (client.pid_ != getpid()) return;
  if (client.timer_.Stop()) {
    client.exiting_ = true;
  } else {
    client.detached_ = true;
    Session::Stop("CUPTI did not finish its last flush in time");
  }
}

}  // namespace

void StartCuptiClient() {
  const Undisturbed undisturbed;
  Session* session = Session::Get();
  Session::NoteCudaStarted();
  if (session == nullptr) return;
  std::string error;
  std::optional<CuptiLibrary> cupti = CuptiLibrary::Load(error);
  if (!cupti) return Session::Stop(error);
  (new CuptiClient(*session, std::move(*cupti)))->Start();
}

}  // namespace brick::capture
