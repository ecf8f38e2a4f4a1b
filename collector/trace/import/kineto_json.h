// Streams the JSON of a PyTorch trace, and picks out the fields that matter.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "collector/trace/import/input.h"
#include "run.pb.h"

namespace brick {

// One entry of `traceEvents`. Numbers are kept as their text; a missing field is empty.
struct KinetoEvent {
  enum Field {
    kPhase,
    kCategory,
    kName,
    kPid,
    kTid,
    kTimestamp,
    kDuration,
    // From `args`.
    kArgumentName,
    kDevice,
    kContext,
    kStream,
    kCorrelation,
    kBytes,
    kCopyKind,
    kSourceKind,
    kDestinationKind,
    kRegisters,
    kSharedMemory,
    kSequence,
    kGraphNode,
    kWaitEvent,
    kWaitStream,
    kWaitRecord,
    kCallStack,
    kCollective,
    kElementsIn,
    kElementsOut,
    kElementType,
    kGroupSize,
    kGroupName,
    kDeviceType,
    kDeviceId,
    kAddress,
    kTensorBytes,
    kTotalAllocated,
    kTotalReserved,
    kExactRecord,
    // Lists, as text with no quotes: "[[2, 3], []]".
    kInputSizes,
    kInputTypes,
    kInputValues,
    kInputStrides,
    kGridX,
    kGridY,
    kGridZ,
    kBlockX,
    kBlockY,
    kBlockZ,
    kFieldCount,
  };

  struct Span {
    uint32_t start = 0;
    uint32_t size = 0;
  };
  using Spans = std::array<Span, kFieldCount>;

  absl::string_view operator[](int field) const {
    const Span span = spans[static_cast<size_t>(field)];
    return {text + span.start, span.size};
  }

  const char* text;
  const Spans& spans;
};

struct KinetoDocument {
  static constexpr int kMaxDevices = 4096;

  // The devices, rank, world size, host, CUPTI version and time base.
  v1::Process process;
  bool has_schema_version = false;
  bool has_trace_events = false;
  bool is_several_values = false;  // As a log with one in each line is.
  // Events that were skipped, by their category. It is empty where it could not be read.
  std::map<std::string, int64_t> invalid_events;
  std::map<std::string, int64_t> long_names;
  // Why the JSON could not be read to its end. Empty if it was.
  std::string error;
};

// Takes an object with `traceEvents`, or a bare array of events. `on_event` is called in the order
// of the file, and for one event at a time, but on any thread.
KinetoDocument ReadKinetoJson(Input& input,
                              const std::function<void(const KinetoEvent&)>& on_event);

}  // namespace brick
