// A CUPTI client that is linked to libcupti, and makes the calls that torch.profiler's Kineto
// makes.
#include <cupti.h>

#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <string_view>

namespace {

constexpr size_t kBufferBytes = 1 << 20;
constexpr std::array kKinds = {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY,
                               CUPTI_ACTIVITY_KIND_RUNTIME, CUPTI_ACTIVITY_KIND_DRIVER};

struct Trace {
  std::mutex mutex;
  std::map<uint8_t*, bool> lent;
  std::map<CUpti_ActivityKind, int> records;
  int foreign_buffers = 0;
  int untimely_kernels = 0;
  int callbacks = 0;
  uint64_t start = 0;
};
// NOLINTNEXTLINE(bugprone-throwing-static-initialization): it must outlive exit handlers.
Trace& trace = *new Trace;
CUpti_SubscriberHandle subscriber = nullptr;

// Three to the nanosecond and from another origin, as a CPU's counter might tick.
uint64_t Ticks() {
  return 3 * static_cast<uint64_t>(std::chrono::steady_clock::now().time_since_epoch().count());
}

void Check(CUptiResult result) {
  if (result != CUPTI_SUCCESS) std::printf("CUPTI error %d\n", result);
}

void Lend(uint8_t** buffer, size_t* size, size_t* max_records) {
  const std::lock_guard lock(trace.mutex);
  trace.lent[*buffer = static_cast<uint8_t*>(std::malloc(kBufferBytes))] = true;
  *size = kBufferBytes;
  *max_records = 0;
}

void Read(CUcontext /*context*/, uint32_t /*stream*/, uint8_t* buffer, size_t /*size*/,
          size_t valid_size) {
  std::map<CUpti_ActivityKind, int> records;
  int untimely = 0;
  for (CUpti_Activity* record = nullptr;
       cuptiActivityGetNextRecord(buffer, valid_size, &record) == CUPTI_SUCCESS;) {
    ++records[record->kind];
    if (record->kind != CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) continue;
    const auto& kernel = *reinterpret_cast<CUpti_ActivityKernel9*>(record);
    if (kernel.start < trace.start || kernel.end > Ticks() + 3'000'000) ++untimely;
  }
  const std::lock_guard lock(trace.mutex);
  if (trace.lent.erase(buffer) == 0) {
    ++trace.foreign_buffers;
    return;
  }
  for (const auto& [kind, count] : records) trace.records[kind] += count;
  trace.untimely_kernels += untimely;
  std::free(buffer);
}

void Subscribe() {
  const auto count = [](void*, CUpti_CallbackDomain, CUpti_CallbackId, const void*) {
    ++trace.callbacks;
  };
  Check(cuptiSubscribe(&subscriber, count, nullptr));
  Check(cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API,
                            CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel));
}

void Start() {
  trace.start = Ticks();
  Check(cuptiActivityRegisterTimestampCallback(Ticks));
  Check(cuptiActivityRegisterCallbacks(Lend, Read));
  for (const CUpti_ActivityKind kind : kKinds) Check(cuptiActivityEnable(kind));
}

void Stop() {
  for (const CUpti_ActivityKind kind : kKinds) Check(cuptiActivityDisable(kind));
  Check(cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED));
  const std::lock_guard lock(trace.mutex);
  for (const auto& [kind, count] : trace.records) std::printf("kind %d: %d\n", kind, count);
  std::printf("callbacks %d, foreign buffers %d, untimely kernels %d\n", trace.callbacks,
              trace.foreign_buffers, trace.untimely_kernels);
  trace.records.clear();
}

}  // namespace

extern "C" void ActAsProfiler(const char* action) {
  const std::map<std::string_view, void (*)()> actions = {
      {"load", [] {}},
      {"subscribe", Subscribe},
      {"unsubscribe", [] { Check(cuptiUnsubscribe(subscriber)); }},
      {"disable_domain",
       [] { Check(cuptiEnableDomain(0, subscriber, CUPTI_CB_DOMAIN_DRIVER_API)); }},
      {"set_clock", [] { Check(cuptiActivityRegisterTimestampCallback(Ticks)); }},
      {"start", Start},
      {"stop", Stop},
      {"finalize", [] { Check(cuptiFinalize()); }}};
  actions.at(action)();
}
