// The short way through a kernel launch's callbacks, for one that the thread has made before.
//
// It keeps the thread's state just as the long way does (ThreadRecorder), so each of the four
// callbacks can take either. All that is rare is summed up in one number, Session::epoch. A launch
// then costs two readings of the clock, one lookup of its place, a look at its arguments and one
// record of 32 bytes. It takes no lock, allocation or system call, unless BRICK_ON_FULL is `wait`.
#pragma once

#include <atomic>
#include <cstdint>

#include "inject/capture/session/thread_recorder.h"

namespace brick::capture {

class RepeatedLaunch {
 public:
  // These return false, and have changed nothing, if the callback must go the long way.
  [[gnu::always_inline]] static bool Enter(ThreadState& state, uint16_t api, uint32_t correlation) {
    if (state.epoch != Session::epoch()) return false;
    ThreadRecorder& r = *state.recorder;
    if (r.call_depth_ != 0 || r.busy_) return false;
    const Busy busy(r);
    state.launch = correlation;
    r.call_ = {};
    r.call_depth_ = 1;
    r.watched_->last_call_ns.store(WatchedThread::kInACall, std::memory_order_relaxed);
    r.calls_[0].api = api;
    r.calls_[0].correlation = correlation;
    r.calls_[0].start_ns = r.clock_.NowNs();
    return true;
  }

  // After a callback that has gone the long way.
  static void Review(ThreadState& state) {
    if (state.launch < 0) return;
    const ThreadRecorder* r = state.epoch == Session::epoch() ? state.recorder : nullptr;
    if (r == nullptr || r->call_depth_ != 1 || r->calls_[0].correlation != state.launch ||
        r->call_.captured_node != 0)
      state.launch = -1;
  }

  // At the exit of the driver's call, which the thread is inside and which has succeeded.
  [[gnu::always_inline]] static bool Describe(ThreadRecorder& r, const auto& parameters,
                                              const CUpti_CallbackData& call, const void* frame) {
    const Busy busy(r);
    CallStacks::Place* place = r.stacks_.Find(reinterpret_cast<uintptr_t>(parameters.f), frame);
    if (place == nullptr) return false;
    const uint16_t origin =
        r.origins_.Recognise(LaunchOf(parameters, call.symbolName), place->launch);
    if (origin == 0) return false;
    r.call_.stack = place->stack;
    r.call_.origin = origin;
    r.call_.is_described = true;
    return true;
  }

  // At the exit of the outermost call, likewise.
  [[gnu::always_inline]] static bool Exit(ThreadState& state, uint16_t api) {
    ThreadRecorder& r = *state.recorder;
    if (r.calls_[0].api != api || r.call_.origin <= ring::Origin::kPassing) return false;
    const Busy busy(r);
    const int64_t end_ns = r.clock_.NowNs();
    state.launch = -1;
    r.call_depth_ = 0;
    r.watched_->python_thread.store(r.stacks_.python_thread(), std::memory_order_relaxed);
    r.watched_->last_call_ns.store(end_ns, std::memory_order_relaxed);
    const bool is_written = (r.is_mirrored() || r.RepairMirror()) && r.writer_.Emplace([&] {
      return ring::Call{r.calls_[0].start_ns,      end_ns, r.calls_[0].correlation, r.call_.origin,
                        static_cast<uint8_t>(api), 0};
    });
    if (!is_written) r.CountLoss();
    return true;
  }

 private:
  // Keeps a signal's handler out of the recorder.
  class Busy {
   public:
    [[gnu::always_inline]] explicit Busy(ThreadRecorder& recorder) : is_busy_(recorder.busy_) {
      is_busy_ = true;
      std::atomic_signal_fence(std::memory_order_seq_cst);
    }
    [[gnu::always_inline]] ~Busy() {
      std::atomic_signal_fence(std::memory_order_seq_cst);
      is_busy_ = false;
    }
    Busy(const Busy&) = delete;
    Busy& operator=(const Busy&) = delete;

   private:
    bool& is_busy_;
  };
};

}  // namespace brick::capture
