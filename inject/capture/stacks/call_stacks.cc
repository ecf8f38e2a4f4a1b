#include "inject/capture/stacks/call_stacks.h"

#include <algorithm>
#include <span>

#include "inject/capture/session/own_cost.h"
#include "inject/capture/stacks/objects.h"
#include "inject/ring/system.h"

namespace brick::capture {
namespace {

constexpr size_t kMaxSlots = 1 << 19;  // 4 MB.
// The time spent on unwinding is at most this part of the thread's, after a first second of it.
constexpr int64_t kUnwindingShare = 100;
constexpr int64_t kFreeUnwindingNs = ring::kSecondNs;
// Arm's pointer authentication signs a saved return address in the bits above these.
constexpr uintptr_t kAddressBits = (uintptr_t{1} << 48) - 1;

constexpr DirectMemory kMemory;

// It never faults.
void Prefetch(uintptr_t address) {
  __builtin_prefetch(reinterpret_cast<const void*>(address));  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace

CallStacks::Place* CallStacks::Locate(uint64_t hint, const void* from) {
  // A closed library gives addresses new meanings.
  if (const uint64_t closed = ClosedObjects(); std::exchange(closed_objects_, closed) != closed) {
    known_.Clear();
    slots_.clear();
  }
  uint64_t key = 0;
  if (Place* place = Find(hint, reinterpret_cast<uintptr_t>(from), key)) return place;
  return are_on_ ? Learn(key, from) : &known_.Set(key, {});
}

[[gnu::noinline]] uint64_t CallStacks::Take(uint64_t hint) {
  const Place* place = are_on_ ? Locate(hint, __builtin_frame_address(0)) : nullptr;
  return place != nullptr ? place->stack : 0;
}

[[gnu::noinline]] uint64_t CallStacks::KeyPast(const Slot& differing, uint64_t key,
                                               uintptr_t from) {
  return Mix(key + differing.offset, Load(kMemory, from + differing.offset));
}

[[gnu::noinline]] uint64_t CallStacks::FoldPythonFrames(uint64_t key, const PythonRuntime& python) {
  python_thread_ = python.ThisThread();
  if (python_thread_ == 0) return key;
  const PythonLayout layout = python.layout();
  // Between two launches the frames drop out of the first cache, and a linked list would wait for
  // each in turn. Most are where they were the last time, so all those are fetched at once.
  for (const LastFrame& last : std::span(last_frames_).first(last_frame_count_)) {
    Prefetch(last.frame + layout.frame_previous);
    Prefetch(last.frame + layout.frame_entry);
    Prefetch(last.code + kPythonVersionOffset);
  }
  size_t count = 0;
  const auto note = [&](uintptr_t frame, uintptr_t code) {
    if (count < last_frames_.size()) last_frames_[count++] = {frame, code};
  };
  if (layout.minor < 12) {
    ForEachPythonFrame(python, python_thread_, kMemory, [&](const PythonFrame& frame) {
      note(frame.address, frame.code);
      key = Fold(key, PlaceKey(layout, frame, kMemory));
    });
    last_frame_count_ = count;
    return key;
  }
  // The address of its instruction and its code's number are all that a key needs of a frame.
  uintptr_t frame = InnermostFrame(python, python_thread_, kMemory).first;
  for (size_t i = 0; frame != 0 && i < kMaxPythonFrames; ++i) {
    uintptr_t code = frame;
    if (Load<uint8_t>(kMemory, frame + layout.frame_entry) < kOwnedByTheEvaluator) {
      code = Load(kMemory, frame + layout.frame_code) & ~kPythonTagBits;
      const uint64_t version = code != 0 ? Load<uint32_t>(kMemory, code + kPythonVersionOffset) : 0;
      key = Fold(key, Load(kMemory, frame + layout.frame_instruction) + (version << 40));
    }
    note(frame, code);
    frame = Load(kMemory, frame + layout.frame_previous);
  }
  last_frame_count_ = count;
  return key;
}

bool CallStacks::MayUnwind() {
  const int64_t now_ns = ring::MonotonicNs();
  paid_until_ns_ = std::max(paid_until_ns_, now_ns);
  return paid_until_ns_ - now_ns < kFreeUnwindingNs * kUnwindingShare ||
         session_.settings().stacks == Sampling::kAll;
}

[[gnu::noinline]] CallStacks::Place* CallStacks::Learn(uint64_t key, const void* from) {
  if (!MayUnwind()) return nullptr;
  const WorkTimer timer(WorkTimer::kInACall);
  const int64_t start_ns = ring::MonotonicNs();
  Unwind(from, native_);
  uintptr_t evaluator = UINTPTR_MAX;
  if (!MergeFrames(evaluator)) return nullptr;
  // This also finds whether a library has been closed, which gives addresses new meanings.
  const uint64_t loads = RecordObjects(session_);
  const std::string_view bytes(reinterpret_cast<const char*>(words_.data()),
                               words_.size() * sizeof(uint64_t));
  const uint64_t id = Mix(ClosedObjects(), bytes) | 1;
  if (written_.Find(id) == nullptr) {
    if (!writer_.WriteWhole(ring::Stack{id, loads, InterpreterAddress()}, bytes)) return nullptr;
    written_.Set(id, true);
  }
  // Beyond the innermost Python frame, the key and the stack pointer tell stacks apart.
  Place& place = Remember(key, id, reinterpret_cast<uintptr_t>(from), evaluator);
  paid_until_ns_ += (ring::MonotonicNs() - start_ns) * kUnwindingShare;
  return &place;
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

CallStacks::Place& CallStacks::Remember(uint64_t key, uint64_t id, uintptr_t from, uintptr_t to) {
  if (slots_.size() + native_.size() > kMaxSlots) {
    slots_.clear();
    known_.Clear();
  }
  Place place{id};
  const uintptr_t start = from;
  // A frame's return address lies below its stack pointer, in the frame of the function it called.
  // The search fails where the stack goes on elsewhere, as it does in a signal's handler.
  constexpr uintptr_t kLargestFrameBytes = 1 << 20;
  for (const NativeFrame& frame : native_) {
    if (frame.stack_pointer > to || frame.stack_pointer - from > kLargestFrameBytes) break;
    uintptr_t slot = frame.stack_pointer - sizeof(uintptr_t);
    while (slot >= from && (Load(kMemory, slot) & kAddressBits) != frame.return_address)
      slot -= sizeof(uintptr_t);
    if (slot < from) break;
    slots_.push_back({static_cast<uint32_t>(slot - start), Load<uint32_t>(kMemory, slot)});
    ++place.slot_count;
    from = frame.stack_pointer;
  }
  place.end_slot = static_cast<uint32_t>(slots_.size());
  return known_.Set(key, place);
}

}  // namespace brick::capture
