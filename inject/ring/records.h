// What the blocks of the ring hold. A record is a Prefix, one of the structs below and its text,
// padded to a multiple of 8 bytes.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "inject/ring/host_state.h"

namespace brick::ring {

enum class Type : uint16_t {
  kPart,
  kCall,
  kOrigin,
  kStack,
  kFailure,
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
  kObject,
  kFunction,
  kImage,
  kUnload,
  kNcclPayload,
  kGemmLog,
  kDeclaredWork,
  kNote,
  kTensor,
  kTensorPart,
  kOverhead,
  kDefects,
  kPythonFrame,
  kSample,
  kTensorChange,
  kKernelShape,
  kKernel,
};

// Counts the records that become events of a run. A range is counted at its end.
struct EventCounts {
  uint64_t work = 0;
  uint64_t host = 0;

  constexpr void Add(Type type) {
    using enum Type;
    if (type == kWork || type == kKernel) ++work;
    if (type == kCall || type == kFailure || type == kPop || type == kEnd || type == kMark ||
        type == kSync || type == kMemory || type == kNote || type == kTensor || type == kOverhead)
      ++host;
  }
};

// A bool that any byte is valid for.
class Flag {
 public:
  Flag() = default;
  // NOLINTBEGIN(google-explicit-constructor)
  constexpr Flag(bool value) : byte_(value ? 1 : 0) {}
  constexpr operator bool() const { return byte_ != 0; }
  // NOLINTEND(google-explicit-constructor)

 private:
  uint8_t byte_;
};

struct Prefix {
  Type type;
  uint16_t body_bytes;
  uint16_t text_bytes;
  uint16_t continues;  // 1 if its text goes on from the Part before it.
};

// The most text in one record.
inline constexpr size_t kMaxTextBytes = 4096;

constexpr size_t RecordBytes(size_t body_bytes, size_t text_bytes) {
  return (sizeof(Prefix) + body_bytes + text_bytes + 7) & ~size_t{7};
}

// The start of a text that is too long for its record.
struct Part {
  static constexpr Type kType = Type::kPart;
};

// Thread lanes.

// Where the open call came from, and what it launches. The text is the kernel's arguments, or a
// Transfer (transfer.h). A second one in a call adds to the first.
struct Origin {
  static constexpr Type kType = Type::kOrigin;
  static constexpr uint16_t kPassing = 1;  // The number of one that only its own call refers to.
  static constexpr uint16_t kNumbers = 1 << 15;
  static constexpr uint16_t kSetsPerShape = 64;  // The sets of arguments that are kept by default.
  uint64_t function = 0;                         // The id of a Function, or 0.
  uint64_t stack = 0;                            // The id of a Stack, or 0.
  uint32_t correlation = 0;                      // Of the outermost call.
  uint32_t shape : 31 = 0;  // A hash of the grid, the block and the shared memory.
  uint32_t has_arguments : 1 = 0;
  uint16_t number = kPassing;  // It stands for this one in its thread, until another takes it.
  Flag is_over_limit = false;  // Its arguments were not looked at, as its shape has all its sets.
};

// The text is 64-bit words, innermost first: return addresses, and the words of PythonFrames. Those
// records come earlier, and so do the Objects that hold the addresses.
struct Stack {
  static constexpr Type kType = Type::kStack;
  uint64_t id;
  uint64_t loads;        // As in Object: a library may take the place of one that was closed.
  uint64_t interpreter;  // An address in Python's program or library, or 0.
};

// The text is its function, a zero byte and its file. The sampler writes these too.
struct PythonFrame {
  static constexpr Type kType = Type::kPythonFrame;
  static constexpr uint64_t kMark = uint64_t{1} << 63;  // Each word has it, and no address.
  uint64_t word;
  uint64_t line;
};

// A failed call of a kind that is not recorded otherwise. The text is its name.
struct Failure {
  static constexpr Type kType = Type::kFailure;
  int64_t time_ns;
  uint64_t function;
  uint64_t stack;
  int32_t result;
  Flag added;  // It is brick's own synchronization.
};

// If it failed, the text is its result, as an int32_t.
struct Call {
  static constexpr Type kType = Type::kCall;
  static constexpr uint8_t kCaptured = 1;
  static constexpr uint8_t kNested = 2;
  int64_t start_ns;
  int64_t end_ns;
  uint32_t correlation;
  uint16_t origin;  // The number of an Origin, or 0.
  uint8_t api;      // An index into kApis.
  uint8_t flags;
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

// Of the innermost range. Whatever the payload lacks is 0.
struct NcclPayload {
  static constexpr Type kType = Type::kNcclPayload;
  uint64_t communicator;
  uint64_t bytes;
  uint32_t ranks;
  Flag has_bytes;
};

// The text is cuBLASLt's function, a zero byte and what it logged.
struct GemmLog {
  static constexpr Type kType = Type::kGemmLog;
  int64_t time_ns;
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
    kEmbedded,    // This call's clones are in `graph`, or in its child graphs.
    kParameters,  // The Origin before it is that of `node`, or of its clone in `executable`.
    // These two only in a process with conditional nodes.
    kLaunched,
    kLaunchFailed,
  };
  uint64_t serial = 0;  // From Header::last_serial.
  int64_t time_ns = 0;
  int64_t capture_start_ns = 0;  // For a node made by a captured call.
  uint64_t graph = 0;            // Handles. The nodes of an executable have no graph.
  uint64_t executable = 0;
  uint64_t node = 0;  // CUPTI's ids.
  uint64_t original_node = 0;
  uint64_t stack = 0;
  uint32_t correlation = 0;  // Of the outermost recorded call that it happened in, or 0.
  Kind kind = Kind::kGraphCreated;
  Flag is_work = false;  // The node is a kernel, a copy or a memset.
  Flag in_update = false;
};

// PyTorch's caching allocator has handed out a block, taken one back, or failed.
struct TensorChange {
  static constexpr Type kType = Type::kTensorChange;
  int64_t time_ns = 0;
  uint64_t order = 0;            // Among those of all threads.
  uint64_t address = 0;          // 0 if it failed.
  int64_t bytes = 0;             // Negative for a release.
  uint64_t allocated_bytes = 0;  // These two are the device's totals afterwards.
  uint64_t reserved_bytes = 0;
  uint64_t stack = 0;
  uint32_t device = 0;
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

// The text is the words of `python_frames` PythonFrames, innermost first. For a blocked thread, a
// copy of its stack from `stack_pointer` up follows them.
struct Sample {
  static constexpr Type kType = Type::kSample;
  int64_t time_ns = 0;
  int64_t thread = 0;
  uint64_t stack = 0;  // The id of a Stack of that thread's, in place of a text.
  uint64_t stack_pointer = 0;
  uint64_t program_counter = 0;
  uint64_t loads = 0;  // These two are as in Stack.
  uint64_t interpreter = 0;
  uint32_t period_us = 0;  // The time that it stands for. With 0, it lasts until the thread's next.
  uint16_t python_frames = 0;
  HostState state = HostState::kNotSampled;
};

// An id that comes again means that the host has forgotten all its names.
struct KernelName {
  static constexpr Type kType = Type::kKernelName;
  uint32_t id;
};

// The enumerations are those of brick.v1.Shape. It has no padding, so it can be hashed as bytes.
struct Shape {
  enum : uint8_t { kKernel, kCopy, kMemset, kGraph };
  enum : uint16_t { kOnDemand = 1, kPrefetch };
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
  uint32_t local_bytes;  // For each thread.
  std::array<uint16_t, 3> cluster;
  uint16_t migration;
};

// Kernels refer to it by its number, until another takes that.
struct KernelShape {
  static constexpr Type kType = Type::kKernelShape;
  static constexpr uint32_t kNumbers = 1 << 12;
  uint32_t number;
  Shape shape;
};

struct Kernel {
  static constexpr Type kType = Type::kKernel;
  int64_t start_ns;
  int64_t end_ns;
  uint64_t graph_node;
  uint32_t correlation;
  uint32_t shape;
};

// Any other work.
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
  static constexpr uint32_t kEventRecorded = 5;  // The other types are CUPTI's.
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  uint32_t type = 0;
  uint32_t correlation = 0;
  uint32_t context = 0;
  int32_t stream = -1;
  int32_t event = -1;
  uint64_t event_handle = 0;  // In place of CUPTI's id, where that is not known.
};

// Time that a host thread spent inside CUDA or CUPTI, on something other than its call. The text
// is what that was.
struct Overhead {
  static constexpr Type kType = Type::kOverhead;
  int64_t start_ns;
  int64_t end_ns;
  int64_t thread;
};

// The enumerations are those of brick.v1.MemoryEvents.
struct Memory {
  static constexpr Type kType = Type::kMemory;
  enum : uint8_t { kAllocation = 1, kRelease, kPoolChange, kGpuPageFaults, kCpuPageFault };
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
  Flag is_from_system = false;  // A name that NVTX has given wins over it.
};

struct Device {
  static constexpr Type kType = Type::kDevice;
  uint64_t memory_bytes;
  uint64_t memory_bandwidth_kb_per_s;
  uint32_t id;
  uint32_t sm_count;
  uint32_t compute_major;
  uint32_t compute_minor;
  uint32_t clock_khz;
  std::array<char, 16> uuid;
  Flag visible;
};

struct Pause {
  static constexpr Type kType = Type::kPause;
  int64_t time_ns;
  Flag paused;
  Flag is_aside;  // The program's own profiler has CUPTI.
};

// What a defect of this version of CUPTI spoils from now on.
struct Defects {
  static constexpr Type kType = Type::kDefects;
  int64_t time_ns;
  Flag graph_launches;
  Flag graph_loops;
};

struct Cupti {
  static constexpr Type kType = Type::kCupti;
  uint32_t version;
  Flag some_devices_only;
  Flag is_never_flushed;  // So work may be on record only long after it has ended.
};

struct Problem {
  static constexpr Type kType = Type::kProblem;
  uint8_t costs_events = 0;  // Else only details, such as stacks or code.
};

// Cut or padded to this size. Zeros if there is none.
using BuildId = std::array<char, 20>;

// A program or library in the host's memory. The text is its path.
struct Object {
  static constexpr Type kType = Type::kObject;
  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t bias = 0;   // Its addresses in memory, less those in its file.
  uint64_t loads = 0;  // How many objects the host had loaded when it saw this one.
  BuildId build_id = {};
};

struct Parameter {
  uint32_t offset;
  uint32_t size;
};

// The text is `parameter_count` Parameters, and the kernel's name.
struct Function {
  static constexpr Type kType = Type::kFunction;
  uint64_t id;
  uint32_t module;
  uint32_t parameter_count;
};

// A fatbin, a cubin or PTX. It is in the spool, or else in the file that the text names.
struct Image {
  static constexpr Type kType = Type::kImage;
  enum class Role : uint8_t {
    kLoaded,     // By a call.
    kAnnounced,  // The cubin that the driver chose, or compiled, on a lazy load.
    kLinkInput,  // For the next load.
  };
  uint64_t position = 0;  // In the spool or the file.
  uint64_t bytes = 0;     // 0 if it could not be handed over.
  uint32_t module = 0;
  Role role = Role::kLoaded;
  Flag in_spool = false;
  BuildId build_id = {};  // The file's.
};

struct Unload {
  static constexpr Type kType = Type::kUnload;
  uint32_t module;
};

static_assert(RecordBytes(sizeof(Call), 0) == 32);
static_assert(RecordBytes(sizeof(Kernel), 0) == 40);
static_assert(sizeof(Shape) == 72);

}  // namespace brick::ring
