// The BRICK_* variables that the library itself reads.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "inject/ring/duty.h"
#include "inject/ring/writer.h"

namespace brick::capture {

enum class SyncMode { kDeferred, kLayer, kImmediate };

enum class Sampling { kSome, kAll, kOff };

struct Settings {
  bool HasDevice(uint32_t device) const {
    return devices.empty() || std::ranges::count(devices, device) > 0;
  }

  ring::OnFull on_full = ring::OnFull::kDrop;
  size_t ring_megabytes = 32;
  SyncMode sync = SyncMode::kDeferred;
  Sampling stacks = Sampling::kSome;
  Sampling arguments = Sampling::kSome;
  uint64_t tensor_values = 64;
  bool samples = true;
  bool source = true;
  bool shapes = false;
  bool page_faults = false;
  bool dataflow = false;
  bool gpu = true;
  bool whole_graphs = false;
  bool hardware_trace = false;
  ring::Duty duty;
  bool start_paused = false;
  std::vector<uint32_t> devices;  // Empty for all.
};

// A bad value gets a line on stderr, and the default.
Settings ReadSettings();

}  // namespace brick::capture
