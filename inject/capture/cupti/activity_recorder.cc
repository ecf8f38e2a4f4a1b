#include "inject/capture/cupti/activity_recorder.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "inject/capture/cupti/buffer_records.h"
#include "inject/capture/cupti/cupti_library.h"
#include "inject/capture/cupti/newer_records.h"
#include "inject/capture/cupti/own_calls.h"
#include "inject/capture/cupti/thread_ids.h"
#include "inject/ring/system.h"

namespace brick::capture {
namespace {

// From CUPTI 12.1 on, records have only grown at their tails. So each is read as its 12.1 version,
// field by field, and never copied whole.
using CopyActivity = CUpti_ActivityMemcpy5;
using PeerCopyActivity = CUpti_ActivityMemcpyPtoP4;
using MemsetActivity = CUpti_ActivityMemset4;
using GraphActivity = CUpti_ActivityGraphTrace;
using SyncActivity = CUpti_ActivitySynchronization;
using EventActivity = CUpti_ActivityCudaEvent;
using MemoryActivity = CUpti_ActivityMemory3;
using PoolActivity = CUpti_ActivityMemoryPool2;
using DeviceActivity = CUpti_ActivityDevice4;
using OverheadActivity = CUpti_ActivityOverhead;
using UnifiedMemoryActivity = CUpti_ActivityUnifiedMemoryCounter2;
// CUpti_ActivityOverhead3::overheadData, from CUPTI 12.4.
constexpr size_t kOverheadDataOffset = 48;
// CUpti_ActivityMemcpy6::copyCount, from CUPTI 12.8.
constexpr size_t kCopyCountOffset = 88;

template <typename Activity>
const Activity& As(const CUpti_Activity& activity) {
  return *reinterpret_cast<const Activity*>(&activity);
}

// The names are those that Nsight Systems and torch.profiler use. Empty for overhead that lies
// inside no call of the program's, such as a flush.
std::string_view OverheadName(uint32_t kind) {
  switch (kind) {
    case 1:
      return "JIT Compilation";
    case 2 << 16:
      return "CUPTI Instrumentation";
    case 3 << 16:
      return "CUPTI Resource Management";
    case 4 << 16:
      return "Runtime Triggered Module Loading";
    case 5 << 16:
      return "Lazy Function Loading";
    case 6 << 16:
      return "Command Buffer Full";
    case 7 << 16:
      return "Activity Buffer Request";
    default:
      return {};
  }
}

}  // namespace

ActivityRecorder::ActivityRecorder(Session& session, uint32_t cupti_version,
                                   int64_t clock_offset_ns)
    : session_(session),
      cupti_version_(cupti_version),
      clock_(clock_offset_ns),
      writer_(session.NewWriter(ring::Lane::kActivity)) {}

void ActivityRecorder::Record(std::span<const CUpti_Activity* const> records,
                              const BufferPool& pool) {
  const std::lock_guard lock(mutex_);
  shapes_.StartBuffer();
  clock_.Calibrate();
  int64_t end_ns = 0;
  if (pool.holds_many()) {
    for (const CUpti_Activity* activity : records) {
      if (IsAKernel(activity)) end_ns = std::max(end_ns, TimeNs(As<KernelActivity>(*activity).end));
    }
  }
  const bool sheds_kernels = pool.MustShed(end_ns);
  if (sheds_kernels)
    session_.losses().work += static_cast<uint64_t>(std::ranges::count_if(records, IsAKernel));
  for (const CUpti_Activity* activity : records) {
    if (!IsAKernel(activity)) {
      RecordOther(*activity);
    } else if (!sheds_kernels) {
      RecordKernel(*activity);
    }
  }
  if (session_.header().host.may_end_container) ring::Wake(session_.header().host_exiting);
}

[[gnu::noinline]] void ActivityRecorder::RecordOther(const CUpti_Activity& activity) {
  switch (activity.kind) {
    case CUPTI_ACTIVITY_KIND_MEMCPY:
      return RecordCopy(activity);
    case CUPTI_ACTIVITY_KIND_MEMCPY2:
      return Write(CopyFrom(As<PeerCopyActivity>(activity)));
    case CUPTI_ACTIVITY_KIND_MEMSET:
      return RecordMemset(activity);
    case CUPTI_ACTIVITY_KIND_GRAPH_TRACE:
      return RecordGraph(activity);
    case CUPTI_ACTIVITY_KIND_SYNCHRONIZATION:
      return RecordSync(activity);
    case CUPTI_ACTIVITY_KIND_CUDA_EVENT:
      return RecordEvent(activity);
    case CUPTI_ACTIVITY_KIND_MEMORY2:
      return RecordMemory(activity);
    case CUPTI_ACTIVITY_KIND_MEMORY_POOL:
      return RecordPool(activity);
    case CUPTI_ACTIVITY_KIND_DEVICE:
      return RecordDevice(activity);
    case CUPTI_ACTIVITY_KIND_OVERHEAD:
      return RecordOverhead(activity);
    case CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER:
      return RecordUnifiedMemory(activity);
    default:
      if (activity.kind == HostLaunchActivity::kKind)
        RecordHostFunction(As<HostLaunchActivity>(activity));
      if (activity.kind == GraphHostNodeActivity::kKind)
        RecordHostFunction(As<GraphHostNodeActivity>(activity));
  }
}

void ActivityRecorder::UseClock(CUpti_TimestampCallbackFunc clock) {
  const std::lock_guard lock(mutex_);
  clock_.Replace(clock);
}

template <typename Activity>
ring::Work ActivityRecorder::WorkFrom(const Activity& activity) const {
  ring::Work work{};
  work.start_ns = TimeNs(activity.start);
  work.end_ns = TimeNs(activity.end);
  work.graph_node = activity.graphNodeId;
  work.correlation = activity.correlationId;
  work.shape.device = activity.deviceId;
  work.shape.context = activity.contextId;
  work.shape.stream = activity.streamId;
  return work;
}

template <typename Activity>
ring::Work ActivityRecorder::CopyFrom(const Activity& activity) const {
  ring::Work work = WorkFrom(activity);
  work.bytes = activity.bytes;
  work.shape.type = ring::Shape::kCopy;
  work.shape.direction = activity.copyKind;
  work.shape.source = activity.srcKind;
  work.shape.destination = activity.dstKind;
  return work;
}

[[gnu::always_inline]] inline void ActivityRecorder::RecordKernel(const CUpti_Activity& activity) {
  const auto& kernel = As<KernelActivity>(activity);
  uint32_t shape = shapes_.Find(kernel);
  if (shape == KernelShapes::kNone) [[unlikely]] {
    if (!session_.settings().HasDevice(kernel.deviceId)) return;
    saw_work_.store(true, std::memory_order_relaxed);
    shape = shapes_.Add(kernel);
  }
  const auto make = [&] {
    return ring::Kernel{TimeNs(kernel.start), TimeNs(kernel.end), kernel.graphNodeId,
                        kernel.correlationId, shape};
  };
  if (shape == KernelShapes::kNone || !writer_.Emplace(make)) ++session_.losses().work;
}

void ActivityRecorder::RecordCopy(const CUpti_Activity& activity) {
  const auto& copy = As<CopyActivity>(activity);
  if (OwnCalls::Contains(copy.correlationId)) return;
  ring::Work work = CopyFrom(copy);
  if (copy.runtimeCorrelationId != 0 && copy.runtimeCorrelationId != copy.correlationId) {
    work.correlation = copy.runtimeCorrelationId;
    work.driver_correlation = copy.correlationId;
  }
  if (cupti_version_ >= kCupti12Point8) {
    uint64_t copies = 0;
    std::memcpy(&copies, reinterpret_cast<const char*>(&copy) + kCopyCountOffset, sizeof(copies));
    if (copies > 1) work.shape.copies = static_cast<uint32_t>(copies);
  }
  Write(work);
}

void ActivityRecorder::RecordMemset(const CUpti_Activity& activity) {
  const auto& fill = As<MemsetActivity>(activity);
  ring::Work work = WorkFrom(fill);
  work.bytes = fill.bytes;
  work.shape.type = ring::Shape::kMemset;
  work.shape.destination = static_cast<uint8_t>(fill.memoryKind);
  Write(work);
}

void ActivityRecorder::RecordGraph(const CUpti_Activity& activity) {
  const auto& graph = As<GraphActivity>(activity);
  ring::Work work{};
  work.start_ns = TimeNs(graph.start);
  work.end_ns = TimeNs(graph.end);
  work.correlation = graph.correlationId;
  work.shape.type = ring::Shape::kGraph;
  work.shape.device = graph.deviceId;
  work.shape.context = graph.contextId;
  work.shape.stream = graph.streamId;
  work.shape.name = graph.graphId;
  Write(work);
}

void ActivityRecorder::RecordSync(const CUpti_Activity& activity) {
  const auto& sync = As<SyncActivity>(activity);
  if (OwnCalls::Contains(sync.correlationId)) return;
  const ring::Sync record{.start_ns = TimeNs(sync.start),
                          .end_ns = TimeNs(sync.end),
                          .type = sync.type,
                          .correlation = sync.correlationId,
                          .context = sync.contextId,
                          .stream = static_cast<int32_t>(sync.streamId),
                          .event = static_cast<int32_t>(sync.cudaEventId)};
  if (!writer_.Write(record)) ++session_.losses().host;
}

void ActivityRecorder::RecordEvent(const CUpti_Activity& activity) {
  const auto& event = As<EventActivity>(activity);
  const ring::Sync record{.start_ns = 0,
                          .end_ns = 0,
                          .type = ring::Sync::kEventRecorded,
                          .correlation = event.correlationId,
                          .context = event.contextId,
                          .stream = static_cast<int32_t>(event.streamId),
                          .event = static_cast<int32_t>(event.eventId)};
  if (!writer_.Write(record)) ++session_.losses().host;
}

void ActivityRecorder::RecordMemory(const CUpti_Activity& activity) {
  const auto& memory = As<MemoryActivity>(activity);
  if (OwnCalls::Contains(memory.correlationId)) return;
  // A `__managed__` variable is allocated by no call.
  if (memory.memoryKind == CUPTI_ACTIVITY_MEMORY_KIND_MANAGED_STATIC) saw_managed_memory_ = true;
  ring::Memory record{.time_ns = TimeNs(memory.timestamp),
                      .address = memory.address,
                      .bytes = memory.bytes,
                      .correlation = memory.correlationId,
                      .device = memory.deviceId,
                      .operation = static_cast<uint8_t>(memory.memoryOperationType),
                      .kind = static_cast<uint8_t>(memory.memoryKind)};
  // Only a local pool has sizes.
  if (memory.memoryPoolConfig.memoryPoolType == CUPTI_ACTIVITY_MEMORY_POOL_TYPE_LOCAL) {
    record.pool = memory.memoryPoolConfig.address;
    record.pool_reserved_bytes = memory.memoryPoolConfig.pool.size;
    record.pool_used_bytes = memory.memoryPoolConfig.utilizedSize;
  }
  Write(record);
}

void ActivityRecorder::RecordPool(const CUpti_Activity& activity) {
  const auto& pool = As<PoolActivity>(activity);
  if (pool.memoryPoolType != CUPTI_ACTIVITY_MEMORY_POOL_TYPE_LOCAL) return;
  Write(ring::Memory{.time_ns = TimeNs(pool.timestamp),
                     .pool = pool.address,
                     .pool_reserved_bytes = pool.size,
                     .pool_used_bytes = pool.utilizedSize,
                     .correlation = pool.correlationId,
                     .device = pool.deviceId,
                     .operation = ring::Memory::kPoolChange});
}

// The name is not freed: only the 13.x headers say that it is ours.
void ActivityRecorder::RecordDevice(const CUpti_Activity& activity) {
  const auto& device = As<DeviceActivity>(activity);
  ring::Device record{.memory_bytes = device.globalMemorySize,
                      .memory_bandwidth_kb_per_s = device.globalMemoryBandwidth,
                      .id = device.id,
                      .sm_count = device.numMultiprocessors,
                      .compute_major = device.computeCapabilityMajor,
                      .compute_minor = device.computeCapabilityMinor,
                      .clock_khz = device.coreClockRate,
                      .uuid = {},
                      .visible = device.isCudaVisible != 0};
  const CUuuid uuid = device.isMigEnabled != 0 ? device.migUuid : device.uuid;
  std::memcpy(record.uuid.data(), uuid.bytes, record.uuid.size());
  session_.WriteControl(record, device.name != nullptr ? device.name : "");
  saw_device_ = true;
}

void ActivityRecorder::RecordOverhead(const CUpti_Activity& activity) {
  const auto& overhead = As<OverheadActivity>(activity);
  if (cupti_version_ >= kCupti12Point4) {
    void* details = nullptr;
    std::memcpy(static_cast<void*>(&details),
                reinterpret_cast<const char*>(&overhead) + kOverheadDataOffset, sizeof(details));
    std::free(details);
  }
  const std::string_view name = OverheadName(overhead.overheadKind);
  if (name.empty() || overhead.objectKind != CUPTI_ACTIVITY_OBJECT_THREAD) return;
  const ring::Overhead record{TimeNs(overhead.start), TimeNs(overhead.end),
                              ThreadIds::KernelId(overhead.objectId.pt.threadId)};
  if (!writer_.Write(record, name)) ++session_.losses().host;
}

template <typename Activity>
void ActivityRecorder::RecordHostFunction(const Activity& activity) {
  const ring::Overhead record{TimeNs(activity.start), TimeNs(activity.end),
                              ThreadIds::KernelId(activity.thread)};
  if (!writer_.Write(record, "Host Function")) ++session_.losses().host;
}

void ActivityRecorder::RecordUnifiedMemory(const CUpti_Activity& activity) {
  const auto& counter = As<UnifiedMemoryActivity>(activity);
  const auto faults = [&](uint8_t operation, uint64_t count, uint32_t device) {
    const ring::Memory record{.time_ns = TimeNs(counter.start),
                              .address = counter.address,
                              .bytes = count,
                              .device = device,
                              .operation = operation,
                              .kind = CUPTI_ACTIVITY_MEMORY_KIND_MANAGED};
    if (!writer_.Write(record)) ++session_.losses().host;
  };
  const auto migration = [&](CUpti_ActivityMemcpyKind direction, uint32_t device) {
    ring::Work work{};
    work.start_ns = TimeNs(counter.start);
    work.end_ns = TimeNs(counter.end);
    work.bytes = counter.value;
    work.shape.type = ring::Shape::kCopy;
    work.shape.device = device;
    work.shape.direction = static_cast<uint8_t>(direction);
    work.shape.source = work.shape.destination = CUPTI_ACTIVITY_MEMORY_KIND_MANAGED;
    work.shape.migration = counter.flags == CUPTI_ACTIVITY_UNIFIED_MEMORY_MIGRATION_CAUSE_USER
                               ? ring::Shape::kPrefetch
                               : ring::Shape::kOnDemand;
    Write(work);
  };
  switch (counter.counterKind) {
    case CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD:
      return migration(CUPTI_ACTIVITY_MEMCPY_KIND_HTOD, counter.dstId);
    case CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH:
      return migration(CUPTI_ACTIVITY_MEMCPY_KIND_DTOH, counter.srcId);
    case CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOD:
      return migration(CUPTI_ACTIVITY_MEMCPY_KIND_DTOD, counter.dstId);
    case CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_GPU_PAGE_FAULT:
      return faults(ring::Memory::kGpuPageFaults, counter.value, counter.srcId);
    case CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_CPU_PAGE_FAULT_COUNT:
      return faults(ring::Memory::kCpuPageFault, 1, 0);
    default:
      return;
  }
}

void ActivityRecorder::Write(const ring::Memory& memory) {
  if (memory.kind != CUPTI_ACTIVITY_MEMORY_KIND_PINNED &&
      !session_.settings().HasDevice(memory.device))
    return;
  if (!writer_.Write(memory)) ++session_.losses().host;
}

void ActivityRecorder::Write(const ring::Work& work) {
  if (!session_.settings().HasDevice(work.shape.device)) return;
  saw_work_.store(true, std::memory_order_relaxed);
  if (!writer_.Write(work)) ++session_.losses().work;
}

}  // namespace brick::capture
