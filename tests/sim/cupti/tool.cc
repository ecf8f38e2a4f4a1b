#include "tests/sim/cupti/tool.h"

#include <chrono>
#include <optional>
#include <utility>

#include "callback_names.h"
#include "tests/sim/driver/device.h"
#include "tests/sim/driver/options.h"

namespace sim {

// Those of 12.8 stand for every 12.x.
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

ExternalIds& OwnExternalIds() {
  // Never destroyed, since calls are made after thread-local destructors have run.
  thread_local auto* ids = new ExternalIds;
  return *ids;
}

Cupti& Cupti::Get() {
  static auto& instance = *[] {
    auto* cupti = new Cupti;
    AttachTool(cupti);
    return cupti;
  }();
  return instance;
}

void Cupti::OnDriverReady() {
  is_announcing_driver = true;
  OnResource(CUPTI_CBID_RESOURCE_CU_INIT_FINISHED, nullptr);
  is_announcing_driver = false;
  if (GetOptions().devices_only_on_dump == 0) DumpDevices();
}

// Only what was enabled is dispatched.
void Cupti::OnApi(CUpti_CallbackDomain domain, uint32_t id, CUpti_CallbackData& data) {
  if (records_calls_.load(std::memory_order_relaxed)) RecordCall(domain, id, data);
  if (!enabled_callbacks[domain][id].load(std::memory_order_acquire)) return;
  data.functionName = NameOf(domain, id);
  const InCallback in_callback;
  callback(user_data, domain, id, &data);
}

// A driver call inside a runtime call gets no record.
void Cupti::RecordCall(CUpti_CallbackDomain domain, uint32_t id, const CUpti_CallbackData& data) {
  thread_local int64_t start_ns = 0;
  const bool is_runtime = domain == CUPTI_CB_DOMAIN_RUNTIME_API;
  if (!is_runtime && CurrentCorrelation().runtime != 0) return;
  if (data.callbackSite == CUPTI_API_ENTER) {
    start_ns = NowNs();
    return;
  }
  const auto kind = is_runtime ? CUPTI_ACTIVITY_KIND_RUNTIME : CUPTI_ACTIVITY_KIND_DRIVER;
  const int64_t entered_ns = std::exchange(start_ns, 0);
  const std::lock_guard lock(CuptiLock());
  if (entered_ns == 0 || !kinds_[kind] || unrecorded_calls[domain][id]) return;
  for (const auto& [external_kind, stack] : OwnExternalIds()) {
    if (kinds_[CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION] && !stack.empty())
      buffers.Append(MakeExternalRecord(external_kind, stack.back(), data.correlationId));
  }
  buffers.Append(MakeApiRecord(kind, id, entered_ns, data));
}

bool Cupti::IsWanted(const Operation& operation) const {
  const int64_t version = GetOptions().version;
  if (!kinds_[operation.kind] || (operation.is_unready_query && !all_sync_records)) return false;
  if (operation.kind == CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER)
    return counters[operation.detail];
  // The kinds of overhead that are simulated all exist from 12.4 on.
  if (operation.kind == CUPTI_ACTIVITY_KIND_OVERHEAD) return version >= 22;
  if (operation.repeats_untraced_loop && version / 100 == 1300) return false;
  return version != 130000 ||
         operation.sync_type != CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_CONTEXT_SYNCHRONIZE;
}

// With GRAPH_TRACE, a launch gives one record, from its first node to its last, and they give none.
bool Cupti::FoldIntoGraph(const Operation& operation, Correlation correlation) {
  thread_local std::optional<Operation> graph;
  if (!kinds_[CUPTI_ACTIVITY_KIND_GRAPH_TRACE] || operation.graph_node == 0) return false;
  if (operation.kind != CUPTI_ACTIVITY_KIND_GRAPH_TRACE) {
    if (!graph) graph = operation;
    graph->end_ns = graph->done_ns = std::max(graph->end_ns, operation.end_ns);
  } else if (graph) {
    graph->kind = operation.kind;
    graph->graph_node = operation.graph_node;
    buffers.Append(MakeRecord(*std::exchange(graph, std::nullopt), correlation));
  }
  return true;
}

void Cupti::OnOperation(const Operation& operation, Correlation correlation) {
  const Options& options = GetOptions();
  const std::lock_guard lock(CuptiLock());
  if (FoldIntoGraph(operation, correlation) || !IsWanted(operation)) return;
  if (flusher_ != std::thread::id() && flusher_ != std::this_thread::get_id())
    Violation("CUPTI 13.0.48 can crash in a flush");
  // NVIDIA says only that the ids are wrong.
  if (operation.graph_node != 0 && sessions_ > 1 && options.version < 130101)
    correlation = {0, correlation.innermost + (1 << 24)};
  if (operation.has_no_correlation) correlation = {};
  if (operation.kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) {
    ++kernels_;
    if (options.growing_cost_ns > 0 && options.version < 130401)
      WaitUntil(NowNs() + kernels_ / 1000 * options.growing_cost_ns);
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

void Cupti::OnResource(CUpti_CallbackIdResource id, void* descriptor) {
  if (!enabled_callbacks[CUPTI_CB_DOMAIN_RESOURCE][id]) return;
  CUpti_ResourceData data{};
  data.resourceDescriptor = descriptor;
  const InCallback in_callback;
  callback(user_data, CUPTI_CB_DOMAIN_RESOURCE, id, &data);
}

void Cupti::OnFatalError() {
  CUpti_StateData state{};
  state.notification.result = CUPTI_ERROR_OUT_OF_MEMORY;
  state.notification.message = "simulated fatal error";
  if (enabled_callbacks[CUPTI_CB_DOMAIN_STATE][CUPTI_CBID_STATE_FATAL_ERROR]) {
    callback(user_data, CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR, &state);
  }
  Finalize();
}

bool Cupti::TracesKernels() {
  const std::lock_guard lock(CuptiLock());
  return kinds_[CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL];
}

void Cupti::SetKind(CUpti_ActivityKind kind, bool on) {
  if (kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL && on && !kinds_[kind]) ++sessions_;
  kinds_[kind] = on;
  records_calls_ = kinds_[CUPTI_ACTIVITY_KIND_RUNTIME] || kinds_[CUPTI_ACTIVITY_KIND_DRIVER];
}

void Cupti::DumpDevices() {
  const std::lock_guard lock(CuptiLock());
  for (uint32_t id = 0; kinds_[CUPTI_ACTIVITY_KIND_DEVICE] && id < GetOptions().devices; ++id) {
    buffers.Append(MakeDeviceRecord(id));
  }
}

// NVIDIA does not say when 13.0.48 crashes. Here it does if another thread launches meanwhile.
void Cupti::Flush(bool forced) {
  if (GetOptions().version == 130000) {
    const auto set_flusher = [&](std::thread::id thread) {
      const std::lock_guard lock(CuptiLock());
      flusher_ = thread;
    };
    set_flusher(std::this_thread::get_id());
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    set_flusher({});
  }
  buffers.Deliver(forced ? Buffers::Which::kAll : Buffers::Which::kComplete);
}

void Cupti::Unsubscribe() {
  for (auto& domain : enabled_callbacks) {
    for (std::atomic<bool>& enabled : domain) enabled = false;
  }
  subscribed = false;
}

void Cupti::Finalize() {
  buffers.Deliver(Buffers::Which::kAll);
  const std::lock_guard lock(CuptiLock());
  Unsubscribe();
  kinds_.reset();
  buffers.Register(nullptr, nullptr);
}

}  // namespace sim
