// What a thread of the host was doing when it was sampled.
#pragma once

#include <cstdint>

namespace brick::ring {

// The numbers are those of brick.v1.Notes.state.
enum class HostState : uint8_t {
  kNotSampled,  // It only ends the sample before.
  kUnknown,
  kRunning,
  kCollecting,  // Python's garbage.
  kGil,
  kLock,
  kIo,
  kSleep,
  kMpi,
  kNoCore,
};

}  // namespace brick::ring
