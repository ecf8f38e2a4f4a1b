// One graph, replayed under three ranges. The second is in a pause.
#include "probes/probe.h"

// A toolkit that is just the compiler and the runtime lacks cuda_profiler_api.h.
extern "C" cudaError_t cudaProfilerStart();
extern "C" cudaError_t cudaProfilerStop();

int main() {
  const cudaGraphExec_t executable = Instantiate(Capture([] { Tick("node", 4); }));
  for (int i = 0; i < 3; ++i) Replay("before", executable);
  CHECK(cudaProfilerStop());
  for (int i = 0; i < 5; ++i) Replay("paused", executable);
  CHECK(cudaProfilerStart());
  for (int i = 0; i < 7; ++i) Replay("after", executable);
  Launched("before/node", 3 * 4);
  Launched("after/node", 7 * 4);
}
