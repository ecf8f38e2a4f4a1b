// The thread that samples what the host's threads do between their CUDA calls.
//
// It stops no thread and sends no signal: it only reads (thread_sampler.h). Its rate follows from
// two budgets, one for its CPU time and one for the samples' share of the run's file.
#pragma once

#include <pthread.h>

#include <atomic>
#include <cstdint>
#include <map>
#include <string>

#include "inject/capture/stacks/thread_sampler.h"

namespace brick::capture {

// Never destroyed.
class HostSampler {
 public:
  explicit HostSampler(Session& session);

  // Returns whether its thread has started. It has not if stacks or samples are switched off.
  bool Start();
  // Waits a bounded time for that thread's end. Only one thread may call it.
  void Stop();

 private:
  void Run();
  void LookAtNewLibraries();
  void SampleThreads(int64_t period_ns);
  int64_t NextPeriodNs(int64_t cost_ns);

  Session& session_;
  ring::Writer writer_;
  PythonPlaces places_{writer_};
  pthread_t thread_{};
  std::atomic<uint32_t> is_stopping_ = 0;
  bool may_open_ = false;
  bool has_said_no_states_ = false;
  uint64_t loads_ = 0;
  std::map<const WatchedThread*, ThreadSampler> samplers_;
  std::string text_;

  int64_t mean_cost_ns_ = 0;
  int64_t earned_ = 0;
  int64_t earned_by_events_ = 0;
  int64_t samples_ = 0;
  int64_t samples_at_review_ = 0;
  int64_t reviewed_ns_ = 0;
  int64_t size_period_ns_;  // The shortest that the file's budget allows.
};

}  // namespace brick::capture
