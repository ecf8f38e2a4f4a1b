// The simulated CUPTI's state, and what it does with the driver's events.
#pragma once

#include <cupti.h>

#include <array>
#include <atomic>
#include <bitset>
#include <map>
#include <thread>
#include <vector>

#include "tests/sim/cupti/buffers.h"

namespace sim {

inline constexpr size_t kIdLimit = 1024;

// One past the last callback id of the simulated version.
uint32_t IdCount(CUpti_CallbackDomain domain);
const char* NameOf(CUpti_CallbackDomain domain, uint32_t id);

// This thread's stacks.
using ExternalIds = std::map<CUpti_ExternalCorrelationKind, std::vector<uint64_t>>;
ExternalIds& OwnExternalIds();

class Cupti final : public Tool {
 public:
  static Cupti& Get();

  void OnDriverReady() override;
  void OnApi(CUpti_CallbackDomain domain, uint32_t id, CUpti_CallbackData& data) override;
  void OnOperation(const Operation& operation, Correlation correlation) override;
  void OnResource(CUpti_CallbackIdResource id, void* descriptor) override;
  void OnFatalError() override;
  bool TracesKernels() override;

  void SetKind(CUpti_ActivityKind kind, bool on);  // It needs CuptiLock.
  void DumpDevices();
  void Flush(bool forced);
  void Unsubscribe();
  void Finalize();

  bool subscribed = false;
  CUpti_CallbackFunc callback = nullptr;
  void* user_data = nullptr;
  std::array<std::array<std::atomic<bool>, kIdLimit>, CUPTI_CB_DOMAIN_SIZE> enabled_callbacks{};
  std::array<std::bitset<kIdLimit>, CUPTI_CB_DOMAIN_SIZE> unrecorded_calls;
  std::bitset<CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_COUNT> counters;
  bool is_announcing_driver = false;  // It has started, and has no context yet.
  bool all_sync_records = true;
  Buffers buffers;

 private:
  void RecordCall(CUpti_CallbackDomain domain, uint32_t id, const CUpti_CallbackData& data);
  bool FoldIntoGraph(const Operation& operation, Correlation correlation);
  bool IsWanted(const Operation& operation) const;

  std::bitset<128> kinds_;
  std::atomic<bool> records_calls_ = false;
  int64_t kernels_ = 0;
  int sessions_ = 0;  // How often kernel tracing has been turned on.
  std::thread::id flusher_;
};

}  // namespace sim
