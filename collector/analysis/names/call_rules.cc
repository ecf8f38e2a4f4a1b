#include "collector/analysis/names/call_rules.h"

#include <absl/strings/match.h>

#include <array>
#include <utility>

namespace brick {
namespace {

// The first whose text is in the name.
constexpr auto kCallRules = std::to_array<std::pair<absl::string_view, CallKind>>({
    {"GraphLaunch", CallKind::kGraphLaunch},
    {"ScheduleLaunch", CallKind::kGraphLaunch},
    {"BeginCapture", CallKind::kBeginCapture},
    {"EndCapture", CallKind::kEndCapture},
    {"Graph", CallKind::kGraphSetup},
    {"DeviceReset", CallKind::kReset},
    {"PrimaryCtxReset", CallKind::kReset},
    {"HostFunc", CallKind::kHostFunction},
    {"AddCallback", CallKind::kHostFunction},
    {"Host Function", CallKind::kHostFunctionRun},
    {"Command Buffer Full", CallKind::kQueueFull},
    {"Instrumentation", CallKind::kProfilerOverhead},
    {"CUPTI", CallKind::kProfilerOverhead},
    {"Activity Buffer Request", CallKind::kProfilerOverhead},
    {"Driver Compiler", CallKind::kLoad},
    {"Launch", CallKind::kKernelLaunch},
    {"Memcpy", CallKind::kTransfer},
    {"Memset", CallKind::kTransfer},
    {"Synchronize", CallKind::kSynchronize},
    {"FreeAsync", CallKind::kAllocation},
    {"Free", CallKind::kRelease},
    {"Malloc", CallKind::kAllocation},
    {"Alloc", CallKind::kAllocation},
    {"HostRegister", CallKind::kAllocation},
    {"HostUnregister", CallKind::kAllocation},
    {"cuMemCreate", CallKind::kAllocation},
    {"cuMemMap", CallKind::kAllocation},
    {"cuMemUnmap", CallKind::kAllocation},
    {"cuMemSetAccess", CallKind::kAllocation},
    {"cuMemRelease", CallKind::kAllocation},
    {"LoadingMode", CallKind::kOther},
    {"Load", CallKind::kLoad},
    {"cuLink", CallKind::kLoad},
    {"GetFunction", CallKind::kLoad},
    {"GetKernel", CallKind::kLoad},
    {"JIT", CallKind::kLoad},
});

}  // namespace

CallKind KindOfCall(absl::string_view name) {
  for (const auto& [text, kind] : kCallRules) {
    if (absl::StrContains(name, text)) return kind;
  }
  return CallKind::kOther;
}

bool WaitsForAllStreams(absl::string_view name) {
  return name == "cudaDeviceSynchronize" || name == "cuCtxSynchronize";
}

}  // namespace brick
