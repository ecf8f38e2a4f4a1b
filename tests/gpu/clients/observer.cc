#include "observer.h"

#include <cupti.h>

#include <array>
#include <atomic>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <set>
#include <string>
#include <vector>

namespace probe {
namespace {

constexpr size_t kBufferBytes = 128 << 10;
constexpr CUpti_CallbackId kCallbackIdLimit = 1024;
constexpr std::array kKindNames = {"runtime call", "driver call", "module loaded",
                                   "node created", "node cloned", "node destroyed",
                                   "kernel",       "device"};

struct State {
  std::mutex mutex;
  std::vector<Event> events;
  std::set<std::string> names;
  std::set<uint8_t*> lent;  // By the first client.
  Counts counts{};
  std::atomic<uint32_t> last_correlation = 0;
  bool was_injected = false;
  bool has_second_client = false;
};

State& GetState() {
  static auto& state = *new State;
  return state;
}

void Add(Event event) {
  State& state = GetState();
  const std::lock_guard lock(state.mutex);
  if (event.kind == Kind::kKernel) {
    ++state.counts.kernels;
    if (!event.is_timed) ++state.counts.untimed_kernels;
  }
  if (!GetSettings().keeps_events) return;
  event.name = state.names.insert(event.name != nullptr ? event.name : "").first->c_str();
  state.events.push_back(event);
}

void OnResource(CUpti_CallbackId id, const CUpti_ResourceData& resource) {
  if (id == CUPTI_CBID_RESOURCE_MODULE_LOADED) return Add({.kind = Kind::kModuleLoaded});
  Event event{.kind = id == CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED  ? Kind::kNodeCreated
                      : id == CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED ? Kind::kNodeCloned
                                                                   : Kind::kNodeDestroyed};
  const auto* graph = static_cast<const CUpti_GraphData*>(resource.resourceDescriptor);
  if (graph != nullptr && graph->node != nullptr) cuptiGetGraphNodeId(graph->node, &event.node);
  Add(event);
}

void OnCallback(void* /*user*/, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                const void* data) {
  if (domain == CUPTI_CB_DOMAIN_RESOURCE)
    return OnResource(id, *static_cast<const CUpti_ResourceData*>(data));
  const auto& call = *static_cast<const CUpti_CallbackData*>(data);
  const bool is_driver = domain == CUPTI_CB_DOMAIN_DRIVER_API;
  if (call.callbackSite == CUPTI_API_ENTER) {
    GetState().last_correlation = call.correlationId;
    Add({.kind = is_driver ? Kind::kDriverCall : Kind::kRuntimeCall,
         .name = call.functionName,
         .callback_id = id,
         .correlation = call.correlationId});
  } else if (is_driver && GetSettings().after_launch != nullptr) {
    if (id == CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel)
      GetSettings().after_launch(static_cast<const cuLaunchKernel_params*>(call.functionParams)->f);
    if (id == CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx) {
      GetSettings().after_launch(
          static_cast<const cuLaunchKernelEx_params*>(call.functionParams)->f);
    }
  }
}

// Records only grow at their ends, so the oldest layout fits every version.
void OnRecord(const CUpti_Activity& record) {
  if (record.kind == CUPTI_ACTIVITY_KIND_DEVICE) Add({.kind = Kind::kDevice});
  if (record.kind != CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) return;
  const auto& kernel = reinterpret_cast<const CUpti_ActivityKernel9&>(record);
  Add({.kind = Kind::kKernel,
       .name = kernel.name,
       .correlation = kernel.correlationId,
       .node = kernel.graphNodeId,
       .is_timed = kernel.end != 0 && kernel.end >= kernel.start,
       .grid_x = kernel.gridX,
       .grid_y = kernel.gridY,
       .grid_z = kernel.gridZ});
}

template <bool kIsSecond>
void Lend(uint8_t** buffer, size_t* size, size_t* max_records) {
  *buffer = static_cast<uint8_t*>(std::malloc(kBufferBytes));
  *size = kBufferBytes;
  *max_records = 0;
  const std::lock_guard lock(GetState().mutex);
  if (!kIsSecond) GetState().lent.insert(*buffer);
}

void TakeBack(CUcontext /*context*/, uint32_t /*stream*/, uint8_t* buffer, size_t /*size*/,
              size_t used) {
  for (CUpti_Activity* record = nullptr;
       used > 0 && cuptiActivityGetNextRecord(buffer, used, &record) == CUPTI_SUCCESS;) {
    OnRecord(*record);
  }
  State& state = GetState();
  const std::lock_guard lock(state.mutex);
  if (state.lent.erase(buffer) == 0) return;
  if (state.has_second_client) ++state.counts.returned_to_lender;
  std::free(buffer);
}

// It frees nothing, since the buffer may be brick's.
void TakeBackAsSecond(CUcontext /*context*/, uint32_t /*stream*/, uint8_t* buffer, size_t /*size*/,
                      size_t /*used*/) {
  const std::lock_guard lock(GetState().mutex);
  if (GetState().lent.erase(buffer) > 0) ++GetState().counts.given_to_second;
}

void Require(const char* call, CUptiResult result) {
  if (result == CUPTI_SUCCESS) return;
  std::fprintf(stderr, "%s failed with CUPTI error %d\n", call, result);
  std::_Exit(1);
}

void Start() {
  CUpti_SubscriberHandle subscriber = nullptr;
  Require("cuptiSubscribe", cuptiSubscribe(&subscriber, OnCallback, nullptr));
  Require("cuptiActivityRegisterCallbacks", cuptiActivityRegisterCallbacks(Lend<false>, TakeBack));
  for (const auto domain : {CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_CB_DOMAIN_RUNTIME_API}) {
    const char* name = nullptr;
    for (CUpti_CallbackId id = 1; id < kCallbackIdLimit; ++id) {
      if (cuptiGetCallbackName(domain, id, &name) == CUPTI_SUCCESS)
        cuptiEnableCallback(1, subscriber, domain, id);
    }
  }
  for (const auto id :
       {CUPTI_CBID_RESOURCE_MODULE_LOADED, CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED,
        CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED, CUPTI_CBID_RESOURCE_GRAPHNODE_DESTROY_STARTING}) {
    Require("cuptiEnableCallback",
            cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE, id));
  }
  Require("cuptiActivityEnable", cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL));
  if (GetSettings().kernels_only) return;
  for (const auto kind :
       {CUPTI_ACTIVITY_KIND_DEVICE, CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMCPY2,
        CUPTI_ACTIVITY_KIND_MEMSET, CUPTI_ACTIVITY_KIND_SYNCHRONIZATION,
        CUPTI_ACTIVITY_KIND_MEMORY2, CUPTI_ACTIVITY_KIND_MEMORY_POOL}) {
    cuptiActivityEnable(kind);
  }
}

}  // namespace

Settings& GetSettings() {
  static constinit Settings settings;
  return settings;
}

bool WasInjected() { return GetState().was_injected; }

Counts GetCounts() {
  const std::lock_guard lock(GetState().mutex);
  GetState().counts.last_correlation = GetState().last_correlation;
  return GetState().counts;
}

Events TakeEvents() {
  if (!WasInjected()) return {};
  Require("cuptiActivityFlushAll", cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED));
  const std::lock_guard lock(GetState().mutex);
  // Earlier results stay valid.
  static auto& batches = *new std::vector<std::vector<Event>>;
  std::vector<Event>& events = batches.emplace_back();
  events.swap(GetState().events);
  for (const Event& event : events) {
    std::fprintf(stderr, "%s %s callback=%u correlation=%u node=%" PRIx64 " timed=%d\n",
                 kKindNames.at(static_cast<size_t>(event.kind)), event.name, event.callback_id,
                 event.correlation, event.node, event.is_timed ? 1 : 0);
  }
  std::fputs("--\n", stderr);
  return {events.data(), events.size()};
}

int Flush() { return cuptiActivityFlushAll(0); }

int DumpDevices() { return cuptiActivityEnableAndDump(CUPTI_ACTIVITY_KIND_DEVICE); }

int LimitDeviceBuffers(size_t count) {
  size_t size = sizeof(count);
  return cuptiActivitySetAttribute(CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_POOL_LIMIT, &size, &count);
}

int RegisterSecondClient() {
  {
    const std::lock_guard lock(GetState().mutex);
    GetState().has_second_client = true;
  }
  return cuptiActivityRegisterCallbacks(Lend<true>, TakeBackAsSecond);
}

}  // namespace probe

extern "C" int InitializeInjection() {
  if (!probe::WasInjected()) {
    probe::GetState().was_injected = true;
    probe::Start();
    if (probe::GetSettings().in_injection != nullptr) probe::GetSettings().in_injection();
  }
  return probe::GetSettings().injection_result;
}
