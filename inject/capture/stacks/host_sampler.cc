#include "inject/capture/stacks/host_sampler.h"

#include <algorithm>
#include <functional>
#include <random>
#include <vector>

#include "inject/capture/session/guest.h"
#include "inject/capture/stacks/mpi_calls.h"
#include "inject/capture/stacks/objects.h"
#include "inject/ring/system.h"

namespace brick::capture {
namespace {

using ring::kMillisecondNs;
using ring::kSecondNs;

constexpr size_t kMostSampledThreads = 8;  // Those that launch first, and of them the latest.
constexpr int64_t kShortestPeriodNs = 2 * kMillisecondNs;
constexpr int64_t kLongestPeriodNs = 512 * kMillisecondNs;
constexpr int64_t kPeriodsPerCost = 128;  // So it takes 0.8% of a core.
// The samples that a file has room for: these at first, and more with its events or else with time.
constexpr int64_t kFreeSamples = 1000;
constexpr int64_t kCallsPerSample = 200;
constexpr int64_t kKernelsPerSample = 1000;
constexpr int64_t kNsPerSample = kSecondNs / 10;
constexpr int64_t kLookPeriodNs = 100 * kMillisecondNs;

}  // namespace

HostSampler::HostSampler(Session& session)
    : session_(session),
      writer_(session.NewWriter(ring::Lane::kActivity)),
      size_period_ns_(kShortestPeriodNs) {
  writer_.SetOnFull(ring::OnFull::kDrop);
}

bool HostSampler::Start() {
  if (session_.settings().stacks == Sampling::kOff) return false;
  PythonRuntime::Find(session_);
  if (!session_.settings().samples) return false;
  WatchMpiCalls();
  const auto run = [](void* sampler) -> void* {
    pthread_setname_np(pthread_self(), "brick-sampler");
    Guarded([&] { static_cast<HostSampler*>(sampler)->Run(); });
    return nullptr;
  };
  if (StartThread(run, this, &thread_) == 0) return true;
  session_.WriteControl(ring::Problem{}, "its threads were not sampled, as no thread could start");
  return false;
}

void HostSampler::Stop() {
  ring::StoreAndWake(is_stopping_, 1U);
  const int64_t deadline_ns = ring::RealtimeNs() + kSecondNs;
  const timespec deadline{deadline_ns / kSecondNs, deadline_ns % kSecondNs};
  pthread_timedjoin_np(thread_, nullptr, &deadline);
}

void HostSampler::Run() {
  may_open_ = LeaveHostsDescriptors();
  if (int copy = 0; CopySafely(reinterpret_cast<uintptr_t>(&copy), &copy, 1) == 0) {
    session_.WriteControl(ring::Problem{},
                          "its samples have no stacks, as the system forbids process_vm_readv");
  }
  // The intervals vary, so that the samples do not keep step with the program.
  std::minstd_rand random(static_cast<uint32_t>(reviewed_ns_ = ring::MonotonicNs()));
  int64_t used_ns = ring::ClockNs(CLOCK_THREAD_CPUTIME_ID);
  for (int64_t period_ns = kShortestPeriodNs, looked_ns = 0;;) {
    const int64_t wait_ns = std::uniform_int_distribution(period_ns / 2, period_ns * 3 / 2)(random);
    ring::FutexWait(is_stopping_, 0U, session_.is_quiet() ? kLookPeriodNs : wait_ns);
    if (is_stopping_ != 0 || Session::Running() == nullptr) break;
    if (const int64_t now_ns = ring::MonotonicNs(); now_ns - looked_ns >= kLookPeriodNs) {
      looked_ns = now_ns;
      LookAtNewLibraries();
    }
    if (!session_.is_quiet()) SampleThreads(period_ns);
    const int64_t before_ns = std::exchange(used_ns, ring::ClockNs(CLOCK_THREAD_CPUTIME_ID));
    session_.header().costs.threads_ns += used_ns - before_ns;
    period_ns = NextPeriodNs(used_ns - before_ns);
  }
  writer_.Seal();
}

void HostSampler::LookAtNewLibraries() {
  if (const uint64_t loads = RecordObjects(session_); std::exchange(loads_, loads) == loads) return;
  PythonRuntime::Find(session_);
  if (may_open_) WatchMpiCalls();
}

void HostSampler::SampleThreads(int64_t period_ns) {
  std::vector<std::pair<std::pair<bool, int64_t>, const WatchedThread*>> latest;
  for (const WatchedThread& thread : WatchedThreads::All()) {
    if (const int64_t call_ns = thread.last_call_ns; call_ns != 0)
      latest.emplace_back(std::pair(thread.has_launched.load(), call_ns), &thread);
  }
  if (latest.size() > kMostSampledThreads) {
    std::ranges::nth_element(latest, latest.begin() + kMostSampledThreads, std::greater());
    latest.resize(kMostSampledThreads);
  }
  std::erase_if(samplers_, [&](const auto& entry) {
    return entry.first->id != entry.second.id() ||
           std::ranges::count(latest, entry.first, &decltype(latest)::value_type::second) == 0;
  });
  for (const auto& [rank, thread] : latest) {
    const pid_t id = thread->id;
    if (id == 0) continue;
    ThreadSampler& sampler =
        samplers_.try_emplace(thread, *thread, id, may_open_, places_).first->second;
    if (!sampler.knows_states() && thread->id == id && !std::exchange(has_said_no_states_, true)) {
      session_.WriteControl(ring::Problem{},
                            "its samples do not tell running from waiting, and have no native "
                            "frames: those need Linux 5.9 and a readable /proc/self/task");
    }
    ring::Sample sample{};
    if (!sampler.Take(period_ns, sample, text_)) continue;
    sample.loads = loads_;
    sample.interpreter = InterpreterAddress();
    // A sample that finds no room is no event of the program's. The others stand for its time.
    if (writer_.WriteWhole(sample, text_)) ++samples_;
  }
}

// It is a whole number of milliseconds, which a file stores in few bits.
int64_t HostSampler::NextPeriodNs(int64_t cost_ns) {
  constexpr int64_t kSmoothing = 16;
  // One slow round, such as a look at a new library, must not stop the sampling for long.
  mean_cost_ns_ += (std::min(cost_ns, 4 * mean_cost_ns_ + 100'000) - mean_cost_ns_) / kSmoothing;
  if (const int64_t now_ns = ring::MonotonicNs(); now_ns - reviewed_ns_ >= kSecondNs) {
    const ring::Header& header = session_.header();
    const auto by_events = static_cast<int64_t>(header.sealed_host / kCallsPerSample +
                                                header.sealed_work / kKernelsPerSample);
    earned_ += std::max(by_events - std::exchange(earned_by_events_, by_events),
                        (now_ns - std::exchange(reviewed_ns_, now_ns)) / kNsPerSample);
    const int64_t room = kFreeSamples + earned_ - samples_;
    // The rate is halved while the last second's samples would use up the room in a few more.
    constexpr int64_t kSecondsOfRoom = 4;
    const int64_t recent = samples_ - std::exchange(samples_at_review_, samples_);
    const int64_t period_ns = std::max(size_period_ns_, mean_cost_ns_ * kPeriodsPerCost);
    if (recent * kSecondsOfRoom > room) size_period_ns_ = 2 * period_ns;
    if ((recent + 1) * 4 * kSecondsOfRoom < room) size_period_ns_ /= 2;
    size_period_ns_ = std::clamp(size_period_ns_, kShortestPeriodNs, kLongestPeriodNs);
  }
  const int64_t period_ns = std::max(size_period_ns_, mean_cost_ns_ * kPeriodsPerCost);
  return (period_ns + kMillisecondNs - 1) / kMillisecondNs * kMillisecondNs;
}

}  // namespace brick::capture
