// The functions of libcupti that are used. It is never linked, only opened.
#pragma once

#include <cupti.h>

#include <optional>
#include <string>

namespace brick::capture {

// Values of cuptiGetVersion.
inline constexpr uint32_t kCupti12Point1 = 18;
inline constexpr uint32_t kCupti12Point4 = 22;
inline constexpr uint32_t kCupti12Point8 = 26;
inline constexpr uint32_t kCupti13Point1 = 130100;

struct CuptiLibrary {
  // Returns nothing and sets `error` on failure. CUPTI 13.2 crashes on any call in a process with
  // no driver, so only InitializeInjection may call this.
  static std::optional<CuptiLibrary> Load(std::string& error);

  // "CUPTI_ERROR_NOT_INITIALIZED (15)".
  std::string Describe(CUptiResult result) const;

  void* handle = nullptr;
  std::string path;
  uint32_t version = 0;

  decltype(&cuptiSubscribe) subscribe = nullptr;
  decltype(&cuptiEnableCallback) enable_callback = nullptr;
  decltype(&cuptiActivityRegisterCallbacks) register_buffers = nullptr;
  decltype(&cuptiActivityEnable) enable_activity = nullptr;
  decltype(&cuptiActivityFlushAll) flush_all = nullptr;
  decltype(&cuptiActivityGetNextRecord) next_record = nullptr;

  // These may be null.
  decltype(&cuptiUnsubscribe) unsubscribe = nullptr;
  decltype(&cuptiActivityDisable) disable_activity = nullptr;
  decltype(&cuptiActivityEnable) enable_and_dump = nullptr;
  decltype(&cuptiActivityGetNumDroppedRecords) dropped_records = nullptr;
  decltype(&cuptiGetGraphNodeId) graph_node_id = nullptr;
  decltype(&cuptiGetStreamIdEx) stream_id = nullptr;
  decltype(&cuptiGetTimestamp) timestamp = nullptr;
  decltype(&cuptiGetResultString) result_string = nullptr;
  decltype(&cuptiGetCallbackName) callback_name = nullptr;
  decltype(&cuptiActivityFlushPeriod) flush_period = nullptr;
  decltype(&cuptiActivityConfigureUnifiedMemoryCounter) configure_migrations = nullptr;
  CUptiResult (*enable_event_timestamps)(uint8_t) = nullptr;
  CUptiResult (*enable_hardware_trace)(uint8_t) = nullptr;
  CUptiResult (*enable_all_sync_records)(uint8_t) = nullptr;
};

}  // namespace brick::capture
