#include "inject/capture/stacks/python_sampler.h"

#include <algorithm>
#include <optional>

namespace brick::capture {
namespace {

constexpr uintptr_t kInterpreterOffset = 16;  // In PyThreadState.

// The address of the interpreter's `gc.collecting`, or 0.
uintptr_t FindCollectingFlag(const PythonRuntime& python, uintptr_t interpreter) {
  MemoryCopies memory;
  // From 3.13, _PyRuntime starts with a table of offsets for debuggers.
  if (const int minor = python.layout().minor; minor >= 13) {
    return interpreter + Load(memory, python.state() + (minor == 13 ? 80 : 88)) +
           Load(memory, python.state() + (minor == 13 ? 576 : 656));
  }
  // Before that, the collector's state is known by `generation0`, which points just before itself.
  constexpr uintptr_t kGenerationsBytes = 72;
  constexpr uintptr_t kFromThereToFlag = 104;
  constexpr uintptr_t kSearchedBytes = 4096;
  for (uintptr_t at = interpreter; at < interpreter + kSearchedBytes; at += sizeof(uintptr_t)) {
    if (Load(memory, at) == at - kGenerationsBytes) return at + kFromThereToFlag;
  }
  return 0;
}

}  // namespace

// Returns false if the state is no longer that thread's.
bool PythonSampler::ReadFrames(const PythonRuntime& python, uintptr_t thread, uintptr_t handle,
                               std::vector<PythonFrame>& frames) {
  frames.clear();
  frames_memory_.Refresh();
  // Its `thread_id` is among these words in every version.
  const auto state = Load<std::array<uintptr_t, 24>>(frames_memory_, thread);
  if (std::ranges::count(state, handle) == 0) return false;
  ForEachPythonFrame(python, thread, frames_memory_,
                     [&](const PythonFrame& frame) { frames.push_back(frame); });
  ReadCollecting(python, thread);
  return true;
}

bool PythonSampler::HoldsTheGil(const PythonRuntime& python, uintptr_t thread) {
  const int minor = python.layout().minor;
  if (minor < 12) return python.GilHolder() == thread;
  constexpr uint32_t kActive = 1 << 4;  // In `_status`.
  return (Load<uint32_t>(frames_memory_, thread + (minor == 12 ? 24 : 32)) & kActive) != 0;
}

void PythonSampler::ReadCollecting(const PythonRuntime& python, uintptr_t thread) {
  const uintptr_t interpreter = Load(frames_memory_, thread + kInterpreterOffset);
  if (std::exchange(interpreter_, interpreter) != interpreter)
    collecting_flag_ = FindCollectingFlag(python, interpreter);
  is_collecting_ = collecting_flag_ != 0 && Load<int32_t>(frames_memory_, collecting_flag_) == 1 &&
                   HoldsTheGil(python, thread);
}

bool PythonSampler::Sample(const PythonRuntime& python, uintptr_t thread, uintptr_t handle,
                           std::vector<uint64_t>& words) {
  is_collecting_ = false;
  if (!ReadFrames(python, thread, handle, first_) || first_.empty()) return true;
  // Code is read between the two readings, so a frame that is in both has kept its code alive.
  struct Named {
    uint64_t key;
    uint64_t word;
    std::optional<PythonPlace> new_place;
  };
  std::vector<Named> named;
  code_memory_.Refresh();
  for (const PythonFrame& frame : first_) {
    const uint64_t key = PlaceKey(python.layout(), frame, code_memory_);
    Named& one = named.emplace_back(Named{key, places_.Find(key), std::nullopt});
    if (one.word != 0) continue;
    one.new_place = PlaceOf(python, frame, [](uintptr_t address, void* out, size_t size) {
      return CopySafely(address, out, size) == size;
    });
  }
  if (!ReadFrames(python, thread, handle, second_)) return false;

  size_t kept = 0;
  for (bool goes_on = true; goes_on && kept < std::min(first_.size(), second_.size()); ++kept) {
    const size_t position = first_.size() - 1 - kept;
    const PythonFrame& first = first_[position];
    const PythonFrame& second = second_[second_.size() - 1 - kept];
    if (first.address != second.address || first.code != second.code) break;
    Named& one = named[position];
    if (one.new_place) one.word = places_.Add(one.key, *one.new_place);
    if (one.word == 0) break;
    // A frame that has moved on has left the call that it was in.
    goes_on = first.instruction == second.instruction;
  }
  for (size_t i = named.size() - kept; i < named.size(); ++i) words.push_back(named[i].word);
  return kept > 0;
}

}  // namespace brick::capture
