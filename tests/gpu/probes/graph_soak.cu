// Do replayed kernels exhaust CUPTI's pool of device buffers, and lose their times? A pool of 8
// holds 800,000.
//
//   graph_soak REPLAYS [kernels-only]
#include "probe.h"

constexpr int kNodes = 500;

int main(int argc, char** argv) {
  const long replays = argc > 1 ? std::atol(argv[1]) : 0;
  probe::GetSettings().kernels_only = argc > 2;
  probe::GetSettings().keeps_events = false;
  // This loads the client, and makes no context yet.
  int devices = 0;
  CHECK(cudaGetDeviceCount(&devices));
  const int refusal = probe::LimitDeviceBuffers(8);
  const cudaGraphExec_t executable = Instantiate(Capture([] { Tick("node", kNodes); }));
  for (long i = 1; i <= replays; ++i) {
    Replay("replay", executable);
    if (probe::WasInjected() && i % 100 == 0) probe::Flush();
  }
  Launched("replay/node", replays * kNodes);
  if (!probe::WasInjected()) return 0;

  TakeEvents();
  const probe::Counts counts = probe::GetCounts();
  if (refusal != 0) Fact("CUPTI refuses to limit its pool, with error %d", refusal);
  Fact("with %s on, %lu of %ld replayed kernels have a record, and %lu of those have no time",
       argc > 2 ? "only kernels" : "copies, memsets and syncs also", counts.kernels,
       replays * kNodes, counts.untimed_kernels);
}
