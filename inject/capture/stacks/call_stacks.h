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

#include <array>
#include <cstdint>
#include <vector>

#include "inject/capture/stacks/origin_recorder.h"
#include "inject/capture/stacks/python_places.h"
#include "inject/capture/stacks/unwinder.h"

namespace brick::capture {

class CallStacks {
 public:
  // A place in the program that makes calls.
  struct Place {
    uint64_t stack = 0;  // Its id. It is 0 if stacks are off.
    uint32_t end_slot = 0;
    uint32_t slot_count = 0;
    OriginRecorder::LastLaunch launch = {};
  };

  CallStacks(Session& session, ring::Writer& writer)
      : session_(session),
        writer_(writer),
        places_(writer),
        are_on_(session.settings().stacks != Sampling::kOff) {}

  // The place that the calling thread is at, from the frame at `from` outwards. `hint` is any
  // number that tends to differ between places, such as the kernel's handle. It is null if the ring
  // is full, or if new stacks come so fast that unwinding them would slow the host. The pointer
  // holds until the next call.
  Place* Locate(uint64_t hint, const void* from);
  // The same, but null for a new place. It needs a Locate since the last library was closed.
  [[gnu::always_inline]] Place* Find(uint64_t hint, const void* from) {
    uint64_t key = 0;
    return Find(hint, reinterpret_cast<uintptr_t>(from), key);
  }
  // The id of the caller's stack, or 0.
  uint64_t Take(uint64_t hint);

  // The thread's PyThreadState at that call, or 0.
  uintptr_t python_thread() const { return python_thread_; }

 private:
  struct LastFrame {
    uintptr_t frame;
    uintptr_t code;
  };
  struct Slot {
    uint32_t offset;  // From `from`.
    uint32_t value;   // The low half of the return address.
  };

  [[gnu::always_inline]] Place* Find(uint64_t hint, uintptr_t from, uint64_t& key) {
    key = Fold(from, hint);
    if (const PythonRuntime* python = PythonRuntime::Get(); python != nullptr && are_on_)
      key = FoldPythonFrames(key, *python);
    for (;;) {
      Place* place = known_.Find(key |= 1);
      if (place == nullptr) return nullptr;
      // An index that counts up to zero needs no comparison.
      const Slot* const end = slots_.data() + place->end_slot;
      ptrdiff_t at = -ptrdiff_t{place->slot_count};
      const DirectMemory memory;
      while (at != 0 && Load<uint32_t>(memory, from + end[at].offset) == end[at].value) ++at;
      if (at == 0) [[likely]]
        return place;
      key = KeyPast(end[at], key, from);
    }
  }
  static uint64_t KeyPast(const Slot& differing, uint64_t key, uintptr_t from);
  uint64_t FoldPythonFrames(uint64_t key, const PythonRuntime& python);
  Place* Learn(uint64_t key, const void* from);
  bool MayUnwind();
  bool MergeFrames(uintptr_t& innermost_evaluator);
  Place& Remember(uint64_t key, uint64_t id, uintptr_t from, uintptr_t to);

  Session& session_;
  ring::Writer& writer_;
  PythonPlaces places_;
  const bool are_on_;
  uintptr_t python_thread_ = 0;
  KeyMap<Place> known_;
  std::vector<Slot> slots_;
  uint64_t closed_objects_ = 0;  // When those were learnt.
  KeyMap<bool> written_;
  int64_t paid_until_ns_ = 0;  // See MayUnwind.
  std::vector<NativeFrame> native_;
  std::vector<uint64_t> words_;
  // The innermost Python frames of the last call. They may have been freed since.
  size_t last_frame_count_ = 0;
  std::array<LastFrame, 96> last_frames_{};
};

}  // namespace brick::capture
