// The thread that flushes CUPTI, whose own period delivers only full buffers, and serves `brickctl
// start` and `stop`. It also starts and ends the library's other lasting thread, the sampler.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <optional>

#include "inject/capture/stacks/host_sampler.h"

namespace brick::capture {

// Never destroyed: its thread may be stuck in CUPTI when the process ends.
class FlushTimer {
 public:
  // `flush` is called ten times a second with false, and once at the end with true.
  explicit FlushTimer(std::function<void(bool last)> flush);

  // Returns 0 or an errno value.
  int Start(Session& session);

  // Has the last flush made, on the timer's thread so that the wait for it can be bounded.
  // Returns false if it did not end in time.
  bool Stop();

 private:
  enum class State : uint32_t { kRunning, kStopping, kStopped };

  void Run();

  std::function<void(bool)> flush_;
  std::optional<HostSampler> sampler_;
  bool is_sampling_ = false;
  std::atomic<State> state_ = State::kRunning;
};

}  // namespace brick::capture
