// The CPython interpreter in the host, and where its structs keep what a stack needs.
//
// No header of CPython is compiled in, and none of its code runs that needs the GIL. Each supported
// version has a row of offsets, which is checked against the sizes of the interpreter's own types.
#pragma once

#include <atomic>
#include <cstdint>

#include "inject/capture/session/session.h"

namespace brick::capture {

// Offsets in bytes. The comments name CPython's fields.
struct PythonLayout {
  int minor;
  // PyThreadState. A version has no `cframe` or no frame of its own where the offset is 0.
  uint16_t cframe;
  uint16_t thread_frame;
  // _PyCFrame, of which each call of the evaluator has one on the C stack.
  uint16_t cframe_frame;
  uint16_t cframe_previous;
  // _PyInterpreterFrame, or PyFrameObject in 3.10.
  uint16_t frame_code;
  uint16_t frame_previous;
  uint16_t frame_instruction;  // prev_instr, instr_ptr or f_lasti.
  uint16_t frame_entry;        // is_entry in 3.11, and owner from 3.12.
  // PyCodeObject.
  uint16_t code_first_line;
  uint16_t code_file;  // co_name follows it.
  uint16_t code_lines;
  uint16_t code_bytes;   // Its size. From 3.11 the instructions start here.
  uint16_t ascii_bytes;  // The size of PyASCIIObject. Other strings' headers have 16 or 24 more.
  uint16_t compact_bytes;
};

class PythonRuntime {
 public:
  // Looks for an interpreter among the loaded objects, unless one has been found. For one that is
  // not supported, it writes a note into the run. It takes the loader's lock, so no CUDA callback
  // may call it.
  static void Find(Session& session);
  // Null if there is none, or if it is not supported.
  static const PythonRuntime* Get() { return found_.load(std::memory_order_acquire); }

  // The calling thread's PyThreadState, or 0.
  uintptr_t ThisThread() const { return reinterpret_cast<uintptr_t>(this_thread_()); }
  // Before 3.12 only: the PyThreadState that has the GIL, or 0.
  uintptr_t GilHolder() const {
    return gil_holder_ != nullptr ? reinterpret_cast<uintptr_t>(gil_holder_()) : 0;
  }
  // Once this is true, the states of daemon threads may have been freed.
  bool IsFinalizing() const { return is_finalizing_() != 0; }
  // Whether a futex is one of the GIL's.
  bool IsInRuntimeState(uintptr_t address) const { return address - state_ < state_bytes_; }
  uintptr_t state() const { return state_; }  // _PyRuntime.
  uintptr_t code_type() const { return code_type_; }
  const PythonLayout& layout() const { return *layout_; }

 private:
  bool Load(void* library, int minor);

  static inline constinit std::atomic<const PythonRuntime*> found_ = nullptr;

  const PythonLayout* layout_ = nullptr;
  void* (*this_thread_)() = nullptr;
  void* (*gil_holder_)() = nullptr;
  int (*is_finalizing_)() = nullptr;
  uintptr_t code_type_ = 0;
  uintptr_t state_ = 0;
  uintptr_t state_bytes_ = 0;
};

// An address in the interpreter's program or library, or 0.
inline uint64_t InterpreterAddress() {
  const PythonRuntime* python = PythonRuntime::Get();
  return python != nullptr ? python->code_type() : 0;
}

}  // namespace brick::capture
