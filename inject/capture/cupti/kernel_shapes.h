// Numbers the names and launch shapes in CUPTI's kernel records, so that each is sent only once.
#pragma once

#include <cupti.h>

#include <array>
#include <cstring>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "inject/capture/session/key_map.h"
#include "inject/ring/writer.h"

namespace brick::capture {

// From CUPTI 12.1 on, records have only grown at their tails.
using KernelActivity = CUpti_ActivityKernel9;

class KernelShapes {
 public:
  static constexpr uint32_t kNone = UINT32_MAX;

  explicit KernelShapes(ring::Writer& writer) : writer_(writer) {}

  // CUPTI may reuse a name's address after a module is unloaded, so an address stands for its text
  // only within one buffer.
  void StartBuffer() { ++buffer_; }

  // kNone unless it has been added for this buffer.
  [[gnu::always_inline]] uint32_t Find(const KernelActivity& kernel) const {
    const uint32_t number = NumberOf(kernel);
    const Known& known = known_[number];
    return known.buffer == buffer_ && known.Fits(kernel) ? number : kNone;
  }
  // kNone if a new shape found no room in the ring.
  uint32_t Add(const KernelActivity& kernel);

 private:
  static constexpr size_t kFrom = offsetof(KernelActivity, deviceId);
  static constexpr size_t kClusterFrom = offsetof(KernelActivity, clusterX);
  static const char* At(const KernelActivity& kernel, size_t offset) {
    return reinterpret_cast<const char*>(&kernel) + offset;
  }

  struct Known {
    [[gnu::always_inline]] bool Fits(const KernelActivity& kernel) const {
      return name == kernel.name && registers == kernel.registersPerThread &&
             std::memcmp(launch.data(), At(kernel, kFrom), launch.size()) == 0 &&
             std::memcmp(cluster.data(), At(kernel, kClusterFrom), cluster.size()) == 0;
    }

    uint64_t buffer = 0;  // The last in which `name` was seen to hold the text of `name_id`.
    const char* name = nullptr;
    uint32_t name_id = kNone;
    uint32_t registers = 0;
    // The record's bytes from its device to its local memory, and those of its cluster.
    std::array<char, offsetof(KernelActivity, localMemoryTotal) - kFrom> launch = {};
    std::array<char, 3 * sizeof(uint32_t)> cluster = {};
  };
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };
  struct RecentName {
    const char* pointer = nullptr;
    uint64_t buffer = 0;  // As in Known.
    const std::string* text = nullptr;
    uint32_t id = 0;
  };

  [[gnu::always_inline]] static uint32_t NumberOf(const KernelActivity& kernel) {
    static_assert(offsetof(KernelActivity, gridX) ==
                  offsetof(KernelActivity, streamId) + sizeof(uint32_t));
    uint64_t stream_and_grid_x = 0;
    std::memcpy(&stream_and_grid_x, At(kernel, offsetof(KernelActivity, streamId)),
                sizeof(uint64_t));
    const uint64_t hash = reinterpret_cast<uintptr_t>(kernel.name) + stream_and_grid_x +
                          (uint64_t{static_cast<uint32_t>(kernel.gridY)} << 16);
    return static_cast<uint32_t>(hash * kSpread >> 40) % ring::KernelShape::kNumbers;
  }
  uint32_t NameId(const char* name);

  ring::Writer& writer_;
  uint64_t buffer_ = 1;
  std::vector<Known> known_ = std::vector<Known>(ring::KernelShape::kNumbers);
  std::array<RecentName, 1021> recent_names_;
  std::unordered_map<std::string, uint32_t, Hash, std::equal_to<>> name_ids_;
  size_t name_bytes_ = 0;
};

}  // namespace brick::capture
