#include "inject/capture/cupti/cupti_library.h"

#include <dlfcn.h>
#include <link.h>

#include "inject/capture/cupti/cupti_search.h"
#include "inject/capture/session/environment.h"

namespace brick::capture {
namespace {

void* OpenFirstCandidate(std::string& error) {
  for (const std::string& candidate : CuptiCandidates()) {
    if (void* handle = dlopen(candidate.c_str(), RTLD_LAZY | RTLD_LOCAL)) return handle;
  }
  const char* reason = dlerror();
  if (!Variable("BRICK_CUPTI").empty() && reason != nullptr) {
    error = std::string("cannot load BRICK_CUPTI: ") + reason;
  } else {
    error = "cannot find libcupti.so.12 or .13: install CUPTI, or set BRICK_CUPTI to its path";
  }
  return nullptr;
}

}  // namespace

std::optional<CuptiLibrary> CuptiLibrary::Load(std::string& error) {
  void* handle = OpenFirstCandidate(error);
  if (handle == nullptr) return std::nullopt;

  CuptiLibrary cupti;
  cupti.handle = handle;
  const char* missing = nullptr;
  const auto optional = [&]<typename Function>(Function*& function, const char* name) {
    function = reinterpret_cast<Function*>(dlsym(handle, name));
  };
  const auto required = [&](auto*& function, const char* name) {
    optional(function, name);
    if (function == nullptr) missing = name;
  };
  decltype(&cuptiGetVersion) get_version = nullptr;
  required(get_version, "cuptiGetVersion");
  required(cupti.subscribe, "cuptiSubscribe");
  required(cupti.enable_callback, "cuptiEnableCallback");
  required(cupti.register_buffers, "cuptiActivityRegisterCallbacks");
  required(cupti.enable_activity, "cuptiActivityEnable");
  required(cupti.flush_all, "cuptiActivityFlushAll");
  required(cupti.next_record, "cuptiActivityGetNextRecord");
  optional(cupti.unsubscribe, "cuptiUnsubscribe");
  optional(cupti.disable_activity, "cuptiActivityDisable");
  optional(cupti.enable_and_dump, "cuptiActivityEnableAndDump");
  optional(cupti.dropped_records, "cuptiActivityGetNumDroppedRecords");
  optional(cupti.graph_node_id, "cuptiGetGraphNodeId");
  optional(cupti.stream_id, "cuptiGetStreamIdEx");
  optional(cupti.timestamp, "cuptiGetTimestamp");
  optional(cupti.result_string, "cuptiGetResultString");
  optional(cupti.enable_all_sync_records, "cuptiActivityEnableAllSyncRecords");
  optional(cupti.enable_event_timestamps, "cuptiActivityEnableCudaEventDeviceTimestamps");
  optional(cupti.enable_hardware_trace, "cuptiActivityEnableHWTrace");
  optional(cupti.flush_period, "cuptiActivityFlushPeriod");
  optional(cupti.configure_migrations, "cuptiActivityConfigureUnifiedMemoryCounter");
  optional(cupti.callback_name, "cuptiGetCallbackName");
  dlerror();  // The host must not find our error there.

  link_map* object = nullptr;
  cupti.path = dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&object)) == 0 ? object->l_name
                                                                                 : "libcupti";
  if (missing != nullptr) {
    error = cupti.path + " is not a usable CUPTI: it lacks " + missing;
  } else if (const CUptiResult result = get_version(&cupti.version); result != CUPTI_SUCCESS) {
    error = "cuptiGetVersion failed with " + cupti.Describe(result) + " in " + cupti.path;
  } else if (cupti.version < kCupti12Point1) {
    error = cupti.path + " is older than CUPTI 12.1: set BRICK_CUPTI to a newer one";
  } else {
    return cupti;
  }
  return std::nullopt;
}

std::string CuptiLibrary::Describe(CUptiResult result) const {
  const char* name = nullptr;
  if (result_string == nullptr || result_string(result, &name) != CUPTI_SUCCESS ||
      name == nullptr) {
    name = "error";
  }
  return std::string(name) + " (" + std::to_string(result) + ")";
}

}  // namespace brick::capture
