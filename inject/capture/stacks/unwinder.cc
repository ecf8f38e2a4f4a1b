#include "inject/capture/stacks/unwinder.h"

#include <unwind.h>

#include "inject/capture/session/guest.h"

namespace brick::capture {
namespace {

constexpr size_t kMaxNativeFrames = 512;

struct Unwinding {
  uintptr_t from;
  std::vector<NativeFrame>& frames;
};

_Unwind_Reason_Code AddFrame(_Unwind_Context* context, void* state) {
  auto& [from, frames] = *static_cast<Unwinding*>(state);
  const NativeFrame frame{_Unwind_GetIP(context), _Unwind_GetCFA(context)};
  if (frames.size() == kMaxNativeFrames || frame.return_address == 0) return _URC_END_OF_STACK;
  if (!frames.empty() || frame.stack_pointer > from) frames.push_back(frame);
  return _URC_NO_REASON;
}

}  // namespace

void Unwind(const void* from, std::vector<NativeFrame>& frames) {
  const Undisturbed undisturbed;
  frames.clear();
  frames.reserve(kMaxNativeFrames);
  Unwinding state{reinterpret_cast<uintptr_t>(from), frames};
  _Unwind_Backtrace(AddFrame, &state);
}

}  // namespace brick::capture
