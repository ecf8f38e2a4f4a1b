#include "inject/capture/cupti/flush_timer.h"

#include <pthread.h>
#include <sys/stat.h>

#include <utility>

#include "inject/capture/session/guest.h"
#include "inject/capture/session/thread_state.h"
#include "inject/ring/system.h"

namespace brick::capture {
namespace {

constexpr int64_t kPeriodNs = 100 * ring::kMillisecondNs;
constexpr int64_t kLongestLastFlushNs = 5 * ring::kSecondNs;

// A process whose main thread called pthread_exit ends with its last thread, so ours must not stay.
// This opens nothing, since the host may count on its next descriptor's number.
bool AreLastThreads(nlink_t ours) {
  constexpr nlink_t kFolderAndMain = 2 + 1;
  struct stat threads {};
  char target = 0;
  return stat("/proc/self/task", &threads) == 0 && threads.st_nlink == kFolderAndMain + ours &&
         readlink("/proc/self/exe", &target, 1) < 0 && errno == ENOENT;
}

}  // namespace

FlushTimer::FlushTimer(std::function<void(bool)> flush) : flush_(std::move(flush)) {}

int FlushTimer::Start(Session& session) {
  is_sampling_ = sampler_.emplace(session).Start();
  const auto run = [](void* timer) -> void* {
    pthread_setname_np(pthread_self(), "brick-flush");
    static_cast<FlushTimer*>(timer)->Run();
    return nullptr;
  };
  return StartThread(run, this);
}

void FlushTimer::Run() {
  ThisThread().is_bricks = true;
  int64_t used_ns = 0;
  for (bool last = false; !last;) {
    ring::FutexWait(state_, State::kRunning, kPeriodNs);
    last = state_ != State::kRunning || AreLastThreads(is_sampling_ ? 2 : 1);
    // The last thread runs the exit handlers, and the sampler does not have the host's descriptors.
    if (last && is_sampling_) sampler_->Stop();
    flush_(last);
    const int64_t before_ns = std::exchange(used_ns, ring::ClockNs(CLOCK_THREAD_CPUTIME_ID));
    if (Session* session = Session::Running())
      session->header().costs.threads_ns += used_ns - before_ns;
  }
  ring::StoreAndWake(state_, State::kStopped);
}

bool FlushTimer::Stop() {
  State running = State::kRunning;
  state_.compare_exchange_strong(running, State::kStopping);
  ring::Wake(state_);
  const int64_t deadline_ns = ring::MonotonicNs() + kLongestLastFlushNs;
  while (state_ != State::kStopped && ring::MonotonicNs() < deadline_ns) {
    ring::FutexWait(state_, State::kStopping, kPeriodNs);
  }
  return state_ == State::kStopped;
}

}  // namespace brick::capture
