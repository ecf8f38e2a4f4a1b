// The recording of this process: its ring, from the first event to exit.
//
//   CUPTI and NVTX callbacks --> ThreadRecorder --> ring in shared memory --> relay
//
// The first event starts the session, which creates the ring and the relay (relay_link.h). Each
// thread then writes its own events (thread_recorder.h). The session holds what they share: the
// settings, and whether recording is paused or has stopped. guest.h has the rules that keep all of
// this from harming the program.
#pragma once

#include <atomic>
#include <mutex>
#include <span>
#include <string_view>

#include "inject/capture/session/settings.h"
#include "inject/ring/apis.h"
#include "inject/ring/writer.h"

namespace brick::capture {

// A session is never destroyed: other threads and CUPTI may call in during and after exit.
class Session {
 public:
  // Starts the session if there is none yet. Null once recording has stopped.
  static Session* Get() {
    Session* session = Running();
    return session != nullptr || stopped_.load(std::memory_order_relaxed) ? session : Start();
  }
  // Starts nothing.
  static Session* Running() { return recording_.load(std::memory_order_acquire); }

  // Says why on stderr and in the run, and records nothing more.
  static void Stop(std::string_view reason) noexcept;
  // Says the relay's notice, and stops if the relay has failed.
  static void CheckRelay();
  // At exit: waits until what was recorded is in the run.
  static void Finish();

  // From now on a forked child is inert, as CUDA is unusable in it. Until then it records too.
  static void NoteCudaStarted();
  static bool ForkedAfterCuda();

  // It changes with anything that a launch would have to look at again: a pause, the end of the
  // recording, a fork, or code that is unloaded. It is never 0.
  static uint64_t epoch() { return epoch_.load(std::memory_order_relaxed); }
  static void StartEpoch() { ++epoch_; }

  ring::Writer NewWriter(ring::Lane lane);
  const Settings& settings() const { return settings_; }

  // Returns whether that is a change.
  bool SetPaused(bool paused);
  // A pause while the program's own profiler has CUPTI.
  void SetAside(bool aside);
  bool is_aside() const { return header_.pause.is_aside(); }
  bool paused() const { return header_.pause.paused(); }
  // In a pause, or between the windows of a duty cycle.
  bool is_quiet() const { return paused() || header_.pause.is_resting(); }
  // Whether the call is left out now. In a pause, launches are seen only for the sake of a capture.
  bool Mutes(const ring::Api& api) const {
    return is_quiet() && ring::IsOffInAPause(api.effect) &&
           (paused() || !(ring::IsAReplay(api) || ring::IsABlockingSync(api)));
  }
  // Callbacks have been or will be switched. A call that was entered under another count may never
  // report its exit.
  void NoteSwitch() {
    ++switches_;
    StartEpoch();
  }
  uint32_t switches() const { return switches_.load(std::memory_order_relaxed); }

  ring::Header& header() { return header_; }
  // Its pages are not accessible until they are needed. It may be empty.
  std::span<char> spool() {
    return {reinterpret_cast<char*>(&header_) + ring::SpoolOffset(header_.block_count),
            header_.spool_bytes};
  }
  ring::Losses& losses() { return header_.losses; }
  uint64_t NextSerial() { return ++header_.last_serial; }

  template <typename Body>
  bool WriteControl(const Body& body, std::string_view text = {}) {
    const std::lock_guard lock(control_mutex_);
    if (control_.WriteWhole(body, text)) return true;
    ++losses().host;
    return false;
  }

 private:
  Session(ring::Header& header, Settings settings);
  static Session* Start();
  static void InForkedChild();
  void RecordPause();

  static inline constinit std::atomic<Session*> recording_ = nullptr;
  static inline constinit std::atomic<bool> stopped_ = false;
  alignas(64) static inline constinit std::atomic<uint64_t> epoch_ = 1;

  ring::Header& header_;
  const Settings settings_;
  std::atomic<uint32_t> switches_ = 0;
  std::atomic<uint32_t> last_writer_id_ = 0;
  std::mutex control_mutex_;
  ring::Writer control_;
};

// Runs `body` so that no exception reaches the host.
template <typename Body>
void Guarded(Body body) noexcept {
  try {
    body();
  } catch (const std::exception& error) {
    Session::Stop(error.what());
  }
}

}  // namespace brick::capture
