#include "inject/capture/session/own_cost.h"

#include <algorithm>
#include <utility>

#include "inject/capture/session/session.h"
#include "inject/ring/system.h"

namespace brick::capture {
namespace {

constexpr uint32_t kCallsPerTiming = 251;  // A prime keeps no step with a loop.
// A call that took longer was interrupted, or did what a WorkTimer counts.
constexpr int64_t kLongestCallNs = 3000;

}  // namespace

[[gnu::noinline]] int64_t CallTimer::Start() noexcept {
  ThisThread().until_timed = kCallsPerTiming;
  // The time between two readings is that of one, which is left out.
  ring::MonotonicNs();
  const int64_t first_ns = ring::MonotonicNs();
  return 2 * ring::MonotonicNs() - first_ns;
}

[[gnu::noinline]] void CallTimer::Stop(int64_t start_ns) noexcept {
  const int64_t ns = std::clamp<int64_t>(ring::MonotonicNs() - start_ns, 0, kLongestCallNs);
  if (Session* session = Session::Running())
    session->header().costs.calls_ns += ns * kCallsPerTiming;
}

WorkTimer::WorkTimer(Place place) : place_(place) {
  if (!std::exchange(ThisThread().is_bricks, true))
    start_ns_ = ring::ClockNs(CLOCK_THREAD_CPUTIME_ID);
}

WorkTimer::~WorkTimer() {
  if (start_ns_ == 0) return;
  ThisThread().is_bricks = false;
  if (Session* session = Session::Running()) {
    ring::Costs& costs = session->header().costs;
    (place_ == kInACall ? costs.setup_ns : costs.threads_ns) +=
        ring::ClockNs(CLOCK_THREAD_CPUTIME_ID) - start_ns_;
  }
}

}  // namespace brick::capture
