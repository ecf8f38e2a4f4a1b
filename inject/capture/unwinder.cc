#include "inject/capture/unwinder.h"

#include <dlfcn.h>
#include <unwind.h>

#include <algorithm>
#include <atomic>

#include "inject/capture/guest.h"

namespace brick::capture {
namespace {

using Backtrace = int (*)(void** addresses, int size);
constinit std::atomic<Backtrace> libunwind_backtrace = nullptr;

_Unwind_Reason_Code AddFrame(_Unwind_Context* frame, void* room) {
  auto& rest = *static_cast<std::span<void*>*>(room);
  if (rest.empty() || _Unwind_GetIP(frame) == 0) return _URC_END_OF_STACK;
  rest.front() =
      reinterpret_cast<void*>(_Unwind_GetIP(frame));  // NOLINT(performance-no-int-to-ptr)
  rest = rest.subspan(1);
  return _URC_NO_REASON;
}

}  // namespace

void LoadUnwinder() {
  // libunwind takes a lock as a thread ends, later than ThreadSanitizer allows.
  const bool is_safe = dlsym(RTLD_DEFAULT, "__tsan_init") == nullptr;
  if (void* library = is_safe ? dlopen("libunwind.so.8", RTLD_LAZY | RTLD_LOCAL) : nullptr) {
    libunwind_backtrace = reinterpret_cast<Backtrace>(dlsym(library, "unw_backtrace"));
  }
  dlerror();  // The host must not find our error there.
}

size_t Unwind(std::span<void*> addresses) {
  const Undisturbed undisturbed;
  if (const Backtrace backtrace = libunwind_backtrace) {
    return static_cast<size_t>(
        std::max(0, backtrace(addresses.data(), static_cast<int>(addresses.size()))));
  }
  std::span<void*> rest = addresses;
  _Unwind_Backtrace(AddFrame, &rest);
  return addresses.size() - rest.size();
}

}  // namespace brick::capture
