// Gives each of a thread's calls its stack, for the cost of a few loads.
//
// Unwinding takes tens of microseconds, so it is done once for each place in the program. It also
// shows where on the stack the return addresses lie. A later call that has the same stack pointer
// and Python frames, and the same addresses in those slots, has the same stack. The slots are
// compared from the innermost outwards, and each that matches proves that the next is one too.
//
// Where a slot differs, its value is mixed into the key, which leads to the next known stack to
// try.
#pragma once

#include <cstdint>
#include <vector>

#include "inject/capture/stacks/python_places.h"
#include "inject/capture/stacks/unwinder.h"

namespace brick::capture {

class CallStacks {
 public:
  CallStacks(Session& session, ring::Writer& writer)
      : session_(session), writer_(writer), places_(writer) {}

  // Returns the id of the calling thread's stack. It is 0 if stacks are off, if the ring is full,
  // or if new stacks come so fast that unwinding them would slow the host. `hint` is any number
  // that tends to differ between places, such as the kernel's id.
  uint64_t Take(uint64_t hint);

  // The thread's PyThreadState at that call, or 0.
  uintptr_t python_thread() const { return python_thread_; }

 private:
  struct Slot {
    uintptr_t address;
    uintptr_t value;
  };
  struct Known {
    uint64_t id = 0;
    uint32_t first_slot = 0;
    uint32_t slot_count = 0;
  };

  uint64_t Learn(uint64_t key, const void* from);
  bool MayUnwind();
  bool MergeFrames(uintptr_t& innermost_evaluator);
  void Remember(uint64_t key, uint64_t id, uintptr_t from, uintptr_t to);

  Session& session_;
  ring::Writer& writer_;
  PythonPlaces places_;
  uintptr_t python_thread_ = 0;
  KeyMap<Known> known_;
  std::vector<Slot> slots_;
  KeyMap<bool> written_;
  int64_t paid_until_ns_ = 0;  // See MayUnwind.
  std::vector<NativeFrame> native_;
  std::vector<uint64_t> words_;
};

}  // namespace brick::capture
