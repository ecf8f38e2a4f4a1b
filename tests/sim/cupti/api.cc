// The simulated libcupti.so.13.
#include <cupti.h>
#include <unistd.h>

#include <fstream>
#include <map>
#include <span>
#include <string>
#include <utility>

#include "tests/sim/cupti/tool.h"
#include "tests/sim/driver/device.h"
#include "tests/sim/driver/graphs.h"
#include "tests/sim/driver/options.h"

namespace sim {
namespace {

// Every call that changes state starts with one of these.
class Entry {
 public:
  explicit Entry(const char* call, int64_t argument = 0) {
    if (IsForkedChild()) Violation(std::string(call) + " in a child forked after cuInit");
    lock_.lock();
    if (GetOptions().log.empty()) return;
    std::ofstream(GetOptions().log, std::ios::app)
        << NowNs() << ' ' << call << ' ' << argument << '\n';
  }

  Cupti* operator->() const { return &Cupti::Get(); }

 private:
  std::unique_lock<std::recursive_mutex> lock_{CuptiLock(), std::defer_lock};
};

void WriteLate() {
  if (GetOptions().keep_buffer != 0) Cupti::Get().buffers.WriteToKeptBuffer();
}

__attribute__((destructor)) void Unload() { WriteLate(); }

}  // namespace
}  // namespace sim

using sim::Entry;
using sim::GetOptions;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
CUptiResult cuptiGetVersion(uint32_t* version) {
  const Entry cupti(__func__);
  *version = static_cast<uint32_t>(GetOptions().version);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetResultString(CUptiResult result, const char** text) {
  const std::map<CUptiResult, const char*> names = {
      {CUPTI_SUCCESS, "CUPTI_SUCCESS"},
      {CUPTI_ERROR_NOT_INITIALIZED, "CUPTI_ERROR_NOT_INITIALIZED"},
      {CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED,
       "CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED"},
      {CUPTI_ERROR_UNKNOWN, "CUPTI_ERROR_UNKNOWN"}};
  if (!names.contains(result)) return CUPTI_ERROR_INVALID_PARAMETER;
  *text = names.at(result);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetTimestamp(uint64_t* timestamp) {
  *timestamp = static_cast<uint64_t>(sim::OnWallClock(sim::NowNs()) + GetOptions().clock_offset_ns);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char** name) {
  *name = sim::NameOf(domain, id);
  return *name != nullptr ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiGetGraphNodeId(CUgraphNode node, uint64_t* id) {
  if (node == nullptr) return CUPTI_ERROR_INVALID_PARAMETER;
  *id = node->id;
  return CUPTI_SUCCESS;
}

// Every context has the same handle here, so a stream is checked against the current device.
CUptiResult cuptiGetStreamIdEx(CUcontext context, CUstream stream, uint8_t /*is_per_thread*/,
                               uint32_t* id) {
  const CUstream_st& queue = sim::Resolve(stream);
  if (GetOptions().no_stream_ids != 0 ||
      (context != nullptr && queue.device != sim::CurrentDevice()))
    return CUPTI_ERROR_INVALID_STREAM;
  *id = queue.id;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* handle, CUpti_CallbackFunc callback,
                           void* user_data) {
  const Entry cupti(__func__);
  if (GetOptions().subscribe_error != 0)
    return static_cast<CUptiResult>(GetOptions().subscribe_error);
  if (cupti->subscribed) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  cupti->subscribed = true;
  cupti->callback = callback;
  cupti->user_data = user_data;
  *handle = reinterpret_cast<CUpti_SubscriberHandle>(&sim::Cupti::Get());
  std::atexit(sim::WriteLate);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle /*handle*/) {
  Entry(__func__)->Unsubscribe();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle /*handle*/,
                                CUpti_CallbackDomain domain, CUpti_CallbackId id) {
  const Entry cupti(__func__, id);
  if (!cupti->subscribed || id == 0 || id >= sim::IdCount(domain))
    return CUPTI_ERROR_INVALID_PARAMETER;
  cupti->enabled_callbacks[domain][id] = enable != 0;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableDomain(uint32_t enable, CUpti_SubscriberHandle /*handle*/,
                              CUpti_CallbackDomain domain) {
  const Entry cupti(__func__, domain);
  if (!cupti->subscribed) return CUPTI_ERROR_INVALID_PARAMETER;
  for (uint32_t id = 1; id < sim::IdCount(domain); ++id)
    cupti->enabled_callbacks[domain][id] = enable != 0;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc complete) {
  if (request == nullptr || complete == nullptr) return CUPTI_ERROR_INVALID_PARAMETER;
  Entry(__func__)->buffers.Register(request, complete);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc clock) {
  const Entry cupti(__func__, sim::Cupti::Get().TracesKernels() ? 1 : 0);
  if (clock == nullptr) return CUPTI_ERROR_INVALID_PARAMETER;
  sim::ReplaceClock(clock);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  const Entry cupti(__func__, kind);
  if (kind == CUPTI_ACTIVITY_KIND_KERNEL) sim::Violation("KERNEL records serialize the GPU");
  if (sim::RecordBytes(kind) == 0) return CUPTI_ERROR_INVALID_KIND;
  if (kind == CUPTI_ACTIVITY_KIND_SYNCHRONIZATION && GetOptions().version == 26)
    sim::Violation("on CUPTI 12.8, SYNCHRONIZATION records make streams wait for each other");
  cupti->SetKind(kind, true);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnableAndDump(CUpti_ActivityKind kind) {
  const CUptiResult result = cuptiActivityEnable(kind);
  if (kind == CUPTI_ACTIVITY_KIND_DEVICE) Entry(__func__, kind)->DumpDevices();
  return result;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
  if (sim::RecordBytes(kind) == 0) return CUPTI_ERROR_INVALID_KIND;
  if (kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL && GetOptions().version == 130000)
    sim::Violation("CUPTI 13.0.48 can deadlock when CONCURRENT_KERNEL is disabled");
  Entry(__func__, kind)->SetKind(kind, false);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnableRuntimeApi(CUpti_CallbackId id, uint8_t enable) {
  Entry(__func__, id)->unrecorded_calls[CUPTI_CB_DOMAIN_RUNTIME_API][id] = enable == 0;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnableDriverApi(CUpti_CallbackId id, uint8_t enable) {
  Entry(__func__, id)->unrecorded_calls[CUPTI_CB_DOMAIN_DRIVER_API][id] = enable == 0;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityPushExternalCorrelationId(CUpti_ExternalCorrelationKind kind,
                                                   uint64_t id) {
  sim::OwnExternalIds()[kind].push_back(id);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityPopExternalCorrelationId(CUpti_ExternalCorrelationKind kind,
                                                  uint64_t* id) {
  std::vector<uint64_t>& stack = sim::OwnExternalIds()[kind];
  if (stack.empty()) return CUPTI_ERROR_QUEUE_EMPTY;
  if (id != nullptr) *id = stack.back();
  stack.pop_back();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityConfigureUnifiedMemoryCounter(
    CUpti_ActivityUnifiedMemoryCounterConfig* counters, uint32_t count) {
  const Entry cupti(__func__, count);
  if (GetOptions().no_migration_tracing != 0) return CUPTI_ERROR_UM_PROFILING_NOT_SUPPORTED;
  for (const auto& counter : std::span(counters, count))
    cupti->counters[counter.kind] = counter.enable != 0;
  return CUPTI_SUCCESS;
}

// The worker delivers full buffers every millisecond anyway.
CUptiResult cuptiActivityFlushPeriod(uint32_t milliseconds) {
  const Entry cupti(__func__, milliseconds);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnableAllSyncRecords(uint8_t enable) {
  if (GetOptions().version < 26) return CUPTI_ERROR_API_NOT_IMPLEMENTED;
  Entry(__func__, enable)->all_sync_records = enable != 0;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnableCudaEventDeviceTimestamps(uint8_t enable) {
  const Entry cupti(__func__, enable);
  if (enable != 0) sim::Violation("timing events on the device makes streams wait for each other");
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnableHWTrace(uint8_t enable) {
  const Entry cupti(__func__, enable);
  if (GetOptions().version < 26) return CUPTI_ERROR_API_NOT_IMPLEMENTED;
  if (!cupti->is_announcing_driver) return CUPTI_ERROR_NOT_INITIALIZED;
  return GetOptions().hardware_trace != 0 ? CUPTI_SUCCESS : CUPTI_ERROR_NOT_SUPPORTED;
}

// There is no pool of device buffers to limit. `bad_times_after` plays one that has run out.
CUptiResult cuptiActivitySetAttribute(CUpti_ActivityAttribute attribute, size_t* size,
                                      void* value) {
  const Entry cupti(__func__, attribute);
  if (size == nullptr || value == nullptr) return CUPTI_ERROR_INVALID_PARAMETER;
  if (attribute == CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER) return CUPTI_SUCCESS;
  if (attribute != CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_POOL_LIMIT)
    return CUPTI_ERROR_INVALID_PARAMETER;
  return *size >= sizeof(size_t) ? CUPTI_SUCCESS : CUPTI_ERROR_PARAMETER_SIZE_NOT_SUFFICIENT;
}

CUptiResult cuptiActivityFlushAll(uint32_t flags) {
  if (!Entry(__func__, flags)->buffers.registered()) return CUPTI_ERROR_INVALID_OPERATION;
  const bool forced = (flags & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED) != 0;
  while (forced && GetOptions().hang_forced_flush != 0) pause();
  sim::Cupti::Get().Flush(forced);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext /*context*/, uint32_t /*stream*/,
                                              size_t* dropped) {
  *dropped = std::exchange(Entry(__func__)->buffers.dropped(), 0);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t* buffer, size_t valid_bytes,
                                       CUpti_Activity** record) {
  if (buffer == nullptr || record == nullptr) return CUPTI_ERROR_INVALID_PARAMETER;
  size_t offset = 0;
  if (*record == nullptr) {
    // Once a buffer is enough to deadlock a client that holds a lock of its own here.
    const std::lock_guard lock(sim::CuptiLock());
  } else {
    offset = static_cast<size_t>(reinterpret_cast<uint8_t*>(*record) - buffer) +
             sim::RecordBytes((*record)->kind);
  }
  if (offset + sizeof(CUpti_ActivityKind) > valid_bytes) return CUPTI_ERROR_MAX_LIMIT_REACHED;
  auto* next = reinterpret_cast<CUpti_Activity*>(buffer + offset);
  const size_t size = sim::RecordBytes(next->kind);
  if (size == 0) return CUPTI_ERROR_INVALID_KIND;
  if (offset + size > valid_bytes) return CUPTI_ERROR_MAX_LIMIT_REACHED;
  *record = next;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiFinalize() {
  if (GetOptions().allow_finalize == 0)
    sim::Violation("cuptiFinalize races the host's other threads");
  sim::Cupti::Get().Finalize();
  return CUPTI_SUCCESS;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
