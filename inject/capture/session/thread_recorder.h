// Records one thread's CUDA calls and NVTX ranges, in the order they happen.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "inject/capture/cupti/instantiation.h"
#include "inject/capture/session/session.h"
#include "inject/capture/session/thread_state.h"
#include "inject/capture/stacks/call_stacks.h"
#include "inject/capture/stacks/origin_recorder.h"
#include "inject/capture/stacks/watched_threads.h"
#include "inject/ring/event_clock.h"
#include "inject/ring/notes.h"
#include "inject/ring/transfer.h"
#include "inject/ring/writer.h"

namespace brick::capture {

// An NVTX event's name. `domain` is empty or points into a string that is never freed.
struct Label {
  std::string_view domain;
  std::string_view message;
};

// The relay mirrors this thread's stack of pushed ranges. When a push or a pop is dropped, the next
// record that fits is preceded by those that repair the mirror, so later work is never put under a
// wrong range. A range counts as lost only if its pop is.
class ThreadRecorder {
 public:
  // Calls `body` with this thread's recorder, unless nothing is being recorded.
  template <typename Body>
  static void With(Body body) noexcept {
    With(ThisThread(), body);
  }
  template <typename Body>
  static void With(const ThreadState& state, Body body) noexcept {
    Guarded([&] {
      ThreadRecorder* recorder = Current(state);
      if (recorder == nullptr) return;
      // A signal handler has interrupted this thread's own record.
      if (recorder->busy_) return recorder->CountLoss();
      recorder->busy_ = true;
      std::atomic_signal_fence(std::memory_order_seq_cst);
      body(*recorder);
      std::atomic_signal_fence(std::memory_order_seq_cst);
      recorder->busy_ = false;
    });
  }

  // The same, but only for a thread that has recorded something before.
  template <typename Body>
  static void IfRecording(Body body) noexcept {
    if (ThisThread().recorder != nullptr && Session::Running() != nullptr) With(body);
  }

  // A runtime call and the driver call inside it are recorded as one. Both return whether the call
  // is an outermost one.
  bool EnterCall(uint16_t api, uint32_t correlation);
  bool ExitCall(uint16_t api, uint32_t correlation, int result);

  // For the calls that are only watched for failures. One inside another call is that call's
  // affair.
  void EnterWatched(bool is_runtime);
  void ExitWatched(bool is_runtime, const char* name, int result);
  // After a synchronization of brick's own has failed.
  void RecordAddedFailure(int result, bool follows_launch);

  // Around a blocking call of MPI. `call` is any number for it.
  void EnterMpi(uint64_t call);
  void LeaveMpi();

  // For the open call. `launch` is null if its arguments may not be read.
  void RecordOrigin(const Function* function, const Launch* launch);
  void RecordTransfer(const ring::Transfer& transfer);
  bool call_has_function() const { return call_.is_described; }
  // After a launch, with the epoch that was read before seeing that nothing stands against it.
  void AllowRepeats(uint64_t epoch);
  OriginRecorder& origins() { return origins_; }

  // Inside its call, which gives it its times.
  void RecordSync(ring::Sync sync);

  // Fills in the time, the order and the call that it happened in.
  void RecordGraphEvent(ring::GraphEvent event);
  // The open call adds a node that is no kernel, copy or memset.
  void NoteCallAddsNoWork() { call_.adds_no_work = true; }
  bool IsInstantiating() const {
    return call_depth_ > 0 && ring::kApis[calls_[0].api].effect == ring::Effect::kInstantiates;
  }
  Instantiation& instantiation() { return instantiation_; }

  // Both return the range's depth in its domain. Pop returns -1 if none is open.
  int Push(const Label& label);
  int Pop(std::string_view domain);

  uint64_t Start(const Label& label);
  void End(uint64_t id);
  void Mark(const Label& label);

  // These fill in the time and the position. A tensor waits for room in the ring.
  void SetPosition(uint64_t position);
  void DeclareWork(std::string_view field);
  void RecordNote(ring::Note note, std::string_view text);
  void RecordTensor(ring::Tensor& tensor, std::string_view text);
  bool RecordTensorPart(uint64_t offset, std::string_view values);

  // Fills in the time, and the stack of an allocation.
  void RecordTensorChange(ring::TensorChange change);
  void RecordPayload(const ring::NcclPayload& payload);
  // The label's domain is the function that logs.
  void RecordGemmLog(const Label& line);

 private:
  friend class RepeatedLaunch;

  struct Pushed {
    int64_t start_ns = 0;
    std::string_view domain;
    int depth = 0;  // In its domain.
    // As the ring carries it. The buffer only grows.
    std::string_view text() const { return {buffer.data(), size}; }
    std::vector<char> buffer;
    size_t size = 0;
  };
  struct OpenCall {
    uint16_t api = 0;
    uint32_t correlation = 0;
    int64_t start_ns = 0;
  };

  // Of the outermost open call, or the last.
  struct CallState {
    uint64_t function = 0;
    uint64_t stack = 0;
    uint64_t captured_node = 0;
    uint16_t origin = 0;  // Its number, if it is in the ring.
    bool is_described = false;
    bool adds_no_work = false;
  };

  explicit ThreadRecorder(Session& session);
  static ThreadRecorder* Current(const ThreadState& state) {
    ThreadRecorder* recorder = state.recorder;
    if (recorder != nullptr && recorder->session_ == Session::Running()) [[likely]]
      return recorder;
    return Attach();
  }
  static ThreadRecorder* Attach();  // Null if nothing is being recorded.
  static void OnThreadExit(void* recorder);
  void RecordSystemName();

  template <typename Body>
  [[gnu::always_inline]] bool Record(const Body& body, std::string_view text = {}) {
    return (is_mirrored() || RepairMirror()) && writer_.Write(body, text);
  }
  bool is_mirrored() const { return !must_unwind_ && mirrored_ == depth_; }
  template <typename Body>
  bool RecordOrWait(const Body& body, std::string_view text);
  void Stamp(ring::Note& note);
  bool RepairMirror();
  size_t FindCall(uint16_t api) const;                       // `call_depth_` if it is not open.
  size_t CountUpToInnermost(std::string_view domain) const;  // 0 if none of its ranges is open.
  int DepthIn(std::string_view domain) const;
  bool SyncsAfter(std::string_view range_name) const;
  void TellSampler(int64_t last_call_ns);
  bool IsMuted(uint16_t api) const { return session_->Mutes(ring::kApis[api]); }
  void CountLoss() { ++session_->losses().host; }

  Session* session_;
  ring::Writer writer_;
  OriginRecorder origins_;
  CallStacks stacks_;
  WatchedThread* watched_ = nullptr;  // From its first CUDA call.
  ring::EventClock clock_;
  uint32_t switches_ = 0;
  bool busy_ = false;
  bool in_watched_runtime_call_ = false;
  std::array<OpenCall, 4> calls_;
  size_t call_depth_ = 0;
  CallState call_;
  std::vector<int64_t> captures_;  // The starts of those that this thread has begun and not ended.

  // The first `depth_` are open. The others keep their strings' memory for the next push.
  std::vector<Pushed> stack_;
  size_t depth_ = 0;
  int too_deep_ = 0;          // Open ranges past the deepest that is recorded.
  size_t mirrored_ = 0;       // The relay has this many of `stack_` right,
  bool must_unwind_ = false;  // and, if this is set, stale ones above them.
  uint32_t last_start_ = 0;
  std::vector<uint64_t> started_layers_;  // For BRICK_SYNC=layer.
  uint64_t position_ = 0;                 // Plus one.
  bool has_mark_ = false;                 // Its last one is in the ring.
  std::string scratch_;
  Instantiation instantiation_;
};

}  // namespace brick::capture
