// Records what a synchronization waits for, and where an event is recorded, from the driver's
// calls.
//
// CUPTI has records of both. But either kind makes it intercept every CUDA call, down to
// cudaGetDevice, which in eager PyTorch costs as much as tracing the kernels.
#pragma once

#include <cupti.h>

#include "inject/capture/cupti/cupti_library.h"

namespace brick::capture {

// At the exit of any driver call that has succeeded. Returns false for a synchronization that it
// cannot describe, as when the stream is of another context than the current one. While a graph is
// being captured, events are taken to be its edges, and left out.
bool RecordIfSync(const CuptiLibrary& cupti, CUpti_CallbackId id, const CUpti_CallbackData& call,
                  bool is_capturing);

}  // namespace brick::capture
