#include "inject/capture/stacks/thread_sampler.h"

#include <algorithm>
#include <utility>

#include "inject/ring/system.h"

namespace brick::capture {
namespace {

using ring::HostState;

constexpr size_t kCopiedStackBytes = 16 << 10;
// A long wait is stated again, for a flight recorder or a live view that has lost its start.
constexpr int64_t kRestateNs = 10 * ring::kSecondNs;

}  // namespace

ThreadSampler::ThreadSampler(const WatchedThread& thread, pid_t id, bool may_open,
                             PythonPlaces& places)
    : thread_(thread), id_(id), python_(places) {
  if (may_open) times_ = kernel_.emplace(id).ReadTimes();
}

bool ThreadSampler::IsStillBlocked(const KernelView::Times& times) const {
  return was_blocked_ && times.turns != 0 && times == times_;
}

bool ThreadSampler::Take(int64_t period_ns, ring::Sample& sample, std::string& text) {
  const int64_t now_ns = ring::RealtimeNs();
  // A CUDA call has its own stack and times.
  const bool is_in_a_call = thread_.last_call_ns == WatchedThread::kInACall;
  const KernelView::Times times = !is_in_a_call && kernel_ ? kernel_->ReadTimes() : times_;
  if (!is_in_a_call && IsStillBlocked(times)) {
    if (std::exchange(lasts_, true) && now_ns - last_.time_ns < kRestateNs) return false;
    last_.time_ns = now_ns;
    last_.period_us = 0;
  } else {
    last_ = {.time_ns = now_ns, .thread = id_};
    was_blocked_ = false;
    const bool is_seen = !is_in_a_call && Observe(times, period_ns, last_) && thread_.id == id_;
    if (!std::exchange(lasts_, false) && !is_seen) return false;
    if (!is_seen) {
      last_ = {.time_ns = now_ns, .thread = id_};
      last_text_.clear();
      was_blocked_ = false;
    }
  }
  sample = last_;
  text = last_text_;
  return true;
}

bool ThreadSampler::Observe(const KernelView::Times& times, int64_t period_ns,
                            ring::Sample& sample) {
  constexpr int64_t kLongestMemoryPeriods = 8;
  const int64_t most_ns = kLongestMemoryPeriods * period_ns;
  owed_running_ns_ = std::min(owed_running_ns_ + times.running_ns - times_.running_ns, most_ns);
  owed_runnable_ns_ = std::min(owed_runnable_ns_ + times.runnable_ns - times_.runnable_ns, most_ns);
  times_ = times;
  sample.period_us = static_cast<uint32_t>(period_ns / 1000);
  last_text_.clear();
  sample.stack = thread_.mpi_stack;
  if (sample.stack != 0) {
    sample.state = HostState::kMpi;
    return true;
  }

  const std::optional<KernelView::Wait> wait = kernel_ ? kernel_->ReadWait() : std::nullopt;
  const PythonRuntime* python = PythonRuntime::Get();
  const uintptr_t python_thread = python != nullptr ? thread_.python_thread.load() : 0;
  words_.clear();
  if (python_thread != 0 && !python_.Sample(*python, python_thread, thread_.handle, words_))
    return false;
  sample.python_frames = static_cast<uint16_t>(words_.size());
  last_text_.assign(reinterpret_cast<const char*>(words_.data()), words_.size() * sizeof(uint64_t));
  if (!wait) {
    sample.state = knows_states() ? RunningState(period_ns) : HostState::kUnknown;
    if (python_thread != 0 && python_.is_collecting() && sample.state != HostState::kNoCore)
      sample.state = HostState::kCollecting;
    return true;
  }

  const bool is_for_the_gil = python != nullptr && python->IsInRuntimeState(wait->futex);
  sample.state = is_for_the_gil ? HostState::kGil : wait->state;
  const size_t start = last_text_.size();
  last_text_.resize(start + kCopiedStackBytes);
  last_text_.resize(start + CopySafely(wait->stack_pointer, &last_text_[start], kCopiedStackBytes));
  sample.stack_pointer = wait->stack_pointer;
  sample.program_counter = wait->program_counter;
  // If it has woken meanwhile, the state and the stack may not belong together.
  const std::optional<KernelView::Wait> after = kernel_->ReadWait();
  const bool has_stayed = after && after->stack_pointer == wait->stack_pointer &&
                          kernel_->ReadTimes().turns == times.turns;
  return was_blocked_ = has_stayed;
}

// The kernel does not say whether a thread that is ready to run has a core just now. So the samples
// are dealt out between the two states in the proportion of the scheduler's sums.
HostState ThreadSampler::RunningState(int64_t period_ns) {
  const bool has_no_core = owed_runnable_ns_ >= period_ns && owed_runnable_ns_ >= owed_running_ns_;
  int64_t& owed_ns = has_no_core ? owed_runnable_ns_ : owed_running_ns_;
  owed_ns = std::max<int64_t>(0, owed_ns - period_ns);
  return has_no_core ? HostState::kNoCore : HostState::kRunning;
}

}  // namespace brick::capture
