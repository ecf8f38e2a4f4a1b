// The driver API of the simulated libcuda.so.1.
#include <cuda.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>
#include <span>
#include <utility>

#include "tests/sim/driver/driver_call.h"
#include "tests/sim/driver/managed_memory.h"
#include "tests/sim/driver/memory.h"
#include "tests/sim/driver/options.h"

namespace sim {
namespace {

int64_t Product(const std::array<uint32_t, 3>& size) {
  return int64_t{size[0]} * size[1] * size[2];
}

// A kernel whose name starts with "fault" makes an illegal access. The next synchronization finds
// that, and so does every launch after it.
std::atomic<bool> has_faulted = false;
std::atomic<CUresult> sticky_error = CUDA_SUCCESS;

CUstreamCaptureMode& CaptureMode() {
  thread_local CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  return mode;
}

void Copy(void* to, const void* from, size_t bytes, CUstream stream, bool blocking) {
  if (bytes == 0) return;
  const CUpti_ActivityMemoryKind source = KindOf(from);
  const CUpti_ActivityMemoryKind destination = KindOf(to);
  const bool from_device = source == CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
  const bool to_device = destination == CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
  const bool pageable = source == CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE ||
                        destination == CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE;
  const auto direction =
      from_device ? (to_device ? CUPTI_ACTIVITY_MEMCPY_KIND_DTOD : CUPTI_ACTIVITY_MEMCPY_KIND_DTOH)
                  : (to_device ? CUPTI_ACTIVITY_MEMCPY_KIND_HTOD : CUPTI_ACTIVITY_MEMCPY_KIND_HTOH);
  const size_t bytes_per_ns = from_device && to_device ? 1000 : pageable ? 10 : 25;
  RunOrCapture({.type = CU_GRAPH_NODE_TYPE_MEMCPY,
                .operation = {.kind = CUPTI_ACTIVITY_KIND_MEMCPY,
                              .bytes = bytes,
                              .copy_kind = static_cast<uint8_t>(direction),
                              .source = static_cast<uint8_t>(source),
                              .destination = static_cast<uint8_t>(destination)},
                .duration_ns = static_cast<int64_t>(1500 + bytes / bytes_per_ns),
                .effect = [=] { std::memmove(to, from, bytes); }},
               stream);
  if (blocking || pageable) WaitUntil(FreeNs(stream));
}

void Fill(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
  if (bytes == 0) return;
  RunOrCapture({.type = CU_GRAPH_NODE_TYPE_MEMSET,
                .operation = {.kind = CUPTI_ACTIVITY_KIND_MEMSET,
                              .bytes = bytes,
                              .destination = static_cast<uint8_t>(KindOf(Pointer(to)))},
                .duration_ns = static_cast<int64_t>(1000 + bytes / 2000),
                .effect = [=] { std::memset(Pointer(to), value, bytes); }},
               stream);
}

// A query is recorded like the synchronization that it stands in for.
CUresult Await(CUpti_ActivitySynchronizationType type, uint32_t stream, int64_t until_ns,
               bool query, uint32_t event = UINT32_MAX) {
  const int64_t start_ns = NowNs();
  const bool ready = !query || until_ns <= start_ns;
  if (!query) WaitUntil(until_ns);
  Trace({.kind = CUPTI_ACTIVITY_KIND_SYNCHRONIZATION,
         .device = CurrentDevice(),
         .stream = stream,
         .start_ns = start_ns,
         .end_ns = NowNs(),
         .sync_type = type,
         .is_unready_query = !ready,
         .event = event});
  if (has_faulted && !query) return sticky_error = CUDA_ERROR_ILLEGAL_ADDRESS;
  return ready ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult AwaitStream(CUstream stream, bool query) {
  return Await(CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_STREAM_SYNCHRONIZE, Resolve(stream).id,
               FreeNs(stream), query);
}

CUresult AwaitEvent(CUevent event, bool query) {
  return Await(CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_EVENT_SYNCHRONIZE, UINT32_MAX, event->done_ns,
               query, event->id);
}

}  // namespace

CUresult Launch(CUfunction function, const CUlaunchConfig& config) {
  if (sticky_error != CUDA_SUCCESS) return sticky_error;
  if (function->name.starts_with("fault")) has_faulted = true;
  LoadLazily(function->module);
  const Options& options = GetOptions();
  if (options.launch_ns > 0) {
    // Half of it is fixed, and the rest has a long tail.
    const double cost = 0.5 - 0.5 * std::log(1 - Jitter());
    WaitUntil(NowNs() + static_cast<int64_t>(cost * static_cast<double>(options.launch_ns)));
  }
  CUgraphNode_st work =
      KernelWork(function, {config.gridDimX, config.gridDimY, config.gridDimZ},
                 {config.blockDimX, config.blockDimY, config.blockDimZ}, config.sharedMemBytes);
  const int64_t block = Product(work.operation.block);
  if (block == 0 || block > 1024 || Product(work.operation.grid) == 0) {
    if (options.record_failed_launch != 0) Trace(work.operation);
    return CUDA_ERROR_INVALID_VALUE;
  }
  for (const CUlaunchAttribute& attribute : std::span(config.attrs, config.numAttrs)) {
    const auto& cluster = attribute.value.clusterDim;
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
      work.operation.cluster = {cluster.x, cluster.y, cluster.z};
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
      work.operation.is_dependent = attribute.value.programmaticStreamSerializationAllowed != 0;
  }
  if (Resolve(config.hStream).capture == nullptr) MigrateOnDemand(config.hStream);
  RunOrCapture(std::move(work), config.hStream);
  return CUDA_SUCCESS;
}

CUgraphNode_st KernelWork(CUfunction function, std::array<uint32_t, 3> grid,
                          std::array<uint32_t, 3> block, uint32_t shared_bytes) {
  const auto threads = static_cast<double>(Product(grid) * Product(block));
  const auto by_size_ns = static_cast<int64_t>((1500 + threads / 8) * (0.97 + 0.06 * Jitter()));
  const Options& options = GetOptions();
  const char* name = LastingName(*function);
  int64_t duration_ns = options.kernel_ns >= 0 ? options.kernel_ns : by_size_ns;
  for (const auto& [text, ns] : options.ns_of) {
    if (std::string_view(name).find(text) != std::string_view::npos) duration_ns = ns;
  }
  return {.type = CU_GRAPH_NODE_TYPE_KERNEL,
          .operation = {.name = name,
                        .grid = grid,
                        .block = block,
                        .dynamic_shared_bytes = shared_bytes,
                        .registers = static_cast<uint16_t>(options.registers),
                        .local_bytes = static_cast<uint32_t>(options.local_bytes)},
          .duration_ns = duration_ns};
}

}  // namespace sim

using sim::Traced;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
CUresult cuInit(unsigned /*flags*/) { return sim::Initialize(); }

CUresult cuDeviceGetCount(int* count) {
  return Traced(ID(cuDeviceGetCount),
                [&] { *count = static_cast<int>(sim::GetOptions().devices); });
}

CUresult cuDevicePrimaryCtxReset(CUdevice /*device*/) {
  return Traced(ID(cuDevicePrimaryCtxReset), [] {});
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void** arguments, void** extra) {
  const cuLaunchKernel_params parameters{function, grid_x,    grid_y,  grid_z,
                                         block_x,  block_y,   block_z, shared_bytes,
                                         stream,   arguments, extra};
  const CUlaunchConfig config{grid_x,  grid_y,       grid_z, block_x, block_y,
                              block_z, shared_bytes, stream, nullptr, 0};
  return Traced(
      ID(cuLaunchKernel), [&] { return sim::Launch(function, config); }, function->name.c_str(),
      &parameters);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** arguments,
                          void** extra) {
  const cuLaunchKernelEx_params parameters{config, function, arguments, extra};
  return Traced(
      ID(cuLaunchKernelEx), [&] { return sim::Launch(function, *config); }, function->name.c_str(),
      &parameters);
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  return Traced(ID(cuMemAlloc), [&] {
    *address =
        reinterpret_cast<CUdeviceptr>(sim::Allocate(bytes, CUPTI_ACTIVITY_MEMORY_KIND_DEVICE));
    return *address != 0 ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
  });
}

CUresult cuMemAllocHost(void** pointer, size_t bytes) {
  return Traced(ID(cuMemAllocHost), [&] {
    *pointer = sim::Allocate(bytes, CUPTI_ACTIVITY_MEMORY_KIND_PINNED);
    return *pointer != nullptr ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
  });
}

CUresult cuMemFree(CUdeviceptr address) {
  return Traced(ID(cuMemFree), [&] {
    sim::WaitUntil(sim::DeviceFreeNs());
    return sim::Free(sim::Pointer(address)) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
  });
}

CUresult cuMemAllocAsync(CUdeviceptr* address, size_t bytes, CUstream /*stream*/) {
  return Traced(ID(cuMemAllocAsync), [&] {
    *address = reinterpret_cast<CUdeviceptr>(
        sim::Allocate(bytes, CUPTI_ACTIVITY_MEMORY_KIND_DEVICE, /*from_pool=*/true));
  });
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream /*stream*/) {
  return Traced(ID(cuMemFreeAsync), [&] { sim::Free(sim::Pointer(address)); });
}

CUresult cuMemFreeHost(void* pointer) {
  return Traced(ID(cuMemFreeHost),
                [&] { return sim::Free(pointer) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE; });
}

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  const cuMemcpy_params parameters{to, from, bytes};
  return Traced(
      ID(cuMemcpy), [&] { sim::Copy(sim::Pointer(to), sim::Pointer(from), bytes, nullptr, true); },
      nullptr, &parameters);
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  const cuMemcpyAsync_params parameters{to, from, bytes, stream};
  return Traced(
      ID(cuMemcpyAsync),
      [&] { sim::Copy(sim::Pointer(to), sim::Pointer(from), bytes, stream, false); }, nullptr,
      &parameters);
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return Traced(ID(cuMemcpyDtoHAsync), [&] {
    const char* start = static_cast<const char*>(sim::Pointer(from));
    if (sim::KindOf(start) == CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE ||
        sim::KindOf(start + bytes - 1) == CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE)
      return CUDA_ERROR_INVALID_VALUE;
    if (sim::CaptureMode() != CU_STREAM_CAPTURE_MODE_RELAXED && sim::AnyStreamIsCapturing())
      sim::Violation("a copy to pageable memory may invalidate a capture");
    sim::Copy(to, start, bytes, stream, false);
    return CUDA_SUCCESS;
  });
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return Traced(ID(cuStreamIsCapturing), [&] {
    if ((stream == nullptr || stream == CU_STREAM_LEGACY) && sim::AnyStreamIsCapturing())
      return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    *status = sim::Resolve(stream).capture != nullptr ? CU_STREAM_CAPTURE_STATUS_ACTIVE
                                                      : CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
  });
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  return Traced(ID(cuThreadExchangeStreamCaptureMode),
                [&] { std::swap(*mode, sim::CaptureMode()); });
}

CUresult cuMemsetD8(CUdeviceptr to, unsigned char value, size_t bytes) {
  const cuMemsetD8_v2_params parameters{to, value, bytes};
  return Traced(
      ID(cuMemsetD8), [&] { sim::Fill(to, value, bytes, nullptr); }, nullptr, &parameters);
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
  const cuMemsetD8Async_params parameters{to, value, bytes, stream};
  return Traced(
      ID(cuMemsetD8Async), [&] { sim::Fill(to, value, bytes, stream); }, nullptr, &parameters);
}

// The function runs at once, and its stream is held for it afterwards.
CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void* data) {
  return Traced(ID(cuLaunchHostFunc), [&] {
    function(data);
    sim::Submit({.kind = sim::kHostLaunch}, stream, sim::GetOptions().host_function_ns);
  });
}

CUresult cuStreamCreate(CUstream* stream, unsigned /*flags*/) {
  return Traced(ID(cuStreamCreate), [&] { *stream = sim::NewStream(); });
}

CUresult cuStreamDestroy(CUstream /*stream*/) {
  return Traced(ID(cuStreamDestroy), [] {});
}

CUresult cuStreamSynchronize(CUstream stream) {
  const cuStreamSynchronize_params parameters{stream};
  return Traced(
      ID(cuStreamSynchronize), [&] { return sim::AwaitStream(stream, false); }, nullptr,
      &parameters);
}

CUresult cuStreamQuery(CUstream stream) {
  return Traced(ID(cuStreamQuery), [&] { return sim::AwaitStream(stream, true); });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  const cuStreamWaitEvent_params parameters{stream, event, flags};
  const auto wait = [&] {
    CUstream_st& queue = sim::Resolve(stream);
    {
      const std::lock_guard lock(queue.mutex);
      queue.free_ns = std::max(queue.free_ns, event->done_ns);
    }
    return sim::Await(CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_STREAM_WAIT_EVENT, queue.id, 0, false,
                      event->id);
  };
  return Traced(ID(cuStreamWaitEvent), wait, nullptr, &parameters);
}

CUresult cuCtxSynchronize() {
  return Traced(ID(cuCtxSynchronize), [] {
    if (sim::AnyStreamIsCapturing())
      sim::Violation("synchronizing the context invalidates a capture");
    return sim::Await(CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_CONTEXT_SYNCHRONIZE, UINT32_MAX,
                      sim::DeviceFreeNs(), false);
  });
}

CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) {
  static std::atomic<uint32_t> last_id = 0;
  return Traced(ID(cuEventCreate), [&] { *event = new CUevent_st{++last_id}; });
}

CUresult cuEventDestroy(CUevent event) {
  return Traced(ID(cuEventDestroy), [&] { delete event; });
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  const cuEventRecord_params parameters{event, stream};
  const auto record = [&] {
    event->done_ns = std::max(sim::NowNs(), sim::FreeNs(stream));
    const CUstream_st& queue = sim::Resolve(stream);
    sim::Trace({.kind = CUPTI_ACTIVITY_KIND_CUDA_EVENT,
                .device = queue.device,
                .stream = queue.id,
                .event = event->id});
  };
  return Traced(ID(cuEventRecord), record, nullptr, &parameters);
}

CUresult cuEventSynchronize(CUevent event) {
  const cuEventSynchronize_params parameters{event};
  return Traced(
      ID(cuEventSynchronize), [&] { return sim::AwaitEvent(event, false); }, nullptr, &parameters);
}

CUresult cuEventQuery(CUevent event) {
  return Traced(ID(cuEventQuery), [&] { return sim::AwaitEvent(event, true); });
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
