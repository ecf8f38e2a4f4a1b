// The closed sets of words that results hold as text. Code names them by these enums, so that a
// misspelt one does not compile: `row.set_cause(WordFor(Cause::kSync))`, `row.cause() ==
// Cause::kSync`.
#pragma once

#include <absl/strings/string_view.h>

#include <array>
#include <cstddef>
#include <optional>
#include <string>

namespace brick {

// Why a GPU was idle.
enum class Cause {
  kQueued,
  kLaunch,
  kSync,
  kCopy,
  kAllocation,
  kJit,
  kCall,
  kRange,
  kUntraced,
  kUnknown,
  kQueueFull,
  kProfiler,
  kHostFunction
};
constexpr auto WordsOf(Cause /*any*/) {
  return std::array{"queued",     "launch",   "sync",         "copy",     "allocation",
                    "jit",        "call",     "range",        "untraced", "unknown",
                    "queue_full", "profiler", "host_function"};
}

// What marks the steps, or the layers.
enum class StepSource { kRanges, kGraphs, kOptimizer, kKernels };
constexpr auto WordsOf(StepSource /*any*/) {
  return std::array{"ranges", "graphs", "optimizer", "kernels"};
}

// Where a figure for work comes from, in order of precedence.
enum class Basis { kDeclared, kShapes, kPtx, kUnknown };
constexpr auto WordsOf(Basis /*any*/) { return std::array{"declared", "shapes", "ptx", "unknown"}; }

// What bounds a kernel.
enum class Limit { kMemory, kCompute, kLatency, kCache };
constexpr auto WordsOf(Limit /*any*/) {
  return std::array{"memory", "compute", "latency", "cache"};
}

// What bounds a whole run.
enum class RunBound { kCompute, kCommunication, kTransfer, kHost };
constexpr auto WordsOf(RunBound /*any*/) {
  return std::array{"compute", "communication", "transfer", "host"};
}

// The memory at one end of a copy. These are some of Shape.Memory, as InWords spells them.
enum class CopyEnd { kUnknown, kPageable, kPinned, kDevice };
constexpr auto WordsOf(CopyEnd /*any*/) {
  return std::array{"unknown", "pageable", "pinned", "device"};
}

// How a count that comes from PTX relates to the true one.
enum class CountBound { kExact, kAtLeast, kAtMost, kEstimate, kUnknown };
constexpr auto WordsOf(CountBound /*any*/) {
  return std::array{"exact", "at_least", "at_most", "estimate", "unknown"};
}

// What does a kernel's arithmetic.
enum class Core { kCuda, kTensor };
constexpr auto WordsOf(Core /*any*/) { return std::array{"cuda_core", "tensor_core"}; }

// A node of the dataflow graph. The last two are tensors that enter or leave the graph.
enum class FlowNodeType { kKernel, kCopy, kMemset, kInput, kOutput };
constexpr auto WordsOf(FlowNodeType /*any*/) {
  return std::array{"kernel", "copy", "memset", "input", "output"};
}

// How well a kernel's bytes are known to be used, best first.
enum class UseBasis {
  kExact,
  kConditional,  // At most these bytes are used.
  kPointer,      // Some from the pointer on are used, and where its tensor ends is a guess.
  kUncertain,    // Whether they are read or written is a guess too.
};
constexpr auto WordsOf(UseBasis /*any*/) {
  return std::array{"exact", "conditional", "pointer", "uncertain"};
}

// What a hotspot is.
enum class HotspotScope { kCategory, kBrick, kKernel, kLaunch };
constexpr auto WordsOf(HotspotScope /*any*/) {
  return std::array{"category", "brick", "kernel", "launch"};
}

// How a process has ended, if it has.
enum class ProcessState { kRunning, kExited, kVanished };
constexpr auto WordsOf(ProcessState /*any*/) { return std::array{"running", "exited", "vanished"}; }

// How a rank is slower than its peers.
enum class Slowness { kSlowerKernels, kMoreWork, kLateHost, kSlowLink };
constexpr auto WordsOf(Slowness /*any*/) {
  return std::array{"slower_kernels", "more_work", "late_host", "slow_link"};
}

// A node of the tree.
enum class NodeType { kBrick, kLayer, kKernel, kTransfer, kSync, kFunction, kPtx };
constexpr auto WordsOf(NodeType /*any*/) {
  return std::array{"brick", "layer", "kernel", "transfer", "sync", "function", "ptx"};
}

// A part of the critical path in a tree.
enum class SegmentKind { kWork, kHost, kQueued };
constexpr auto WordsOf(SegmentKind /*any*/) { return std::array{"work", "host", "queued"}; }

// A part of the critical path that `whatif` prints.
enum class PathKind { kKernel, kCopy, kCollective, kHost, kCall, kQueued, kEarlier, kUnexplained };
constexpr auto WordsOf(PathKind /*any*/) {
  return std::array{"kernel", "copy",   "collective", "host",
                    "call",   "queued", "earlier",    "unexplained"};
}

// What became of a kernel between two runs.
enum class KernelStatus { kSame, kRenamed, kNew, kVanished, kIdle };
constexpr auto WordsOf(KernelStatus /*any*/) {
  return std::array{"same", "renamed", "new", "vanished", "idle"};
}

// What differs between a kernel's launches in two runs.
enum class LaunchChange { kCalls, kGrid, kBlock, kRegisters, kSharedBytes, kCode, kIntensity };
constexpr auto WordsOf(LaunchChange /*any*/) {
  return std::array{"calls", "grid", "block", "registers", "shared_bytes", "code", "intensity"};
}

// How the second of two runs compares with the first.
enum class DiffVerdict { kUnknown, kUnchanged, kSlower, kFaster };
constexpr auto WordsOf(DiffVerdict /*any*/) {
  return std::array{"unknown", "unchanged", "slower", "faster"};
}

// Why two logged tensors differ.
enum class Mismatch { kCount, kNan, kInf, kDistance };
constexpr auto WordsOf(Mismatch /*any*/) { return std::array{"count", "nan", "inf", "distance"}; }

// The outcome of a check of `doctor`.
enum class CheckStatus { kOk, kWarning, kFailed, kUnknown };
constexpr auto WordsOf(CheckStatus /*any*/) {
  return std::array{"ok", "warning", "failed", "unknown"};
}

// The unit of a rule's limit.
enum class RuleUnit { kPerS, kTimes, kNs, kBytes, kCount, kShare };
constexpr auto WordsOf(RuleUnit /*any*/) {
  return std::array{"per_s", "times", "ns", "bytes", "count", "share"};
}

// A rule's outcome. The last two are a goal's, which never fails.
enum class RuleStatus { kPass, kFail, kMet, kPending };
constexpr auto WordsOf(RuleStatus /*any*/) { return std::array{"pass", "fail", "met", "pending"}; }

template <typename Enum>
concept HasWords = requires(Enum value) {
  WordsOf(value);
};

template <HasWords Enum>
constexpr const char* WordFor(Enum value) {
  return WordsOf(value)[static_cast<size_t>(value)];
}

template <HasWords Enum>
std::optional<Enum> ValueFor(absl::string_view word) {
  constexpr auto kWords = WordsOf(Enum());
  for (size_t i = 0; i < kWords.size(); ++i) {
    if (word == kWords[i]) return static_cast<Enum>(i);
  }
  return std::nullopt;
}

template <HasWords Enum>
bool operator==(const std::string& word, Enum value) {
  return word == WordFor(value);
}

}  // namespace brick
