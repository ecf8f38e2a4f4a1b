#include "inject/capture/flush_timer.h"

#include <pthread.h>

#include <csignal>
#include <utility>

#include "inject/ring/system.h"

namespace brick::capture {
namespace {

constexpr int64_t kPeriodNs = 100 * ring::kMillisecondNs;
constexpr int64_t kLongestLastFlushNs = 5 * ring::kSecondNs;

}  // namespace

FlushTimer::FlushTimer(std::function<void(bool)> flush) : flush_(std::move(flush)) {}

int FlushTimer::Start() {
  // The thread inherits a full mask, so that none of the host's signals is ever handled on it.
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  const auto run = [](void* timer) -> void* {
    pthread_setname_np(pthread_self(), "brick-flush");
    static_cast<FlushTimer*>(timer)->Run();
    return nullptr;
  };
  pthread_t thread{};
  const int error = pthread_create(&thread, nullptr, run, this);
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  if (error == 0) pthread_detach(thread);
  return error;
}

void FlushTimer::Run() {
  for (bool last = false; !last;) {
    ring::FutexWait(state_, State::kRunning, kPeriodNs);
    last = state_ != State::kRunning;
    flush_(last);
  }
  ring::StoreAndWake(state_, State::kStopped);
}

bool FlushTimer::Stop() {
  ring::StoreAndWake(state_, State::kStopping);
  const int64_t deadline_ns = ring::MonotonicNs() + kLongestLastFlushNs;
  while (state_ != State::kStopped && ring::MonotonicNs() < deadline_ns) {
    ring::FutexWait(state_, State::kStopping, kPeriodNs);
  }
  return state_ == State::kStopped;
}

}  // namespace brick::capture
