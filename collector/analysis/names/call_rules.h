// What a CUDA call does, by its name.
#pragma once

#include <absl/strings/string_view.h>

#include <cstdint>

namespace brick {

enum class CallKind : uint8_t {
  kOther,
  kKernelLaunch,
  kGraphLaunch,
  kTransfer,
  kSynchronize,  // It blocks. Queries and stream waits do not.
  kAllocation,
  kRelease,  // It waits for the device.
  kLoad,     // Of code, or its compilation.
  kGraphSetup,
  kReset,
  kBeginCapture,
  kEndCapture,
  kHostFunction,  // It queues one.
  // The rest are no calls, but what CUPTI reports of a thread's time.
  kHostFunctionRun,
  kQueueFull,
  kProfilerOverhead,
};

CallKind KindOfCall(absl::string_view name);

// Whether the call returns only once all streams of the device have finished.
bool WaitsForAllStreams(absl::string_view name);

inline bool StartsWork(CallKind kind) {
  return kind == CallKind::kKernelLaunch || kind == CallKind::kGraphLaunch ||
         kind == CallKind::kTransfer;
}

}  // namespace brick
