// The simulated devices: memory is real, and work only takes time.
#pragma once

#include <cuda.h>

#include <array>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>

#include "tests/sim/driver/collectives.h"
#include "tests/sim/driver/modules.h"
#include "tests/sim/driver/tracing.h"

// The driver's opaque handles. The runtime's are the same types.
// NOLINTBEGIN(readability-identifier-naming)
struct CUstream_st {
  uint32_t device = 0;
  uint32_t id = 0;
  std::mutex mutex;
  int64_t started_ns = 0;  // Of its latest work.
  int64_t free_ns = 0;
  // The ends of its latest work. A launch blocks while the queue is full, as a real one does.
  std::array<int64_t, 1024> queue{};
  size_t launched = 0;
  // Its latest work, if that is a collective whose end is not known yet. The next use of the stream
  // waits for the other ranks' launches.
  std::optional<sim::OpenCollective> open_collective;
  CUgraph capture = nullptr;
};

struct CUevent_st {
  uint32_t id = 0;
  int64_t done_ns = 0;
};
// NOLINTEND(readability-identifier-naming)

namespace sim {

// Loads CUDA_INJECTION64_PATH the first time. Fails in a child forked after that.
CUresult Initialize();
bool IsForkedChild();

// This thread's.
uint32_t& CurrentDevice();

CUstream NewStream();
// Null and the other special handles are the current device's default stream.
CUstream_st& Resolve(CUstream stream);
int64_t FreeNs(CUstream stream);
int64_t DeviceFreeNs();

// Queues the operation behind the stream's earlier work, and traces it.
void Submit(Operation operation, CUstream stream, int64_t duration_ns);
void WaitUntil(int64_t time_ns);

bool AnyStreamIsCapturing();

// A name that lasts, as CUPTI's copy does after its module is unloaded.
const char* LastingName(const CUfunc_st& function);

// A number in [0, 1) from this thread's own fixed sequence.
double Jitter();

}  // namespace sim
