#include "tests/sim/driver/tracing.h"

#include <atomic>
#include <chrono>

#include "tests/sim/driver/device.h"
#include "tests/sim/driver/options.h"

namespace sim {
namespace {

std::atomic<Tool*> attached = nullptr;
thread_local Correlation current;
thread_local int own_callbacks = 0;
std::atomic<int> all_callbacks = 0;
thread_local int64_t callbacks_ns = 0;
thread_local int64_t timed_callbacks = 0;

uint32_t NextCorrelation() {
  static std::atomic<uint32_t> next = static_cast<uint32_t>(GetOptions().first_correlation);
  const uint32_t id = next++;
  return id != 0 ? id : next++;
}

template <typename Clock>
int64_t ReadNs() {
  return std::chrono::nanoseconds(Clock::now().time_since_epoch()).count();
}

// A reading that the thread was interrupted in would skew every later time.
int64_t WallClockLeadNs() {
  for (int64_t allowed_ns = 200;; allowed_ns += 10) {
    const int64_t before_ns = ReadNs<std::chrono::steady_clock>();
    const int64_t wall_ns = ReadNs<std::chrono::system_clock>();
    const int64_t after_ns = ReadNs<std::chrono::steady_clock>();
    if (after_ns - before_ns < allowed_ns) return wall_ns - (before_ns + after_ns) / 2;
  }
}

int64_t FirstLeadNs() {
  static const int64_t lead_ns = WallClockLeadNs();
  return lead_ns;
}

}  // namespace

int64_t NowNs() { return ReadNs<std::chrono::steady_clock>() + FirstLeadNs(); }

int64_t OnWallClock(int64_t time_ns) {
  constexpr int64_t kSmallestStepNs = 5'000'000;
  static std::atomic<int64_t> steps_ns = 0;
  const auto has_moved = [](int64_t lead_ns) {
    return std::abs(lead_ns - steps_ns) > kSmallestStepNs;
  };
  if (has_moved(ReadNs<std::chrono::system_clock>() - NowNs())) {
    const int64_t lead_ns = WallClockLeadNs() - FirstLeadNs();
    if (has_moved(lead_ns)) steps_ns = lead_ns;
  }
  return time_ns + steps_ns;
}

void AttachTool(Tool* tool) { attached = tool; }

Tool* AttachedTool() { return attached; }

Correlation CurrentCorrelation() { return current; }

CUcontext TheContext() {
  static char context = 0;
  return reinterpret_cast<CUcontext>(&context);
}

InCallback::InCallback() {
  ++own_callbacks;
  const Options& options = GetOptions();
  if (options.lock_in_callbacks != 0) ++all_callbacks;
  if (options.time_callbacks != 0) start_ns_ = ReadNs<std::chrono::steady_clock>();
}

InCallback::~InCallback() {
  if (start_ns_ != 0) {
    callbacks_ns += ReadNs<std::chrono::steady_clock>() - start_ns_;
    ++timed_callbacks;
  }
  --own_callbacks;
  if (GetOptions().lock_in_callbacks != 0) --all_callbacks;
}

bool InCallback::OnThisThread() { return own_callbacks > 0; }

bool InCallback::OnAnyThread() { return all_callbacks > 0; }

ApiCall::ApiCall(CUpti_CallbackDomain domain, uint32_t id, const char* symbol,
                 const void* parameters)
    : domain_(domain), id_(id), outer_(current) {
  if (current.runtime == 0 || GetOptions().nested_own_id != 0)
    current.innermost = NextCorrelation();
  if (domain == CUPTI_CB_DOMAIN_RUNTIME_API) current.runtime = current.innermost;
  data_.callbackSite = CUPTI_API_ENTER;
  data_.correlationId = current.innermost;
  data_.correlationData = &tool_data_;
  data_.context = TheContext();
  data_.contextUid = CurrentDevice() + 1;
  data_.functionParams = parameters;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  data_.symbolName = symbol == nullptr ? reinterpret_cast<const char*>(0xdead) : symbol;
  if (symbol != nullptr && data_.correlationId % 3 == 0) data_.symbolName = nullptr;
  if (Tool* tool = attached) tool->OnApi(domain_, id_, data_);
}

ApiCall::~ApiCall() {
  data_.callbackSite = CUPTI_API_EXIT;
  data_.functionReturnValue = &result_;
  if (Tool* tool = attached) tool->OnApi(domain_, id_, data_);
  current = outer_;
}

void Trace(const Operation& operation) {
  const Correlation correlation =
      current.innermost != 0 ? current : Correlation{0, NextCorrelation()};
  if (Tool* tool = attached) tool->OnOperation(operation, correlation);
}

}  // namespace sim

// For benchmarks: the time that this thread has spent in a client's callbacks, and their number.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" void simCallbackTimes(int64_t* ns, int64_t* count) {
  *ns = sim::callbacks_ns;
  *count = sim::timed_callbacks;
}
