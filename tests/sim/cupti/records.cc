#include "tests/sim/cupti/records.h"

#include <pthread.h>
#include <unistd.h>

#include <cmath>
#include <cstdlib>
#include <cstring>

#include "tests/sim/driver/device.h"
#include "tests/sim/driver/options.h"

namespace sim {
namespace {

// Fields that are newer than the headers are filled with this.
constexpr uint8_t kUnknownField = 0xab;

template <typename Activity>
Record Pack(const Activity& activity) {
  Record record;
  record.size = RecordBytes(activity.kind);
  std::memcpy(record.bytes.data(), &activity, sizeof(activity));
  if (record.size > sizeof(activity)) {
    std::memset(&record.bytes[sizeof(activity)], kUnknownField, record.size - sizeof(activity));
  }
  return record;
}

struct ClockReading {
  uint64_t ticks = 0;
  int64_t ns = 0;
};

CUpti_TimestampCallbackFunc client_clock = nullptr;
ClockReading clock_origin;
double ticks_per_ns = 1;

// A reading that the thread was interrupted in would skew every later time.
ClockReading ReadClientClock() {
  for (int64_t allowed_ns = 200;; allowed_ns += 10) {
    const int64_t before_ns = NowNs();
    const uint64_t ticks = client_clock();
    if (NowNs() - before_ns < allowed_ns) return {ticks, before_ns};
  }
}

uint64_t CuptiTime(int64_t time_ns, int64_t skew_ns) {
  if (time_ns == 0) return 0;
  if (client_clock == nullptr)
    return static_cast<uint64_t>(OnWallClock(time_ns) + GetOptions().clock_offset_ns + skew_ns);
  const ClockReading now = ReadClientClock();
  if (now.ns > clock_origin.ns) {
    ticks_per_ns = static_cast<double>(now.ticks - clock_origin.ticks) /
                   static_cast<double>(now.ns - clock_origin.ns);
  }
  return now.ticks + static_cast<uint64_t>(std::lround(
                         static_cast<double>(time_ns + skew_ns - now.ns) * ticks_per_ns));
}

// CUPTI's default.
uint32_t ThreadId() { return static_cast<uint32_t>(pthread_self()); }

template <typename Activity>
Record PackTimed(Activity activity, const Operation& operation, Correlation correlation) {
  constexpr bool kOnDevice = requires { activity.deviceId; };
  const int64_t skew_ns = kOnDevice ? GetOptions().gpu_skew_ns : 0;
  activity.kind = operation.kind;
  activity.start = CuptiTime(operation.start_ns, skew_ns);
  activity.end = CuptiTime(operation.end_ns, skew_ns);
  activity.correlationId = correlation.innermost;
  activity.contextId = operation.device + 1;
  activity.streamId = operation.stream;
  if constexpr (kOnDevice) {
    activity.deviceId = operation.device;
    if constexpr (requires { activity.graphNodeId; }) activity.graphNodeId = operation.graph_node;
    activity.graphId = static_cast<uint32_t>(operation.graph_node >> 32);
  }
  Record record = Pack(activity);
  record.end_offset = offsetof(Activity, end);
  record.done_ns = operation.done_ns;
  return record;
}

CUpti_ActivityKernel10 Kernel(const Operation& operation) {
  CUpti_ActivityKernel10 kernel{};
  kernel.name = operation.name;
  kernel.gridX = static_cast<int32_t>(operation.grid[0]);
  kernel.gridY = static_cast<int32_t>(operation.grid[1]);
  kernel.gridZ = static_cast<int32_t>(operation.grid[2]);
  kernel.blockX = static_cast<int32_t>(operation.block[0]);
  kernel.blockY = static_cast<int32_t>(operation.block[1]);
  kernel.blockZ = static_cast<int32_t>(operation.block[2]);
  kernel.staticSharedMemory = static_cast<int32_t>(operation.static_shared_bytes);
  kernel.dynamicSharedMemory = static_cast<int32_t>(operation.dynamic_shared_bytes);
  kernel.registersPerThread = operation.registers;
  kernel.localMemoryPerThread = operation.local_bytes;
  kernel.clusterX = operation.cluster[0];
  kernel.clusterY = operation.cluster[1];
  kernel.clusterZ = operation.cluster[2];
  return kernel;
}

template <typename Activity>
Activity Copy(const Operation& operation) {
  Activity copy{};
  copy.bytes = operation.bytes;
  copy.copyKind = operation.copy_kind;
  copy.srcKind = operation.source;
  copy.dstKind = operation.destination;
  return copy;
}

uint64_t PoolAddress(const Operation& operation) { return 0x300000000 + operation.device; }

template <typename Activity>
Record PackMemory(Activity activity, const Operation& operation, Correlation correlation) {
  activity.kind = operation.kind;
  activity.correlationId = correlation.innermost;
  activity.deviceId = operation.device;
  activity.timestamp = CuptiTime(operation.start_ns, 0);
  return Pack(activity);
}

CUpti_ActivityMemory4 Memory(const Operation& operation) {
  CUpti_ActivityMemory4 memory{};
  memory.memoryOperationType = operation.is_release
                                   ? CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_RELEASE
                                   : CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_ALLOCATION;
  memory.memoryKind = static_cast<CUpti_ActivityMemoryKind>(operation.destination);
  memory.address = operation.address;
  memory.bytes = operation.bytes;
  if (operation.pool_reserved_bytes == 0) return memory;
  memory.memoryPoolConfig.memoryPoolType = CUPTI_ACTIVITY_MEMORY_POOL_TYPE_LOCAL;
  memory.memoryPoolConfig.address = PoolAddress(operation);
  memory.memoryPoolConfig.pool.size = operation.pool_reserved_bytes;
  memory.memoryPoolConfig.utilizedSize = operation.pool_used_bytes;
  return memory;
}

CUpti_ActivityMemoryPool3 NewPool(const Operation& operation) {
  CUpti_ActivityMemoryPool3 pool{};
  pool.memoryPoolOperationType = CUPTI_ACTIVITY_MEMORY_POOL_OPERATION_TYPE_CREATED;
  pool.memoryPoolType = CUPTI_ACTIVITY_MEMORY_POOL_TYPE_LOCAL;
  pool.address = PoolAddress(operation);
  return pool;
}

template <typename Activity>
Record PackSpan(Activity activity, const Operation& operation) {
  activity.kind = operation.kind;
  activity.start = CuptiTime(operation.start_ns, 0);
  activity.end = CuptiTime(operation.end_ns, 0);
  Record record = Pack(activity);
  record.end_offset = offsetof(Activity, end);
  record.done_ns = operation.done_ns;
  return record;
}

CUpti_ActivityOverhead3 Overhead(const Operation& operation, Correlation correlation) {
  CUpti_ActivityOverhead3 overhead{};
  overhead.overheadKind = static_cast<CUpti_ActivityOverheadKind>(operation.detail);
  overhead.objectKind = CUPTI_ACTIVITY_OBJECT_THREAD;
  overhead.objectId.pt = {static_cast<uint32_t>(getpid()), ThreadId()};
  overhead.correlationId = correlation.innermost;
  // The client frees it.
  if (operation.detail == CUPTI_ACTIVITY_OVERHEAD_COMMAND_BUFFER_FULL)
    overhead.overheadData = std::calloc(1, sizeof(CUpti_ActivityOverheadCommandBufferFullData));
  return overhead;
}

CUpti_ActivityUnifiedMemoryCounter3 Counter(const Operation& operation) {
  CUpti_ActivityUnifiedMemoryCounter3 counter{};
  counter.counterKind = static_cast<CUpti_ActivityUnifiedMemoryCounterKind>(operation.detail);
  counter.value = operation.bytes;
  counter.address = operation.address;
  counter.flags = operation.cause;
  counter.streamId = UINT32_MAX;
  const bool is_upload =
      operation.detail == CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD;
  (is_upload ? counter.dstId : counter.srcId) = operation.device;
  return counter;
}

// CUpti_ActivityHostLaunch, from the headers of 13.2.
struct HostLaunch {
  CUpti_ActivityKind kind = kHostLaunch;
  uint32_t stream = 0;
  uint32_t context = 0;
  uint32_t device = 0;
  uint32_t correlation = 0;
  uint32_t process = 0;
  uint32_t thread = 0;
  uint32_t padding = 0;
  uint64_t start = 0;
  uint64_t end = 0;
};

}  // namespace

void ReplaceClock(CUpti_TimestampCallbackFunc clock) {
  client_clock = clock;
  clock_origin = ReadClientClock();
  // Long enough to tell its rate.
  WaitUntil(clock_origin.ns + 2'000'000);
}

Record MakeApiRecord(CUpti_ActivityKind kind, uint32_t id, int64_t start_ns,
                     const CUpti_CallbackData& call) {
  CUpti_ActivityAPI api{};
  api.cbid = id;
  api.processId = static_cast<uint32_t>(getpid());
  api.threadId = ThreadId();
  api.correlationId = call.correlationId;
  api.returnValue = *static_cast<const uint32_t*>(call.functionReturnValue);
  return PackSpan(api, {.kind = kind, .start_ns = start_ns, .end_ns = NowNs()});
}

Record MakeExternalRecord(CUpti_ExternalCorrelationKind kind, uint64_t id, uint32_t correlation) {
  return Pack(CUpti_ActivityExternalCorrelation{CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION, kind, id,
                                                correlation, 0});
}

size_t RecordBytes(CUpti_ActivityKind kind) {
  const int64_t version = GetOptions().version;
  switch (kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
      return version >= 130100 ? 224 : version >= 130000 ? 216 : 208;
    case CUPTI_ACTIVITY_KIND_MEMCPY:
      return version >= 26 ? 96 : 88;
    case CUPTI_ACTIVITY_KIND_MEMCPY2:
      return 96;
    case CUPTI_ACTIVITY_KIND_MEMSET:
      return 88;
    case CUPTI_ACTIVITY_KIND_SYNCHRONIZATION:
      return version >= 26 ? 56 : 40;
    case CUPTI_ACTIVITY_KIND_CUDA_EVENT:
      return version >= 26 ? 56 : 24;
    case CUPTI_ACTIVITY_KIND_MEMORY2:
      return version >= 24 ? 128 : 120;
    case CUPTI_ACTIVITY_KIND_MEMORY_POOL:
      return version >= 130000 ? 80 : 72;
    case CUPTI_ACTIVITY_KIND_DEVICE:
      return version >= 130200 ? 192 : version >= 22 ? 184 : 176;
    case CUPTI_ACTIVITY_KIND_GRAPH_TRACE:
      return sizeof(CUpti_ActivityGraphTrace2);
    case CUPTI_ACTIVITY_KIND_RUNTIME:
    case CUPTI_ACTIVITY_KIND_DRIVER:
      return 40;
    case CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION:
      return 24;
    case CUPTI_ACTIVITY_KIND_OVERHEAD:
      return version >= 22 ? 56 : 40;
    case CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER:
      return version >= 26 ? 104 : 64;
    default:
      return kind == kHostLaunch && version >= 130100 ? sizeof(HostLaunch) : 0;
  }
}

Record MakeRecord(const Operation& operation, Correlation correlation) {
  if (operation.kind == CUPTI_ACTIVITY_KIND_MEMCPY) {
    auto copy = Copy<CUpti_ActivityMemcpy6>(operation);
    copy.runtimeCorrelationId = correlation.runtime;
    copy.copyCount = operation.copies;
    return PackTimed(copy, operation, correlation);
  }
  if (operation.kind == CUPTI_ACTIVITY_KIND_MEMCPY2) {
    return PackTimed(Copy<CUpti_ActivityMemcpyPtoP4>(operation), operation, correlation);
  }
  if (operation.kind == CUPTI_ACTIVITY_KIND_GRAPH_TRACE) {
    CUpti_ActivityGraphTrace2 graph{};
    graph.endDeviceId = operation.device;
    graph.endContextId = operation.device + 1;
    return PackTimed(graph, operation, correlation);
  }
  if (operation.kind == CUPTI_ACTIVITY_KIND_MEMSET) {
    CUpti_ActivityMemset4 fill{};
    fill.bytes = operation.bytes;
    fill.memoryKind = operation.destination;
    return PackTimed(fill, operation, correlation);
  }
  if (operation.kind == CUPTI_ACTIVITY_KIND_SYNCHRONIZATION) {
    CUpti_ActivitySynchronization2 sync{};
    sync.type = operation.sync_type;
    sync.cudaEventId = operation.event;
    return PackTimed(sync, operation, correlation);
  }
  if (operation.kind == CUPTI_ACTIVITY_KIND_CUDA_EVENT) {
    CUpti_ActivityCudaEvent2 event{};
    event.kind = operation.kind;
    event.correlationId = correlation.innermost;
    event.contextId = operation.device + 1;
    event.streamId = operation.stream;
    event.eventId = operation.event;
    return Pack(event);
  }
  if (operation.kind == CUPTI_ACTIVITY_KIND_OVERHEAD)
    return PackSpan(Overhead(operation, correlation), operation);
  if (operation.kind == CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER)
    return PackSpan(Counter(operation), operation);
  if (operation.kind == kHostLaunch) {
    return PackSpan(HostLaunch{.stream = operation.stream,
                               .device = operation.device,
                               .correlation = correlation.innermost,
                               .thread = 1},
                    operation);
  }
  if (operation.kind == CUPTI_ACTIVITY_KIND_MEMORY2)
    return PackMemory(Memory(operation), operation, correlation);
  if (operation.kind == CUPTI_ACTIVITY_KIND_MEMORY_POOL)
    return PackMemory(NewPool(operation), operation, correlation);
  return PackTimed(Kernel(operation), operation, correlation);
}

Record MakeDeviceRecord(uint32_t device) {
  CUpti_ActivityDevice5 record{};
  record.kind = CUPTI_ACTIVITY_KIND_DEVICE;
  record.id = device;
  record.name = kDeviceName;
  record.numMultiprocessors = kSmCount;
  record.globalMemorySize = kMemoryBytes;
  record.globalMemoryBandwidth = 3'000'000'000;
  record.coreClockRate = static_cast<uint32_t>(GetOptions().clock_khz);
  record.computeCapabilityMajor = 9;
  record.isCudaVisible = 1;
  std::memset(record.uuid.bytes, 0x51, sizeof(record.uuid.bytes));
  record.uuid.bytes[15] = static_cast<char>(GetOptions().first_uuid + device);
  return Pack(record);
}

}  // namespace sim
