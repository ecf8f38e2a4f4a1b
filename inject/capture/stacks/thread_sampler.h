// Samples one of the host's threads: its state, and as much of its stack as can be had safely.
//
// Python frames are read from memory. Native frames need registers, which the kernel shows only for
// a blocked thread: its stack is copied, and the relay unwinds the copy.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "inject/capture/stacks/kernel_view.h"
#include "inject/capture/stacks/python_sampler.h"
#include "inject/capture/stacks/watched_threads.h"

namespace brick::capture {

class ThreadSampler {
 public:
  ThreadSampler(const WatchedThread& thread, pid_t id, bool may_open, PythonPlaces& places);

  pid_t id() const { return id_; }
  bool knows_states() const { return kernel_ && kernel_->is_open(); }

  // Fills in all but the count of loads. Returns false if there is nothing to record. A sample
  // stands for `period_ns`.
  bool Take(int64_t period_ns, ring::Sample& sample, std::string& text);

 private:
  bool IsStillBlocked(const KernelView::Times& times) const;
  bool Observe(const KernelView::Times& times, int64_t period_ns, ring::Sample& sample);
  ring::HostState RunningState(int64_t period_ns);

  const WatchedThread& thread_;
  const pid_t id_;
  std::optional<KernelView> kernel_;
  PythonSampler python_;
  KernelView::Times times_;
  // The scheduler's times that no sample has stood for yet.
  int64_t owed_running_ns_ = 0;
  int64_t owed_runnable_ns_ = 0;

  ring::Sample last_{};
  std::string last_text_;
  bool was_blocked_ = false;
  bool lasts_ = false;  // The last sample that was recorded lasts until the next.
  std::vector<uint64_t> words_;
};

}  // namespace brick::capture
