// The simulated libcupti.so.13.
#include <cupti.h>
#include <unistd.h>

#include <atomic>
#include <bitset>
#include <fstream>
#include <map>
#include <string>
#include <utility>

#include "callback_names.h"
#include "tests/sim/cupti/buffers.h"
#include "tests/sim/driver/device.h"
#include "tests/sim/driver/graphs.h"
#include "tests/sim/driver/options.h"

namespace sim {
namespace {

constexpr size_t kIdLimit = 1024;

// One past the last callback id of the simulated version. Those of 12.8 stand for every 12.x.
uint32_t IdCount(CUpti_CallbackDomain domain) {
  const int64_t version = GetOptions().version;
  switch (domain) {
    case CUPTI_CB_DOMAIN_DRIVER_API:
      return version >= 130100 ? 846 : version >= 130000 ? 807 : 782;
    case CUPTI_CB_DOMAIN_RUNTIME_API:
      return version >= 130200 ? 559 : version >= 130100 ? 550 : version >= 130000 ? 523 : 487;
    case CUPTI_CB_DOMAIN_RESOURCE:
      return version >= 130000 ? CUPTI_CBID_RESOURCE_SIZE : CUPTI_CBID_RESOURCE_GRAPH_NODE_UPDATED;
    case CUPTI_CB_DOMAIN_STATE:
      return version > 18 ? CUPTI_CBID_STATE_SIZE : 0;
    default:
      return 0;
  }
}

const char* NameOf(CUpti_CallbackDomain domain, uint32_t id) {
  static const auto& names = *[] {
    auto* table = new std::array<std::array<const char*, kIdLimit>, CUPTI_CB_DOMAIN_SIZE>{};
    for (const auto& entry : kCallbackNames) table->at(entry.domain).at(entry.id) = entry.name;
    return table;
  }();
  return id < IdCount(domain) ? names[domain][id] : nullptr;
}

class Cupti final : public Tool {
 public:
  static Cupti& Get() {
    static auto& instance = *[] {
      auto* cupti = new Cupti;
      AttachTool(cupti);
      return cupti;
    }();
    return instance;
  }

  void OnDriverReady() override {
    if (GetOptions().devices_only_on_dump == 0) DumpDevices();
  }

  // Only what was enabled is dispatched.
  void OnApi(CUpti_CallbackDomain domain, uint32_t id, CUpti_CallbackData& data) override {
    if (!enabled_callbacks[domain][id].load(std::memory_order_acquire)) return;
    data.functionName = NameOf(domain, id);
    callback(user_data, domain, id, &data);
  }

  void OnOperation(const Operation& operation, Correlation correlation) override {
    const Options& options = GetOptions();
    const std::lock_guard lock(CuptiLock());
    if (!kinds[operation.kind] || (operation.is_unready_query && !all_sync_records)) return;
    if (options.version == 130000 &&
        operation.sync_type == CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_CONTEXT_SYNCHRONIZE) {
      return;
    }
    if (operation.kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) {
      ++kernels_;
      if (options.drop_every > 0 && kernels_ % options.drop_every == 0) {
        ++buffers.dropped();
        return;
      }
      if (options.bad_times_after >= 0 && kernels_ > options.bad_times_after) {
        Operation broken = operation;
        std::swap(broken.start_ns, broken.end_ns);
        if (kernels_ % 2 == 0) broken.start_ns = broken.end_ns = 0;
        return buffers.Append(MakeRecord(broken, correlation));
      }
    }
    buffers.Append(MakeRecord(operation, correlation));
  }

  void OnResource(CUpti_CallbackIdResource id, void* descriptor) override {
    if (!enabled_callbacks[CUPTI_CB_DOMAIN_RESOURCE][id]) return;
    CUpti_ResourceData data{};
    data.resourceDescriptor = descriptor;
    callback(user_data, CUPTI_CB_DOMAIN_RESOURCE, id, &data);
  }

  void OnFatalError() override {
    CUpti_StateData state{};
    state.notification.result = CUPTI_ERROR_OUT_OF_MEMORY;
    state.notification.message = "simulated fatal error";
    if (enabled_callbacks[CUPTI_CB_DOMAIN_STATE][CUPTI_CBID_STATE_FATAL_ERROR]) {
      callback(user_data, CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR, &state);
    }
    Finalize();
  }

  void DumpDevices() {
    const std::lock_guard lock(CuptiLock());
    for (uint32_t id = 0; kinds[CUPTI_ACTIVITY_KIND_DEVICE] && id < GetOptions().devices; ++id) {
      buffers.Append(MakeDeviceRecord(id));
    }
  }

  void Unsubscribe() {
    for (auto& domain : enabled_callbacks) {
      for (std::atomic<bool>& enabled : domain) enabled = false;
    }
    subscribed = false;
  }

  void Finalize() {
    buffers.Deliver(Buffers::Which::kAll);
    const std::lock_guard lock(CuptiLock());
    Unsubscribe();
    kinds.reset();
    buffers.Register(nullptr, nullptr);
  }

  bool subscribed = false;
  CUpti_CallbackFunc callback = nullptr;
  void* user_data = nullptr;
  std::array<std::array<std::atomic<bool>, kIdLimit>, CUPTI_CB_DOMAIN_SIZE> enabled_callbacks{};
  std::bitset<CUPTI_ACTIVITY_KIND_COUNT> kinds;
  bool all_sync_records = true;
  bool has_timestamp_callback = false;
  Buffers buffers;

 private:
  int64_t kernels_ = 0;
};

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
  *timestamp = static_cast<uint64_t>(sim::NowNs() + GetOptions().clock_offset_ns);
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

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc complete) {
  if (request == nullptr || complete == nullptr) return CUPTI_ERROR_INVALID_PARAMETER;
  Entry(__func__)->buffers.Register(request, complete);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc /*clock*/) {
  const Entry cupti(__func__);
  if (std::exchange(cupti->has_timestamp_callback, true) || cupti->kinds.any()) {
    sim::Violation("a timestamp callback was registered again, or after a kind was enabled");
  }
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  const Entry cupti(__func__, kind);
  if (kind == CUPTI_ACTIVITY_KIND_KERNEL) sim::Violation("KERNEL records serialize the GPU");
  if (kind == CUPTI_ACTIVITY_KIND_GRAPH_TRACE)
    sim::Violation("GRAPH_TRACE hides a graph's kernels");
  if (sim::RecordBytes(kind) == 0) return CUPTI_ERROR_INVALID_KIND;
  cupti->kinds.set(kind);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnableAndDump(CUpti_ActivityKind kind) {
  const CUptiResult result = cuptiActivityEnable(kind);
  if (kind == CUPTI_ACTIVITY_KIND_DEVICE) Entry(__func__, kind)->DumpDevices();
  return result;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
  if (sim::RecordBytes(kind) == 0) return CUPTI_ERROR_INVALID_KIND;
  Entry(__func__, kind)->kinds.reset(kind);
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

// There is no pool of device buffers to limit. `bad_times_after` plays one that has run out.
CUptiResult cuptiActivitySetAttribute(CUpti_ActivityAttribute attribute, size_t* size,
                                      void* value) {
  const Entry cupti(__func__, attribute);
  if (size == nullptr || value == nullptr ||
      attribute != CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_POOL_LIMIT) {
    return CUPTI_ERROR_INVALID_PARAMETER;
  }
  return *size >= sizeof(size_t) ? CUPTI_SUCCESS : CUPTI_ERROR_PARAMETER_SIZE_NOT_SUFFICIENT;
}

CUptiResult cuptiActivityFlushAll(uint32_t flags) {
  if (!Entry(__func__, flags)->buffers.registered()) return CUPTI_ERROR_INVALID_OPERATION;
  const bool forced = (flags & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED) != 0;
  while (forced && GetOptions().hang_forced_flush != 0) pause();
  sim::Cupti::Get().buffers.Deliver(forced ? sim::Buffers::Which::kAll
                                           : sim::Buffers::Which::kComplete);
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
