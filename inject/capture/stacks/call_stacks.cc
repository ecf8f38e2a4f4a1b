#include "inject/capture/stacks/call_stacks.h"

#include <algorithm>
#include <span>

#include "inject/capture/stacks/objects.h"
#include "inject/ring/system.h"

namespace brick::capture {
namespace {

constexpr size_t kMaxSlots = 1 << 19;  // 8 MB.
// The time spent on unwinding is at most this part of the thread's, after a first second of it.
constexpr int64_t kUnwindingShare = 100;
constexpr int64_t kFreeUnwindingNs = ring::kSecondNs;
// Arm's pointer authentication signs a saved return address in the bits above these.
constexpr uintptr_t kAddressBits = (uintptr_t{1} << 48) - 1;

constinit const DirectMemory kMemory;

}  // namespace

[[gnu::noinline]] uint64_t CallStacks::Take(uint64_t hint) {
  if (session_.settings().stacks == Sampling::kOff) return 0;
  const void* const from = __builtin_frame_address(0);
  uint64_t key = Mix(Mix(hint, ClosedObjects()), reinterpret_cast<uintptr_t>(from));
  if (const PythonRuntime* python = PythonRuntime::Get()) {
    python_thread_ = python->ThisThread();
    if (python_thread_ != 0) {
      ForEachPythonFrame(*python, python_thread_, kMemory, [&](const PythonFrame& frame) {
        key = Mix(key, PlaceKey(python->layout(), frame, kMemory));
      });
    }
  }
  for (;;) {
    const Known* known = known_.Find(key |= 1);
    if (known == nullptr) return Learn(key, from);
    const Slot* slots = slots_.data() + known->first_slot;
    uint32_t same = 0;
    while (same < known->slot_count && Load(kMemory, slots[same].address) == slots[same].value)
      ++same;
    if (same >= known->slot_count) return known->id;
    key = Mix(key + same, Load(kMemory, slots[same].address));
  }
}

bool CallStacks::MayUnwind() {
  const int64_t now_ns = ring::MonotonicNs();
  paid_until_ns_ = std::max(paid_until_ns_, now_ns);
  return paid_until_ns_ - now_ns < kFreeUnwindingNs * kUnwindingShare ||
         session_.settings().stacks == Sampling::kAll;
}

[[gnu::noinline]] uint64_t CallStacks::Learn(uint64_t key, const void* from) {
  if (!MayUnwind()) return 0;
  const int64_t start_ns = ring::MonotonicNs();
  Unwind(from, native_);
  uintptr_t evaluator = UINTPTR_MAX;
  if (!MergeFrames(evaluator)) return 0;
  // This also finds whether a library has been closed, which gives addresses new meanings.
  const uint64_t loads = RecordObjects(session_);
  const std::string_view bytes(reinterpret_cast<const char*>(words_.data()),
                               words_.size() * sizeof(uint64_t));
  const uint64_t id = Mix(ClosedObjects(), bytes) | 1;
  if (written_.Find(id) == nullptr) {
    if (!writer_.WriteWhole(ring::Stack{id, loads, InterpreterAddress()}, bytes)) return 0;
    written_.Set(id, true);
  }
  // Beyond the innermost Python frame, the key and the stack pointer tell stacks apart.
  Remember(key, id, reinterpret_cast<uintptr_t>(from), evaluator);
  paid_until_ns_ += (ring::MonotonicNs() - start_ns) * kUnwindingShare;
  return id;
}

// Fills `words_`. The Python frames of each evaluator go before the first native frame beyond it.
bool CallStacks::MergeFrames(uintptr_t& innermost_evaluator) {
  words_.clear();
  std::span<const NativeFrame> rest = native_;
  const auto add_native_up_to = [&](uintptr_t address) {
    for (; !rest.empty() && rest.front().stack_pointer <= address; rest = rest.subspan(1))
      words_.push_back(rest.front().return_address);
  };
  std::vector<uint64_t> pending;
  const auto add_pending = [&](uintptr_t evaluator) {
    add_native_up_to(evaluator);
    words_.insert(words_.end(), pending.begin(), pending.end());
    pending.clear();
  };
  if (const PythonRuntime* python = PythonRuntime::Get(); python_thread_ != 0) {
    ForEachPythonFrame(*python, python_thread_, kMemory, [&](const PythonFrame& frame) {
      const uint64_t key = PlaceKey(python->layout(), frame, kMemory);
      uint64_t word = places_.Find(key);
      if (word == 0) {
        const auto read = [](uintptr_t address, void* out, size_t size) {
          DirectMemory::Read(address, out, size);
          return true;
        };
        const std::optional<PythonPlace> place = PlaceOf(*python, frame, read);
        if (!place) return;
        word = places_.Add(key, *place);
      }
      pending.push_back(word);
      if (frame.evaluator == 0) return;
      innermost_evaluator = std::min(innermost_evaluator, frame.evaluator);
      add_pending(frame.evaluator);
    });
  }
  // Some are pending only if the Python stack was too deep to be read whole.
  add_pending(UINTPTR_MAX);
  return std::ranges::count(words_, 0) == 0;
}

void CallStacks::Remember(uint64_t key, uint64_t id, uintptr_t from, uintptr_t to) {
  if (slots_.size() + native_.size() > kMaxSlots) {
    slots_.clear();
    return known_.Clear();
  }
  Known known{id, static_cast<uint32_t>(slots_.size())};
  // A frame's return address lies below its stack pointer, in the frame of the function it called.
  // The search fails where the stack goes on elsewhere, as it does in a signal's handler.
  constexpr uintptr_t kLargestFrameBytes = 1 << 20;
  for (const NativeFrame& frame : native_) {
    if (frame.stack_pointer > to || frame.stack_pointer - from > kLargestFrameBytes) break;
    uintptr_t slot = frame.stack_pointer - sizeof(uintptr_t);
    while (slot >= from && (Load(kMemory, slot) & kAddressBits) != frame.return_address)
      slot -= sizeof(uintptr_t);
    if (slot < from) break;
    slots_.push_back({slot, Load(kMemory, slot)});
    ++known.slot_count;
    from = frame.stack_pointer;
  }
  known_.Set(key, known);
}

}  // namespace brick::capture
