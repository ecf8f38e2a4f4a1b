#include "inject/capture/cupti/tracing_switch.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "inject/capture/cupti/api_index.h"
#include "inject/capture/cupti/graph_callbacks.h"
#include "inject/capture/cupti/launch_parameters.h"
#include "inject/capture/cupti/newer_records.h"
#include "inject/capture/cupti/program_client.h"
#include "inject/capture/session/guest.h"
#include "inject/ring/apis.h"

namespace brick::capture {
namespace {

static_assert(int{ring::kDriver} == CUPTI_CB_DOMAIN_DRIVER_API);
static_assert(int{ring::kRuntime} == CUPTI_CB_DOMAIN_RUNTIME_API);

// These stay on in a pause: what a program allocates then still counts in its peak.
constexpr std::array kMemoryKinds = {CUPTI_ACTIVITY_KIND_MEMORY2, CUPTI_ACTIVITY_KIND_MEMORY_POOL};

// Calls that are not recorded are watched for failures, except those with these words. Frameworks
// make several of them for each launch, and a refusal is one of their normal answers.
constexpr auto kQuestions = std::to_array<std::string_view>(
    {"Get", "Query", "Peek", "IsCapturing", "Occupancy", "CallConfiguration", "Current",
     "CanAccess", "ExchangeStreamCaptureMode", "__cuda"});
// These have such a word, and fail only by mistake.
constexpr auto kLookups =
    std::to_array<std::string_view>({"GetSymbol", "GetGlobal", "GetManaged", "GetDeviceProperties",
                                     "HostGetDevicePointer", "MemGetInfo", "IpcGet"});

}  // namespace

TracingSwitch::TracingSwitch(Session& session, const CuptiLibrary& cupti,
                             Subscription& subscription, OnRefusal on_refusal)
    : session_(session),
      cupti_(cupti),
      defects_(cupti.version),
      subscription_(subscription),
      on_refusal_(std::move(on_refusal)) {}

void TracingSwitch::EnableConstant() {
  const auto enable = [&](CUpti_CallbackDomain domain, CUpti_CallbackId id) {
    subscription_.Enable(Subscription::kBrick, true, domain, id);
  };
  SetCalls(/*pausable=*/false);
  for (const CUpti_CallbackId id : kGraphResourceCallbacks) enable(CUPTI_CB_DOMAIN_RESOURCE, id);
  enable(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_MODULE_LOADED);
  enable(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING);
  enable(kStateDomain, kFatalError);
  if (session_.settings().hardware_trace)
    enable(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CU_INIT_FINISHED);
  if (session_.settings().duty.is_on() && defects_.later_sessions_mislabel_graphs) {
    Say(std::string(defects_.disabling_kernels_deadlocks
                        ? "CUPTI 13.0.48 can deadlock when its kernel records are switched off"
                        : "CUPTI before 13.1 Update 1 mislabels graphs once its kernel records "
                          "have been off") +
        ", so they stay on between the windows of BRICK_DUTY, which then saves only the cost of "
        "brick's callbacks, and space in the file");
  }
}

void TracingSwitch::UseHardwareTrace() const {
  if (cupti_.enable_hardware_trace == nullptr)
    return Say("BRICK_HARDWARE_TRACE needs CUPTI 12.8 or newer; tracing as usual");
  if (const CUptiResult result = cupti_.enable_hardware_trace(1); result != CUPTI_SUCCESS) {
    return Say(
        "BRICK_HARDWARE_TRACE needs a Blackwell GPU with no MIG, vGPU or WSL, and CUPTI refused it "
        "with " +
        cupti_.Describe(result) + "; tracing as usual");
  }
  if (defects_.hardware_trace_leaks)
    Say("before CUPTI 13.4 Update 1, the hardware trace leaks about 100 bytes a kernel, and can "
        "crash");
}

// Records are on whenever calls are, so that a launch on another thread never looks unanswered.
void TracingSwitch::Follow(bool capturing) {
  const bool is_aside = session_.is_aside();
  if (!is_aside && !std::exchange(has_records_, true)) {
    cupti_.enable_activity(CUPTI_ACTIVITY_KIND_DEVICE);
    for (const CUpti_ActivityKind kind : kMemoryKinds) cupti_.enable_activity(kind);
    // A loop that polls an event would otherwise write a record for each poll.
    if (cupti_.enable_all_sync_records != nullptr) cupti_.enable_all_sync_records(0);
    if (cupti_.enable_event_timestamps != nullptr) cupti_.enable_event_timestamps(0);
  }
  const bool is_on = !session_.is_quiet();
  if (is_on) {
    EnableWork();
    EnableOthers();
  }
  SetCalls(/*pausable=*/true, /*but_launches=*/capturing);
  SetWatchedCalls(is_on);
  if (is_on) return;
  if (is_aside) {
    if (!was_handed_over_ && (traces_work_ || was_interrupted_)) has_ended_first_session_ = true;
    was_interrupted_ = was_handed_over_ = true;
    WarnIfTheirGraphsAreSpoilt();
    return DisableKinds();
  }
  for (const CUpti_ActivityKind kind : OtherKinds()) Disable(kind);
  // Where a pause would spoil later records, work stays traced, and the relay leaves it out. A
  // duty cycle goes on for good, so graphs may yet come.
  const bool would_spoil_graphs =
      defects_.later_sessions_mislabel_graphs && (has_graphs_ || !session_.paused());
  if (MustTraceInAPause()) {
    EnableWork();
  } else if (!defects_.disabling_kernels_deadlocks && !would_spoil_graphs) {
    DisableWork();
  }
}

void TracingSwitch::NoteGraph(bool has_conditional_nodes) {
  if (has_conditional_nodes) has_conditional_nodes_ = true;
  has_graphs_ = true;
  Guarded([&] { WarnIfTheirGraphsAreSpoilt(); });
}

// Kernels cannot stay traced across a handover: the program's client may set CUPTI's clock, which
// must be done with no kind enabled.
void TracingSwitch::WarnIfTheirGraphsAreSpoilt() {
  if (defects_.later_sessions_mislabel_graphs && has_graphs_ && has_ended_first_session_ &&
      session_.is_aside() && !has_warned_of_graphs_.exchange(true)) {
    Say("the program's own profiler traces after brick, so this CUPTI may join graph kernels to "
        "the "
        "wrong launches in its trace. To avoid that, use CUPTI 13.1 Update 1 or "
        "BRICK_START=paused");
  }
}

void TracingSwitch::EnableWork() {
  if (std::exchange(traces_work_, true)) return;
  for (const CUpti_ActivityKind kind : WorkKinds()) {
    const CUptiResult result = cupti_.enable_activity(kind);
    if (result == CUPTI_SUCCESS) continue;
    if (kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) return on_refusal_(result);
    if (kind == CUPTI_ACTIVITY_KIND_GRAPH_TRACE) {
      Say("BRICK_GRAPHS=whole has no effect, as CUPTI refused it with " + cupti_.Describe(result));
      continue;
    }
    session_.WriteControl(
        ring::Problem{.costs_events = 1},
        "copies or memsets are missing, as CUPTI refused them with " + cupti_.Describe(result));
  }
  const ring::Defects spoilt{
      .time_ns = ring::RealtimeNs(),
      .graph_launches = defects_.later_sessions_mislabel_graphs && was_interrupted_,
      .graph_loops = MustTraceInAPause() && was_handed_over_};
  if (spoilt.graph_launches || spoilt.graph_loops) session_.WriteControl(spoilt);
}

void TracingSwitch::DisableWork() {
  if (!std::exchange(traces_work_, false)) return;
  was_interrupted_ = true;
  for (const CUpti_ActivityKind kind : WorkKinds()) {
    if (kind != CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL || !defects_.disabling_kernels_deadlocks)
      Disable(kind);
  }
}

void TracingSwitch::EnableOthers() {
  if (has_managed_memory_ && !traces_migrations_) TraceMigrations();
  for (const CUpti_ActivityKind kind : OtherKinds()) cupti_.enable_activity(kind);
}

// KERNEL would serialize the GPU. GRAPH_TRACE takes the place of the records of a graph's nodes.
std::vector<CUpti_ActivityKind> TracingSwitch::WorkKinds() const {
  std::vector kinds = {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY,
                       CUPTI_ACTIVITY_KIND_MEMCPY2, CUPTI_ACTIVITY_KIND_MEMSET};
  if (session_.settings().whole_graphs) kinds.push_back(CUPTI_ACTIVITY_KIND_GRAPH_TRACE);
  return kinds;
}

std::vector<CUpti_ActivityKind> TracingSwitch::OtherKinds() const {
  std::vector kinds = {CUPTI_ACTIVITY_KIND_OVERHEAD};
  if (uses_sync_records()) {
    kinds.push_back(CUPTI_ACTIVITY_KIND_SYNCHRONIZATION);
    // From 12.8 on, these records are timed on the device unless CUPTI can be told not to.
    if (cupti_.version < kCupti12Point8 || cupti_.enable_event_timestamps != nullptr)
      kinds.push_back(CUPTI_ACTIVITY_KIND_CUDA_EVENT);
  }
  if (cupti_.version >= kCupti13Point1)
    kinds.insert(kinds.end(), {HostLaunchActivity::kKind, GraphHostNodeActivity::kKind});
  if (traces_migrations_) kinds.push_back(CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER);
  return kinds;
}

void TracingSwitch::TraceMigrations() {
  std::vector<CUpti_ActivityUnifiedMemoryCounterConfig> counters;
  const auto add = [&](CUpti_ActivityUnifiedMemoryCounterKind kind) {
    counters.push_back(
        {CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_SCOPE_PROCESS_ALL_DEVICES, kind, 0, 1});
  };
  add(CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD);
  add(CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH);
  add(CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOD);
  if (session_.settings().page_faults) {
    add(CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_GPU_PAGE_FAULT);
    add(CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_CPU_PAGE_FAULT_COUNT);
  }
  CUptiResult result = CUPTI_ERROR_API_NOT_IMPLEMENTED;
  if (cupti_.configure_migrations != nullptr)
    result = cupti_.configure_migrations(counters.data(), static_cast<uint32_t>(counters.size()));
  if (result == CUPTI_SUCCESS)
    result = cupti_.enable_activity(CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER);
  traces_migrations_ = result == CUPTI_SUCCESS;
  if (traces_migrations_) return;
  session_.WriteControl(ring::Problem{},
                        "migrations of managed memory are missing, as CUPTI refused them with " +
                            cupti_.Describe(result));
}

void TracingSwitch::Disable(CUpti_ActivityKind kind) const {
  if (cupti_.disable_activity != nullptr && !program_client::HasEnabled(kind))
    cupti_.disable_activity(kind);
}

void TracingSwitch::DisableKinds() {
  if (!std::exchange(has_records_, false)) return;
  DisableWork();
  for (const CUpti_ActivityKind kind : OtherKinds()) Disable(kind);
  for (const CUpti_ActivityKind kind : kMemoryKinds) Disable(kind);
  Disable(CUPTI_ACTIVITY_KIND_DEVICE);
  // CUPTI's default.
  if (cupti_.enable_all_sync_records != nullptr) cupti_.enable_all_sync_records(1);
}

// Failures are expected: an older CUPTI lacks the newest ids.
void TracingSwitch::SetCalls(bool pausable, bool but_launches) {
  for (const ring::Api& api : ring::kApis) {
    if (ring::IsOffInAPause(api.effect) != pausable) continue;
    for (const uint16_t id : api.callback_ids) {
      if (id == 0) continue;
      const auto domain = static_cast<CUpti_CallbackDomain>(api.domain);
      const bool stays_on =
          but_launches && api.domain == ring::kDriver && FormOf(domain, id) != LaunchForm::kNone;
      subscription_.Enable(Subscription::kBrick, !session_.Mutes(api) || stays_on, domain, id);
    }
  }
}

void TracingSwitch::SetWatchedCalls(bool on) {
  if (cupti_.callback_name == nullptr) return;
  for (const auto domain : {CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_CB_DOMAIN_RUNTIME_API}) {
    for (CUpti_CallbackId id = 1; id < kCallbackIdLimit; ++id) {
      const char* name = nullptr;
      if (kApiIndex[domain - 1][id] != kNoApi ||
          cupti_.callback_name(domain, id, &name) != CUPTI_SUCCESS || name == nullptr) {
        continue;
      }
      const auto is_in_name = [&](std::string_view word) {
        return std::string_view(name).find(word) != std::string_view::npos;
      };
      if (std::ranges::none_of(kQuestions, is_in_name) ||
          std::ranges::any_of(kLookups, is_in_name)) {
        subscription_.Enable(Subscription::kBrick, on, domain, id);
      }
    }
  }
}

}  // namespace brick::capture
