#include "inject/capture/cupti/added_sync.h"

#include <cuda.h>
#include <dlfcn.h>

#include <mutex>

#include "inject/capture/session/guest.h"
#include "inject/capture/session/thread_state.h"

namespace brick::capture {

void AddedSync::Enable() {
  void* driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  void* function = driver != nullptr ? dlsym(driver, "cuCtxSynchronize") : nullptr;
  if (function == nullptr) return Say("BRICK_SYNC has no effect: cannot find cuCtxSynchronize");
  instance_ = new AddedSync(reinterpret_cast<int (*)()>(function));
}

int AddedSync::Synchronize() {
  const Undisturbed undisturbed;
  // Tested before the lock too, so that a capture that waits for it is not starved.
  if (open_captures_ > 0) return 0;
  const std::shared_lock lock(mutex_);
  if (open_captures_ > 0) return 0;
  ThisThread().adds_a_sync = true;
  const int result = synchronize_();
  ThisThread().adds_a_sync = false;
  // These say that the thread has no context to wait for.
  const bool is_fault = result != CUDA_SUCCESS && result != CUDA_ERROR_INVALID_CONTEXT &&
                        result != CUDA_ERROR_NOT_INITIALIZED &&
                        result != CUDA_ERROR_DEINITIALIZED &&
                        result != CUDA_ERROR_CONTEXT_IS_DESTROYED;
  return is_fault && !has_failed_.exchange(true) ? result : 0;
}

bool AddedSync::IsSynchronizing() { return ThisThread().adds_a_sync; }

void AddedSync::CaptureBegins() {
  ++open_captures_;
  const std::unique_lock wait_for_syncs(mutex_);
}

void AddedSync::CaptureEnded() {
  const std::unique_lock lock(mutex_);
  if (open_captures_ > 0) --open_captures_;
}

}  // namespace brick::capture
