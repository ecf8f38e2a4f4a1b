// launch_loop COUNT [MODE]: launches 32 kernels in turn on the simulated GPU. Prints the CPU
// nanoseconds for each, on the launching threads and in the whole process, and the peak memory in
// kB.
//   ranges   only pushes and pops        graph    replays a graph of 512 kernels
//   deep     launches from 30 frames     threads  launches from 16 threads
//   unique   puts each launch in a range with a new name
//   calls    raises a launch's callbacks, and leaves out the simulated GPU and its locks
//   threaded_calls  does that from 16 threads
#include <cuda_runtime_api.h>
#include <nvtx3/nvToolsExt.h>

#include <array>
#include <atomic>
#include <cstdio>
#include <ctime>
#include <fstream>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "tests/sim/driver/device.h"

namespace {

constexpr size_t kParameters = 6;

std::array<CUfunction, 32> functions{};
std::atomic<double> other_threads_ns = 0;

double CpuNs(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) * 1e9 + static_cast<double>(time.tv_nsec);
}

// getrusage's peak starts at the parent's.
int64_t PeakKilobytes() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != "VmHWM:";) {
  }
  int64_t kilobytes = 0;
  status >> kilobytes;
  return kilobytes;
}

cuLaunchKernel_params ParametersOf(size_t number, CUstream stream) {
  static std::array<uint64_t, kParameters> values{};
  static std::array<void*, kParameters> arguments = [] {
    std::array<void*, kParameters> pointers{};
    for (size_t i = 0; i < kParameters; ++i) pointers[i] = &values[i];
    return pointers;
  }();
  const size_t which = number % functions.size();
  return {functions[which],
          static_cast<unsigned>(4 + 8 * which),
          1,
          1,
          256,
          1,
          1,
          0,
          stream,
          arguments.data(),
          nullptr};
}

// A runtime launch with its driver launch inside: four callbacks and one record.
void Launch(size_t number, CUstream stream = nullptr) {
  const sim::ApiCall call(CUPTI_CB_DOMAIN_RUNTIME_API,
                          CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000, "");
  const cuLaunchKernel_params launch = ParametersOf(number, stream);
  cuLaunchKernel(launch.f, launch.gridDimX, 1, 1, launch.blockDimX, 1, 1, 0, stream,
                 launch.kernelParams, nullptr);
}

void Calls(size_t count) {
  for (size_t i = 0; i < count; ++i) {
    const sim::ApiCall call(CUPTI_CB_DOMAIN_RUNTIME_API,
                            CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000, "");
    const cuLaunchKernel_params launch = ParametersOf(i, nullptr);
    const sim::ApiCall inner(CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel, "",
                             &launch);
  }
}

void Eager(size_t count) {
  for (size_t i = 0; i < count; ++i) Launch(i);
}

void Ranges(size_t count) {
  for (size_t i = 0; i < count; ++i) {
    nvtxRangePushA("QkvProjection");
    nvtxRangePop();
  }
}

void Unique(size_t count) {
  for (size_t i = 0; i < count; ++i) {
    nvtxRangePushA(("request " + std::to_string(i)).c_str());
    Launch(i);
    nvtxRangePop();
  }
}

void Graph(size_t count) {
  constexpr size_t kNodes = 512;
  cudaStream_t stream = nullptr;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  cuStreamCreate(&stream, 0);
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  for (size_t i = 0; i < kNodes; ++i) Launch(i, stream);
  cudaStreamEndCapture(stream, &graph);
  cudaGraphInstantiate(&executable, graph, 0);
  for (size_t i = 0; i < count; i += kNodes) cudaGraphLaunch(executable, stream);
}

// With main, libc and the launch itself, that makes 30 frames.
[[gnu::noinline]] void Deep(size_t count, int frames = 22) {
  frames == 0 ? Eager(count) : Deep(count, frames - 1);
  asm volatile("");  // No tail call.
}

template <void (*kLoop)(size_t)>
void Threads(size_t count) {
  constexpr size_t kThreads = 16;
  std::vector<std::jthread> threads(kThreads);
  for (std::jthread& thread : threads) {
    thread = std::jthread([count] {
      kLoop(count / kThreads);
      other_threads_ns += CpuNs(CLOCK_THREAD_CPUTIME_ID);
    });
  }
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, void (*)(size_t)> modes = {
      {"eager", Eager},
      {"ranges", Ranges},
      {"unique", Unique},
      {"graph", Graph},
      {"threads", Threads<Eager>},
      {"calls", Calls},
      {"threaded_calls", Threads<Calls>},
      {"deep", [](size_t count) { Deep(count); }}};
  const auto mode = modes.find(argc > 2 ? argv[2] : "eager");
  if (argc < 2 || mode == modes.end()) return 2;
  const size_t count = std::stoul(argv[1]);
  for (size_t i = 0; i < functions.size(); ++i) {
    // As long as a typical name of PyTorch's.
    const std::string name = "kernel_" + std::to_string(i) + std::string(200, 'x');
    cuModuleGetFunction(&functions[i], nullptr, name.c_str());
    for (size_t at = 0; at < 8 * kParameters; at += 8) functions[i]->parameters.push_back({at, 8});
  }

  const double thread_ns = CpuNs(CLOCK_THREAD_CPUTIME_ID);
  const double process_ns = CpuNs(CLOCK_PROCESS_CPUTIME_ID);
  mode->second(count);
  cudaDeviceSynchronize();
  const auto each = static_cast<double>(count);
  std::printf("%.1f %.1f %ld\n",
              (CpuNs(CLOCK_THREAD_CPUTIME_ID) - thread_ns + other_threads_ns) / each,
              (CpuNs(CLOCK_PROCESS_CPUTIME_ID) - process_ns) / each, PeakKilobytes());
  return 0;
}
