// brick's client of CUPTI. launch_callbacks.cc and client_callbacks.cc have what it does inside the
// program's CUDA calls, and cupti_client.cc its start, its buffers, its pauses and its end.
#pragma once

#include <cupti.h>
#include <unistd.h>

#include <atomic>
#include <optional>
#include <utility>

#include "inject/capture/code/code_callbacks.h"
#include "inject/capture/cupti/activity_recorder.h"
#include "inject/capture/cupti/buffer_pool.h"
#include "inject/capture/cupti/cupti_library.h"
#include "inject/capture/cupti/flush_pacer.h"
#include "inject/capture/cupti/flush_timer.h"
#include "inject/capture/cupti/graph_callbacks.h"
#include "inject/capture/cupti/mapped_memory.h"
#include "inject/capture/cupti/pause_follower.h"
#include "inject/capture/cupti/program_client.h"
#include "inject/capture/cupti/tracing_switch.h"

namespace brick::capture {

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
  template <typename Parameters>
  friend class LaunchCallbacks;

  // What the STATE domain tells of a fatal error.
  struct StateData {
    CUptiResult result;
    const char* message;
  };

  static void OnCallback(void* user_data, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                         const void* data);
  static void OnOther(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data);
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

  static inline constinit CuptiClient* instance_ = nullptr;  // From before the first callback.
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

}  // namespace brick::capture
