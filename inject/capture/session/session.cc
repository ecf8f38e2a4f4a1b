#include "inject/capture/session/session.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <new>
#include <utility>

#include "inject/capture/session/environment.h"
#include "inject/capture/session/guest.h"
#include "inject/capture/session/relay_link.h"
#include "inject/ring/system.h"

namespace brick::capture {
namespace {

constinit std::mutex start_mutex;
// Unlike `recording_`, this stays set after a stop, so that exit still waits for the relay.
constinit std::atomic<Session*> started = nullptr;
constinit std::atomic<bool> cuda_started = false;
constinit std::atomic<bool> forked_after_cuda = false;

}  // namespace

Session::Session(ring::Header& header, Settings settings)
    : header_(header), settings_(std::move(settings)), control_(NewWriter(ring::Lane::kControl)) {}

bool Session::SetPaused(bool paused) {
  if (!header_.pause.Set(paused)) return false;
  RecordPause();
  return true;
}

void Session::SetAside(bool aside) {
  header_.pause.SetAside(aside);
  RecordPause();
}

void Session::RecordPause() {
  NoteSwitch();
  WriteControl(ring::Pause{ring::RealtimeNs(), paused(), is_aside()});
}

Session* Session::Start() {
  const Undisturbed undisturbed;
  static constinit std::atomic<bool> watching_forks = false;
  if (!watching_forks.exchange(true)) pthread_atfork(nullptr, nullptr, InForkedChild);

  const std::lock_guard lock(start_mutex);
  if (stopped_ || started != nullptr) return recording_;
  const Settings settings = ReadSettings();
  std::string error;
  ring::Header* header = StartRelay(settings, error);
  if (header == nullptr) {
    Stop(error);
    return nullptr;
  }
  started = new Session(*header, settings);
  return recording_ = started.load();
}

void Session::Stop(std::string_view reason) noexcept {
  stopped_ = true;
  Session* session = recording_.exchange(nullptr);
  StartEpoch();
  if (session != nullptr) session->WriteControl(ring::Problem{.costs_events = 1}, reason);
  SayStopped(reason);
}

void Session::CheckRelay() {
  const Session* session = started;
  if (session == nullptr) return;
  if (const std::string notice = TakeRelayNotice(session->header_); !notice.empty()) Say(notice);
  if (const std::string error = RelayError(session->header_); !error.empty()) Stop(error);
}

void Session::Finish() {
  stopped_ = true;
  recording_ = nullptr;
  StartEpoch();
  Session* session = started;
  // A child of a raw clone or _Fork has run no fork handler, and still sees its parent's ring.
  if (session == nullptr || session->header_.host.pid != getpid()) return;
  const Undisturbed undisturbed;
  const std::string error = FinishRelay(session->header_);
  CheckRelay();
  if (!error.empty()) Say(error);
}

void Session::NoteCudaStarted() { cuda_started = true; }

bool Session::ForkedAfterCuda() { return forked_after_cuda.load(std::memory_order_relaxed); }

// The parent's other threads are gone, and may have held any lock. Nothing of its session is used.
void Session::InForkedChild() {
  new (&start_mutex) std::mutex;
  recording_ = nullptr;
  StartEpoch();
  if (Session* inherited = started.exchange(nullptr)) {
    munmap(&inherited->header_,
           ring::SpoolOffset(inherited->header_.block_count) + inherited->header_.spool_bytes);
  }
  if (cuda_started) forked_after_cuda = stopped_ = true;
  NoteProcessStart();
}

ring::Writer Session::NewWriter(ring::Lane lane) {
  return {header_, lane, ++last_writer_id_, static_cast<uint32_t>(gettid()), settings_.on_full};
}

}  // namespace brick::capture
