// Steps that put work on the simulated GPU.
#include <cuda_runtime_api.h>
#include <nvtx3/nvToolsExt.h>

#include <array>
#include <barrier>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <optional>
#include <set>
#include <thread>

#include "steps.h"
#include "tests/sim/driver/device.h"

// Their header is a package of its own, which not every toolkit has.
extern "C" cudaError_t cudaProfilerStart();
extern "C" cudaError_t cudaProfilerStop();

namespace host {
namespace {

constexpr size_t kFloodKernels = 7;

CUfunction Function(const std::string& name) {
  static auto& mutex = *new std::mutex;
  static auto& functions = *new std::map<std::string, CUfunction>;
  const std::lock_guard lock(mutex);
  CUfunction& function = functions[name];
  if (function == nullptr) {
    Expect(cuModuleGetFunction(&function, nullptr, name.c_str()) == CUDA_SUCCESS, "CUDA to work");
  }
  return function;
}

CUresult LaunchFunction(CUfunction function, CUstream stream, unsigned threads = 128) {
  return cuLaunchKernel(function, 4, 2, 1, threads, 1, 1, 256, stream, nullptr, nullptr);
}

// All hold a buffer at the same time, since none ends before the others have begun.
void FloodFromThreads(const Arguments& arguments) {
  std::barrier started(arguments.Number(0));
  std::vector<std::jthread> threads;
  for (int64_t i = 0; i < arguments.Number(0); ++i) {
    threads.emplace_back([&] {
      CUstream stream = nullptr;
      cuStreamCreate(&stream, 0);
      Flood(1, stream);
      started.arrive_and_wait();
      Flood(arguments.Number(1) - 1, stream);
      cuStreamSynchronize(stream);
    });
  }
}

// call:driver|runtime:ID[:NESTED_DRIVER_ID] raises those callbacks around one kernel.
void RaiseCall(const Arguments& arguments) {
  const char* name = Function("by_id")->name.c_str();
  // Only a launch of one kernel has a symbol.
  const std::set<int64_t> kernel_launches = {211, 214, 269, 270, 430, 431, 505, 506};
  const char* symbol =
      arguments[0] == "runtime" && kernel_launches.contains(arguments.Number(1)) ? name : nullptr;
  const sim::ApiCall outer(
      arguments[0] == "runtime" ? CUPTI_CB_DOMAIN_RUNTIME_API : CUPTI_CB_DOMAIN_DRIVER_API,
      static_cast<uint32_t>(arguments.Number(1)), symbol);
  std::optional<sim::ApiCall> nested;
  if (arguments.words.size() > 2) {
    nested.emplace(CUPTI_CB_DOMAIN_DRIVER_API, static_cast<uint32_t>(arguments.Number(2)));
  }
  sim::Submit({.name = name}, nullptr, 1024);
}

// One call, many kernels and as many copies.
void FanOut(const Arguments& arguments) {
  const char* name = Function("node")->name.c_str();
  const sim::ApiCall call(CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch);
  for (int64_t i = 0; i < arguments.Number(0); ++i) {
    sim::Submit({.name = name}, nullptr, 1024);
    sim::Submit({.kind = CUPTI_ACTIVITY_KIND_MEMCPY, .bytes = 10}, nullptr, 1024);
  }
}

void Transfer(const Arguments& /*arguments*/) {
  void* device = nullptr;
  void* other = nullptr;
  void* pinned = nullptr;
  cudaMalloc(&device, 1000);
  cudaMalloc(&other, 1000);
  cudaMallocHost(&pinned, 1000);
  std::array<char, 1000> pageable{"payload"};
  cudaMemcpy(device, pageable.data(), 100, cudaMemcpyHostToDevice);
  cudaMemcpyAsync(other, device, 200, cudaMemcpyDeviceToDevice, nullptr);
  cudaMemcpyAsync(pinned, other, 300, cudaMemcpyDeviceToHost, nullptr);
  cudaMemset(device, 0, 400);
  cudaDeviceSynchronize();
  Expect(std::strcmp(static_cast<char*>(pinned), "payload") == 0, "copies to be real");
  {
    const sim::ApiCall call(CUPTI_CB_DOMAIN_RUNTIME_API,
                            CUPTI_RUNTIME_TRACE_CBID_cudaMemcpyPeer_v4000);
    sim::Submit({.kind = CUPTI_ACTIVITY_KIND_MEMCPY2,
                 .bytes = 500,
                 .copy_kind = CUPTI_ACTIVITY_MEMCPY_KIND_PTOP},
                nullptr, 1024);
  }
  sim::WaitUntil(sim::DeviceFreeNs());
}

void CopyBatch(const Arguments& arguments) {
  const sim::ApiCall call(CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuMemcpyBatchAsync);
  sim::Submit({.kind = CUPTI_ACTIVITY_KIND_MEMCPY,
               .bytes = 64,
               .copies = static_cast<uint64_t>(arguments.Number(0))},
              nullptr, 1024);
}

// Three calls that block, among others that do not.
void SyncEveryWay(const Arguments& /*arguments*/) {
  cudaEvent_t event = nullptr;
  cudaEventCreate(&event);
  Launch("before_syncs");
  cudaEventRecord(event, nullptr);
  cudaStreamWaitEvent(nullptr, event, 0);
  while (cudaEventQuery(event) != cudaSuccess) {
  }
  cudaStreamQuery(nullptr);
  cudaEventSynchronize(event);
  cudaStreamSynchronize(nullptr);
  cudaDeviceSynchronize();
  cudaEventDestroy(event);
}

// As when a module is unloaded, and another's name gets its address.
void LaunchWithReusedName(const Arguments& arguments) {
  static std::array<char, 32> name;
  arguments[0].copy(name.data(), name.size() - 1);
  const sim::ApiCall call(CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel, "");
  sim::Submit({.name = name.data()}, nullptr, 1024);
}

// names:COUNT:LENGTH launches each of that many kernels twice.
void LaunchManyNames(const Arguments& arguments) {
  for (int64_t i = 0; i < 2 * arguments.Number(0); ++i) {
    std::string name = std::to_string(i % arguments.Number(0));
    name.resize(static_cast<size_t>(arguments.Number(1)), 'x');
    Launch(name);
  }
}

void WorkAtExit(const Arguments& /*arguments*/) {
  std::atexit([] {
    nvtxRangePushA("at_exit");
    Launch("last");
    cudaDeviceSynchronize();
    nvtxRangePop();
  });
}

}  // namespace

void Launch(const std::string& name, CUstream stream) {
  Expect(LaunchFunction(Function(name), stream) == CUDA_SUCCESS, "a launch to succeed");
}

void Flood(int64_t launches, CUstream stream) {
  std::array<CUfunction, kFloodKernels> functions{};
  for (size_t i = 0; i < kFloodKernels; ++i) functions[i] = Function("k" + std::to_string(i));
  nvtxRangePushA("outer");
  for (size_t i = 0; i < static_cast<size_t>(launches); ++i) {
    const std::array<char, 3> range = {'r', static_cast<char>('0' + i % kFloodKernels), '\0'};
    nvtxRangePushA(range.data());
    LaunchFunction(functions[i % kFloodKernels], stream);
    nvtxRangePop();
  }
  nvtxRangePop();
}

void LaunchFor(const std::string& name, int64_t milliseconds) {
  const sim::ApiCall call(CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel, "");
  sim::Submit({.name = Function(name)->name.c_str()}, nullptr, milliseconds * 1'000'000);
}

Steps CudaSteps() {
  return {
      {"init", [](const Arguments&) { Expect(cuInit(0) == CUDA_SUCCESS, "cuInit to succeed"); }},
      {"device", [](const Arguments& a) { cudaSetDevice(static_cast<int>(a.Number(0))); }},
      {"launch", [](const Arguments& a) { Launch(a[0]); }},
      {"flood", [](const Arguments& a) { Flood(a.Number(0)); }},
      {"sync", [](const Arguments&) { cudaDeviceSynchronize(); }},
      {"profiler_start", [](const Arguments&) { cudaProfilerStart(); }},
      {"profiler_stop", [](const Arguments&) { cudaProfilerStop(); }},
      {"reset", [](const Arguments&) { cudaDeviceReset(); }},
      {"orphan", [](const Arguments&) { sim::Submit({.name = "orphan"}, nullptr, 1024); }},
      {"record_before_init",
       [](const Arguments&) { sim::Trace({.start_ns = 1, .end_ns = 2, .name = "foreign"}); }},
      {"copy_at_exit",
       [](const Arguments&) {
         std::atexit([] {
           static char byte = 0;
           cudaMemcpy(&byte, "x", 1, cudaMemcpyDefault);
         });
       }},
      {"bad_launch",
       [](const Arguments&) {
         Expect(LaunchFunction(Function("bad"), nullptr, 4096) != CUDA_SUCCESS, "a failure");
       }},
      {"trickle",
       [](const Arguments& a) {
         for (int64_t ms = 0; ms < a.Number(0); ms += 10) {
           for (int64_t i = 0; i < a.Number(1); ++i) Launch("trickle");
           std::this_thread::sleep_for(std::chrono::milliseconds(10));
         }
       }},
      {"threads", FloodFromThreads},
      {"timed", [](const Arguments& a) { LaunchFor(a[0], a.Number(1)); }},
      {"call", RaiseCall},
      {"fan_out", FanOut},
      {"transfer", Transfer},
      {"copy_batch", CopyBatch},
      {"sync_every_way", SyncEveryWay},

      {"reused_name", LaunchWithReusedName},
      {"names", LaunchManyNames},
      {"work_at_exit", WorkAtExit},
  };
}

}  // namespace host
