#include "inject/capture/nvtx/torch_allocator.h"

#include <dlfcn.h>

#include <array>
#include <atomic>

#include "inject/capture/cupti/symbol_redirect.h"
#include "inject/capture/session/guest.h"
#include "inject/capture/session/thread_recorder.h"
#include "inject/capture/stacks/objects.h"

namespace brick::capture {
namespace {

// The names hold the functions' whole signatures, so a version that changes one is left alone.
constexpr const char* kReportUsage = "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE";
constexpr const char* kReportFailure = "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE";

// c10::Device, in the register that it is passed in: its type, and above that its index.
using TorchDevice = uint64_t;
constexpr uint8_t kTorchCuda = 1;

constinit std::atomic<void (*)(void*, int64_t, size_t, size_t, TorchDevice)> report_usage = nullptr;
constinit std::atomic<void (*)(int64_t, size_t, size_t, TorchDevice)> report_failure = nullptr;

void RecordChange(void* address, int64_t bytes, size_t allocated, size_t reserved,
                  TorchDevice device) {
  static constinit std::atomic<uint64_t> last_order = 0;
  if (static_cast<uint8_t>(device) != kTorchCuda || Session::Running() == nullptr) return;
  ThreadRecorder::With([&](ThreadRecorder& thread) {
    thread.RecordTensorChange({.order = ++last_order,
                               .address = reinterpret_cast<uintptr_t>(address),
                               .bytes = bytes,
                               .allocated_bytes = allocated,
                               .reserved_bytes = reserved,
                               .device = static_cast<uint8_t>(device >> 8)});
  });
}

void OnUsage(void* address, int64_t bytes, size_t allocated, size_t reserved, TorchDevice device) {
  if (address != nullptr) RecordChange(address, bytes, allocated, reserved, device);
  report_usage.load()(address, bytes, allocated, reserved, device);
}

void OnFailure(int64_t bytes, size_t allocated, size_t reserved, TorchDevice device) {
  RecordChange(nullptr, bytes, allocated, reserved, device);
  report_failure.load()(bytes, allocated, reserved, device);
}

}  // namespace

void WatchTorchAllocator(Session& session) {
  const Undisturbed undisturbed;
  static constinit std::atomic<bool> was_called = false;
  if (was_called.exchange(true)) return;
  void* library = OpenLoaded(kReportUsage, "libc10.so");
  void* usage = library != nullptr ? dlsym(library, kReportUsage) : nullptr;
  void* failure = library != nullptr ? dlsym(library, kReportFailure) : nullptr;
  dlerror();  // The host must not find our error there.
  report_usage = reinterpret_cast<decltype(report_usage)::value_type>(usage);
  report_failure = reinterpret_cast<decltype(report_failure)::value_type>(failure);
  if (usage == nullptr ||
      !RedirectSymbols(std::array{Redirect{usage, reinterpret_cast<void*>(OnUsage)},
                                  Redirect{failure, reinterpret_cast<void*>(OnFailure)}}))
    session.WriteControl(ring::Problem{}, "PyTorch's allocator could not be followed");
}

}  // namespace brick::capture
