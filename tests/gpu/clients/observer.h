// A CUPTI client that only notes what it is given. A probe links it, and it starts when the driver
// injects it. It is built ahead, so a probe needs neither CUPTI's headers nor its library.
#pragma once

#include <cstddef>
#include <cstdint>

namespace probe {

enum class Kind {
  kRuntimeCall,
  kDriverCall,
  kModuleLoaded,
  kNodeCreated,
  kNodeCloned,
  kNodeDestroyed,
  kKernel,
  kDevice
};

struct Event {
  Kind kind;
  const char* name = "";  // Of a call or a kernel.
  uint32_t callback_id = 0;
  uint32_t correlation = 0;
  uint64_t node = 0;
  bool is_timed = false;
  int grid_x = 0;
  int grid_y = 0;
  int grid_z = 0;
};

struct Events {
  const Event* first;
  size_t count;
  const Event* begin() const { return first; }
  const Event* end() const { return first + count; }
};

// To be set before the first CUDA call.
struct Settings {
  int injection_result = 1;
  bool kernels_only = false;  // Else it enables the kinds of record that brick does.
  bool keeps_events = true;   // Else it only counts.
  void (*in_injection)() = nullptr;
  void (*after_launch)(void* function) = nullptr;  // In the driver's callback.
};

struct Counts {
  uint64_t kernels;
  uint64_t untimed_kernels;
  uint32_t last_correlation;
  uint32_t returned_to_lender;  // Buffers that were out when the second client came.
  uint32_t given_to_second;
};

Settings& GetSettings();
bool WasInjected();
Counts GetCounts();

// Forces a flush, and returns what has come since the last call, in order. It goes to stderr too.
Events TakeEvents();

// These act on the process's CUPTI, whichever client has it, and return its result.
int Flush();
int DumpDevices();
int LimitDeviceBuffers(size_t count);
int RegisterSecondClient();

}  // namespace probe
