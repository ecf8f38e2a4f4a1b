#include "collector/analysis/summary/failure_harm.h"

#include <absl/strings/match.h>

#include <algorithm>
#include <array>

namespace brick {
namespace {

// The runtime and the driver give these errors the same numbers.
constexpr int64_t kOutOfMemory = 2;
// An uncorrectable memory or link error, or a kernel that faulted.
constexpr std::array kStickyErrors = {214, 220, 700, 702, 710, 714, 715, 716, 717, 718, 719};

struct ExpectedError {
  int64_t code;
  absl::string_view in_call;  // A part of the call's name.
};

constexpr auto kExpectedErrors = std::to_array<ExpectedError>({
    // NOT_FOUND: XLA probes for constants that it has removed from a module.
    {500, "GetGlobal"},
    // NO_BINARY_FOR_GPU: NCCL asks about all its kernels, some of which are for other GPUs only.
    {209, "LibraryGetKernel"},
    // PyTorch and llama.cpp switch peer access without asking whether it is on.
    {704, "EnablePeerAccess"},
    {705, "DisablePeerAccess"},
    // llama.cpp tries to update a graph, and instantiates it again if it has changed too much.
    {910, "GraphExecUpdate"},
    // Libraries register a buffer that may be registered already.
    {712, "HostRegister"},
    // Static destructors free things after the runtime has shut down.
    {4, "Free"},
    {4, "Destroy"},
    {4, "Unload"},
});

}  // namespace

Harm HarmOf(absl::string_view call, int64_t code) {
  if (std::ranges::count(kStickyErrors, code) > 0) return Harm::kFatal;
  if (std::ranges::any_of(kExpectedErrors, [&](const ExpectedError& error) {
        return error.code == code && absl::StrContains(call, error.in_call);
      }))
    return Harm::kExpected;
  if (StartsWork(KindOfCall(call))) return Harm::kLostWork;
  return code == kOutOfMemory ? Harm::kNoMemory : Harm::kOther;
}

absl::string_view NameOf(Harm harm) {
  constexpr std::array kNames = {"fatal", "lost_work", "no_memory", "other", "expected"};
  return kNames[static_cast<size_t>(harm)];
}

void SortByHarm(v1::Report& report) {
  std::stable_sort(report.mutable_failures()->pointer_begin(),
                   report.mutable_failures()->pointer_end(),
                   [](const auto* a, const auto* b) { return HarmOf(*a) < HarmOf(*b); });
}

}  // namespace brick
