// Reads a thread's Python frames from memory.
//
// The thread itself reads them directly, as they cannot change meanwhile. The sampler reads those
// of another thread from copies (memory_copies.h). So the functions here take a `Memory`, whose
// `Read(address, out, size)` gives zeros for what it cannot read.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <functional>
#include <optional>
#include <string>
#include <tuple>
#include <utility>

#include "inject/capture/session/key_map.h"
#include "inject/capture/stacks/python_runtime.h"

namespace brick::capture {

inline constexpr size_t kMaxPythonFrames = 256;

struct PythonFrame {
  uintptr_t address;
  uintptr_t code;
  uintptr_t instruction;  // Its offset in bytes.
  // An address in the native frame of the evaluator that runs it, if it is that one's outermost.
  uintptr_t evaluator;
};

// Only for what the calling thread keeps alive.
struct DirectMemory {
  [[gnu::no_sanitize_address, gnu::no_sanitize_thread]] static void Read(uintptr_t address,
                                                                         void* out, size_t size) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    __builtin_memcpy(out, reinterpret_cast<const void*>(address), size);
  }
};

template <typename Value = uintptr_t>
Value Load(auto& memory, uintptr_t address) {
  Value value;
  memory.Read(address, &value, sizeof(value));
  return value;
}

// From 3.12, each call of the evaluator starts with a frame on the C stack that has no code.
inline constexpr uint8_t kOwnedByTheEvaluator = 3;
inline constexpr uintptr_t kPythonTagBits = 3;

// Returns the innermost frame or 0, and its _PyCFrame. `thread` is a PyThreadState.
[[gnu::always_inline]] inline std::pair<uintptr_t, uintptr_t> InnermostFrame(
    const PythonRuntime& python, uintptr_t thread, auto& memory) {
  const PythonLayout& layout = python.layout();
  // Finalizing frees a daemon thread's state and leaves its frames. So what has been read from the
  // state is good if that has not begun by then.
  if (python.IsFinalizing()) return {};
  const uintptr_t cframe = layout.cframe != 0 ? Load(memory, thread + layout.cframe) : 0;
  uintptr_t frame = layout.thread_frame != 0 ? Load(memory, thread + layout.thread_frame) : 0;
  if (python.IsFinalizing()) return {};
  if (layout.thread_frame == 0 && cframe != 0) frame = Load(memory, cframe + layout.cframe_frame);
  return {frame, cframe};
}

// Innermost first.
void ForEachPythonFrame(const PythonRuntime& python, uintptr_t thread, auto& memory, auto visit) {
  const PythonLayout& layout = python.layout();
  uintptr_t frame = 0;
  uintptr_t cframe = 0;
  std::tie(frame, cframe) = InnermostFrame(python, thread, memory);
  const auto is_a_shim = [&](uintptr_t one) {
    return layout.minor >= 12 && one != 0 &&
           Load<uint8_t>(memory, one + layout.frame_entry) >= kOwnedByTheEvaluator;
  };
  for (size_t i = 0; frame != 0 && i < kMaxPythonFrames; ++i) {
    const uintptr_t previous = Load(memory, frame + layout.frame_previous);
    if (!is_a_shim(frame)) {
      PythonFrame one{frame, Load(memory, frame + layout.frame_code) & ~kPythonTagBits, 0, 0};
      const uintptr_t at = frame + layout.frame_instruction;
      one.instruction = layout.minor == 10 ? static_cast<uintptr_t>(2L * Load<int32_t>(memory, at))
                                           : Load(memory, at) - one.code - layout.code_bytes;
      if (is_a_shim(previous)) {
        one.evaluator = previous;
      } else if (layout.minor < 12 && cframe != 0 &&
                 (layout.minor == 10 || Load<uint8_t>(memory, frame + layout.frame_entry) != 0)) {
        one.evaluator = std::exchange(cframe, Load(memory, cframe + layout.cframe_previous));
      }
      // Only the interpreter's own code, such as what cleans up after __init__, has no first line.
      if (one.code != 0 && Load<int32_t>(memory, one.code + layout.code_first_line) != 0)
        visit(one);
    }
    frame = previous;
  }
}

inline constexpr uintptr_t kPythonLengthOffset = 16;   // In strings and in bytes.
inline constexpr uintptr_t kPythonStateOffset = 32;    // Of a string's flags.
inline constexpr uintptr_t kPythonBytesOffset = 32;    // Of the data of bytes.
inline constexpr uintptr_t kPythonVersionOffset = 92;  // In code, from 3.12.

// What tells a frame's place from any other, also from that of later code at the same address. From
// 3.12 each code object has a number of its own. Before, its names and lines have to stand for one.
[[gnu::always_inline]] inline uint64_t PlaceKey(const PythonLayout& layout,
                                                const PythonFrame& frame, auto& memory) {
  constexpr uintptr_t kHashOffset = 24;
  const uint64_t key = frame.code + (frame.instruction << 48);
  if (layout.minor >= 12)
    return (key + Load<uint32_t>(memory, frame.code + kPythonVersionOffset) * kSpread * 2) | 1;
  const auto [file, name] = Load<std::array<uintptr_t, 2>>(memory, frame.code + layout.code_file);
  const uintptr_t lines = Load(memory, frame.code + layout.code_lines);
  // The end of the file's name, unless that is a subclass of str, whose text lies elsewhere.
  const bool is_compact = (Load<uint8_t>(memory, file + kPythonStateOffset) >> 5 & 1) != 0;
  const uintptr_t file_end =
      file + layout.ascii_bytes + (is_compact ? Load(memory, file + kPythonLengthOffset) : 0);
  const uintptr_t lines_size = Load(memory, lines + kPythonLengthOffset);
  // The compiler has hashed the table. One from a .pyc file has no hash, and there its size counts
  // in place of its bytes past the first word.
  const uint64_t first_lines =
      lines_size >= sizeof(uint64_t)   ? Load(memory, lines + kPythonBytesOffset)
      : lines_size >= sizeof(uint16_t) ? Load<uint16_t>(memory, lines + kPythonBytesOffset)
                                       : 0;
  const uint64_t first_line = Load<uint32_t>(memory, frame.code + layout.code_first_line);
  return Mix(Mix(Mix(key, file + (first_line << 44)),
                 Load(memory, name + kHashOffset) + first_lines),
             Load(memory, file_end - sizeof(uint64_t)) + lines_size +
                 Load(memory, lines + kHashOffset)) |
         1;
}

struct PythonPlace {
  std::string function;
  std::string file;
  uint32_t line = 0;
};

// Nothing if the frame's code is not a code object. `read` returns false if it fails.
std::optional<PythonPlace> PlaceOf(const PythonRuntime& python, const PythonFrame& frame,
                                   const std::function<bool(uintptr_t, void*, size_t)>& read);

}  // namespace brick::capture
