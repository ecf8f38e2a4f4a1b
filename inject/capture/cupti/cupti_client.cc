#include "inject/capture/cupti/cupti_client.h"

#include <chrono>
#include <cstdlib>
#include <cstring>
#include <thread>
#include <utility>

#include "inject/capture/cupti/added_sync.h"
#include "inject/capture/cupti/buffer_records.h"
#include "inject/capture/cupti/client.h"
#include "inject/capture/cupti/cupti_hooks.h"
#include "inject/capture/cupti/cupti_search.h"
#include "inject/capture/nvtx/gemm_log.h"
#include "inject/capture/session/environment.h"
#include "inject/capture/session/guest.h"
#include "inject/capture/session/own_cost.h"
#include "inject/capture/stacks/objects.h"
#include "inject/ring/system.h"

namespace brick::capture {
namespace {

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

}  // namespace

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
  instance_ = this;
  // Subscribing comes first: if another tool has CUPTI, nothing else of it may be touched.
  if (!Check("cuptiSubscribe", subscription_.Open(OnCallback))) return;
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

void CuptiClient::ReadBuffer(uint8_t* buffer, size_t valid_size) {
  if (valid_size == 0) return;
  const WorkTimer timer(WorkTimer::kOnCuptisThread);
  const BufferRecords records = BufferRecords::Find(cupti_, {buffer, valid_size});
  // The records after the rejected one cannot be counted.
  if (records.error != CUPTI_SUCCESS) {
    ++session_.losses().by_cupti;
    session_.WriteControl(
        ring::Problem{.costs_events = 1},
        "CUPTI could not read the rest of a buffer: " + cupti_.Describe(records.error));
  }
  recorder_->Record(records.list, buffers_);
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
