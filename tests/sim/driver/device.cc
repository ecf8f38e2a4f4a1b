#include "tests/sim/driver/device.h"

#include <dlfcn.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <deque>
#include <numeric>
#include <random>
#include <set>
#include <thread>
#include <utility>
#include <vector>

#include "tests/sim/driver/counts.h"
#include "tests/sim/driver/options.h"

namespace sim {
namespace {

constexpr int64_t kLaunchLatencyNs = 2000;
constexpr int64_t kClockTickNs = 32;

struct State {
  std::mutex mutex;
  std::deque<CUstream_st> streams;  // Each device's default stream comes first.
  std::vector<CUstream> default_streams;
};

State& GetState() {
  static auto& state = *new State;
  return state;
}

std::atomic<bool> ready = false;
std::atomic<bool> forked = false;
thread_local bool injecting = false;

void Inject() {
  const char* path = std::getenv("CUDA_INJECTION64_PATH");
  void* library = path != nullptr ? dlopen(path, RTLD_NOW) : nullptr;
  if (library == nullptr) return;
  if (auto* entry = reinterpret_cast<int (*)()>(dlsym(library, "InitializeInjection"))) {
    injecting = true;
    if (entry() != 1) Violation("InitializeInjection did not return 1");
    injecting = false;
  }
}

void StartDriver() {
  State& state = GetState();
  for (uint32_t device = 0; device < GetOptions().devices; ++device) {
    CUstream_st& stream = state.streams.emplace_back();
    stream.device = device;
    stream.id = kDefaultStream;
    state.default_streams.push_back(&stream);
  }
  pthread_atfork(nullptr, nullptr, [] { forked = true; });
  Inject();
  if (Tool* tool = AttachedTool()) tool->OnDriverReady();
  ready = true;
}

// The caller holds the stream's lock.
void CloseCollective(CUstream_st& stream) {
  if (!stream.open_collective) return;
  auto [operation, launch, number] = *std::exchange(stream.open_collective, std::nullopt);
  operation.done_ns = operation.end_ns += LastArrivalNs(number) - operation.start_ns;
  stream.free_ns = std::max(stream.free_ns, operation.end_ns);
  if (Tool* tool = AttachedTool()) tool->OnOperation(operation, launch);
  Count(operation);
}

}  // namespace

CUresult Initialize() {
  if (forked) return CUDA_ERROR_NOT_INITIALIZED;
  if (ready) return CUDA_SUCCESS;
  if (injecting) return CUDA_ERROR_NOT_INITIALIZED;
  static std::once_flag once;
  std::call_once(once, StartDriver);
  return CUDA_SUCCESS;
}

bool IsForkedChild() { return forked; }

uint32_t& CurrentDevice() {
  thread_local uint32_t device = 0;
  return device;
}

CUstream NewStream() {
  State& state = GetState();
  const std::lock_guard lock(state.mutex);
  CUstream_st& stream = state.streams.emplace_back();
  stream.device = CurrentDevice();
  stream.id = kDefaultStream + static_cast<uint32_t>(state.streams.size());
  return &stream;
}

CUstream_st& Resolve(CUstream stream) {
  const bool special = reinterpret_cast<uintptr_t>(stream) <= 2;
  return special ? *GetState().default_streams[CurrentDevice()] : *stream;
}

int64_t FreeNs(CUstream stream) {
  CUstream_st& queue = Resolve(stream);
  const std::lock_guard lock(queue.mutex);
  CloseCollective(queue);
  return queue.free_ns;
}

int64_t DeviceFreeNs() {
  State& state = GetState();
  const std::lock_guard lock(state.mutex);
  int64_t free_ns = 0;
  for (CUstream_st& stream : state.streams) {
    if (stream.device == CurrentDevice()) free_ns = std::max(free_ns, FreeNs(&stream));
  }
  return free_ns;
}

void Submit(Operation operation, CUstream stream, int64_t duration_ns) {
  CUstream_st& queue = Resolve(stream);
  const int64_t now_ns = NowNs();
  int64_t oldest_ns = 0;
  {
    const std::lock_guard lock(queue.mutex);
    CloseCollective(queue);
    operation.device = queue.device;
    operation.stream = queue.id;
    // Work that takes no time has no latency either, so a benchmark is bound by the host alone.
    const int64_t gap_ns = duration_ns == 0 ? 0 : 600 + static_cast<int64_t>(400 * Jitter());
    const int64_t start_ns =
        std::max(now_ns + (duration_ns == 0 ? 0 : kLaunchLatencyNs), queue.free_ns) + gap_ns;
    operation.end_ns = start_ns + duration_ns / kClockTickNs * kClockTickNs;
    // A dependent kernel starts halfway through the one before it, and waits inside.
    operation.start_ns =
        operation.is_dependent
            ? std::max(now_ns + kLaunchLatencyNs, std::midpoint(queue.started_ns, queue.free_ns))
            : start_ns;
    queue.started_ns = start_ns;
    operation.done_ns = queue.free_ns = operation.end_ns;
    oldest_ns = std::exchange(queue.queue[queue.launched++ % queue.queue.size()], queue.free_ns);
    if (IsCollective(operation)) {
      queue.open_collective = {operation, CurrentCorrelation(), Arrive(start_ns)};
      return;
    }
  }
  Trace(operation);
  Count(operation);
  if (oldest_ns <= now_ns) return;
  WaitUntil(oldest_ns);
  Trace({.kind = CUPTI_ACTIVITY_KIND_OVERHEAD,
         .start_ns = now_ns,
         .end_ns = NowNs(),
         .detail = CUPTI_ACTIVITY_OVERHEAD_COMMAND_BUFFER_FULL});
}

void WaitUntil(int64_t time_ns) {
  constexpr int64_t kSpinNs = 200'000;
  for (int64_t left_ns = 0; (left_ns = time_ns - NowNs()) > 0;) {
    if (left_ns > kSpinNs) std::this_thread::sleep_for(std::chrono::nanoseconds(left_ns - kSpinNs));
  }
}

bool AnyStreamIsCapturing() {
  State& state = GetState();
  const std::lock_guard lock(state.mutex);
  return std::any_of(state.streams.begin(), state.streams.end(),
                     [](const CUstream_st& stream) { return stream.capture != nullptr; });
}

const char* LastingName(const CUfunc_st& function) {
  if (function.module == nullptr) return function.name.c_str();
  static auto& mutex = *new std::mutex;
  static auto& names = *new std::set<std::string>;
  const std::lock_guard lock(mutex);
  return names.insert(function.name).first->c_str();
}

double Jitter() {
  thread_local std::minstd_rand random;
  return static_cast<double>(random()) / (std::minstd_rand::max() + 1.0);
}

}  // namespace sim
