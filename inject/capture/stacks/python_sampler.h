// Reads the Python stack of a thread that goes on running meanwhile.
#pragma once

#include <cstdint>
#include <vector>

#include "inject/capture/stacks/memory_copies.h"
#include "inject/capture/stacks/python_places.h"

namespace brick::capture {

// One for each sampled thread.
class PythonSampler {
 public:
  explicit PythonSampler(PythonPlaces& places) : places_(places) {}

  // Adds the words of its frames, innermost first. It reads them twice, and keeps the outer ones
  // that both readings share: the others began or ended in between, and may be torn. Returns false
  // if the thread has frames and none can be kept. `handle` is its pthread_t.
  bool Sample(const PythonRuntime& python, uintptr_t thread, uintptr_t handle,
              std::vector<uint64_t>& words);
  // Whether the garbage collector was running at that time.
  bool is_collecting() const { return is_collecting_; }

 private:
  bool ReadFrames(const PythonRuntime& python, uintptr_t thread, uintptr_t handle,
                  std::vector<PythonFrame>& frames);
  bool HoldsTheGil(const PythonRuntime& python, uintptr_t thread);
  void ReadCollecting(const PythonRuntime& python, uintptr_t thread);

  PythonPlaces& places_;
  MemoryCopies frames_memory_;
  MemoryCopies code_memory_;
  std::vector<PythonFrame> first_;
  std::vector<PythonFrame> second_;
  uintptr_t interpreter_ = 0;
  uintptr_t collecting_flag_ = 0;  // Its address in that interpreter, or 0.
  bool is_collecting_ = false;
};

}  // namespace brick::capture
