// What the blocks of the ring hold. A record is a Prefix, one of the structs below and its text,
// padded to a multiple of 8 bytes.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace brick::ring {

enum class Type : uint16_t {
  kCall,
  kPush,
  kPop,
  kUnwind,
  kStart,
  kEnd,
  kMark,
  kGraphEvent,
  kThreadEnd,
  kThreadName,
  kKernelName,
  kWork,
  kSync,
  kMemory,
  kPause,
  kDevice,
  kCupti,
  kProblem,
};

struct Prefix {
  Type type;
  uint16_t body_bytes;
  uint16_t text_bytes;
  uint16_t unused;
};

// The most text in one record. Longer kernel names take several records.
inline constexpr size_t kMaxTextBytes = 4096;

constexpr size_t RecordBytes(size_t body_bytes, size_t text_bytes) {
  return (sizeof(Prefix) + body_bytes + text_bytes + 7) & ~size_t{7};
}

// Thread lanes.

struct Call {
  static constexpr Type kType = Type::kCall;
  int64_t start_ns;
  int64_t end_ns;
  uint32_t correlation;
  uint16_t api;  // An index into kApis.
  uint16_t result : 14;
  uint16_t captured : 1;
  uint16_t nested : 1;
};

// The text of these three is the NVTX domain, a zero byte and the message.
struct Push {
  static constexpr Type kType = Type::kPush;
  int64_t time_ns;
};

struct Start {
  static constexpr Type kType = Type::kStart;
  int64_t time_ns;
  uint64_t id;
};

struct Mark {
  static constexpr Type kType = Type::kMark;
  int64_t time_ns;
};

struct Pop {
  static constexpr Type kType = Type::kPop;
  int64_t time_ns;
  uint64_t index;  // Among the thread's pushed ranges: each domain has its own stack.
};

// After a drop: forget all pushed ranges but the first `keep`. Those still open are pushed again.
struct Unwind {
  static constexpr Type kType = Type::kUnwind;
  uint64_t keep;
};

// A graph may be made on one thread and used on another, so these have an order of their own.
struct GraphEvent {
  static constexpr Type kType = Type::kGraphEvent;
  enum class Kind : uint8_t {
    kGraphCreated,
    kGraphDestroyed,
    kNodeCreated,
    kNodeCloned,
    kNodeDestroyed,
    kInstantiated,
    kUpdated,
    kExecutableDestroyed,
  };
  uint64_t serial = 0;  // From Header::last_serial.
  int64_t time_ns = 0;
  int64_t capture_start_ns = 0;  // For a node made by a captured call.
  uint64_t graph = 0;            // Handles.
  uint64_t executable = 0;
  uint64_t node = 0;  // CUPTI's ids.
  uint64_t original_node = 0;
  uint32_t correlation = 0;  // Of the outermost recorded call that it happened in, or 0.
  Kind kind = Kind::kGraphCreated;
  bool is_work = false;  // The node is a kernel, a copy or a memset.
  bool in_update = false;
};

struct ThreadEnd {
  static constexpr Type kType = Type::kThreadEnd;
  int64_t time_ns;
};

// In the lane of the thread that started the range if that thread ends it, else the control lane.
struct End {
  static constexpr Type kType = Type::kEnd;
  int64_t time_ns;
  uint64_t id;
};

// The activity lane.

// The text is the part of the name at `offset`. Offset 0 starts the id afresh.
struct KernelName {
  static constexpr Type kType = Type::kKernelName;
  uint32_t id;
  uint32_t offset;
};

// The enumerations are those of brick.v1.Shape. It has no padding, so it can be hashed as bytes.
struct Shape {
  enum : uint8_t { kKernel, kCopy, kMemset };
  uint8_t type;
  uint8_t direction;
  uint8_t source;
  uint8_t destination;
  uint32_t device;
  uint32_t context;
  uint32_t stream;
  uint32_t name;
  std::array<uint32_t, 3> grid;
  std::array<uint32_t, 3> block;
  uint32_t static_shared_bytes;
  uint32_t dynamic_shared_bytes;
  uint32_t registers;
  uint32_t copies;
  uint32_t unused;
};

struct Work {
  static constexpr Type kType = Type::kWork;
  int64_t start_ns;
  int64_t end_ns;
  uint64_t bytes;
  uint64_t graph_node;
  uint32_t correlation;
  uint32_t driver_correlation;
  Shape shape;
};

struct Sync {
  static constexpr Type kType = Type::kSync;
  int64_t start_ns;
  int64_t end_ns;
  uint32_t type;
  uint32_t correlation;
  uint32_t context;
  int32_t stream;
  int32_t event;
};

// The enumerations are those of brick.v1.MemoryEvents.
struct Memory {
  static constexpr Type kType = Type::kMemory;
  enum : uint8_t { kAllocation = 1, kRelease, kPoolChange };
  int64_t time_ns = 0;
  uint64_t address = 0;
  uint64_t bytes = 0;
  uint64_t pool = 0;
  uint64_t pool_reserved_bytes = 0;
  uint64_t pool_used_bytes = 0;
  uint32_t correlation = 0;
  uint32_t device = 0;
  uint8_t operation = 0;
  uint8_t kind = 0;
};

// The control lane. The text is a name, a path or a message.

struct ThreadName {
  static constexpr Type kType = Type::kThreadName;
  int64_t thread;
};

struct Device {
  static constexpr Type kType = Type::kDevice;
  uint64_t memory_bytes;
  uint64_t memory_bandwidth_kb_per_s;
  uint32_t id;
  uint32_t sm_count;
  uint32_t compute_major;
  uint32_t compute_minor;
  std::array<char, 16> uuid;
  bool visible;
};

struct Pause {
  static constexpr Type kType = Type::kPause;
  int64_t time_ns;  // 0 if the process starts paused.
  bool paused;
};

struct Cupti {
  static constexpr Type kType = Type::kCupti;
  uint32_t version;
  bool some_devices_only;
};

struct Problem {
  static constexpr Type kType = Type::kProblem;
};

static_assert(RecordBytes(sizeof(Call), 0) == 32);
static_assert(RecordBytes(sizeof(Work), 0) == 112);
static_assert(sizeof(Shape) == 64);

}  // namespace brick::ring
