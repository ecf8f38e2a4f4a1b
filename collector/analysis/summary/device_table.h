// The devices that a run's work ran on.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "collector/base/sticky_map.h"
#include "collector/trace/model/uuid.h"
#include "collector/trace/run_index.h"
#include "run.pb.h"

namespace brick {

// Processes number their devices differently, so a device is known by its host and UUID. One with
// no UUID is known by its file and its number.
class DeviceTable {
 public:
  // The same for one device in every part of a run. It is text, and sorts by host first.
  static std::string KeyOf(const IndexedStream& stream, uint32_t device_id);

  struct Device {
    std::string host;
    v1::Device description;
    // Where a selection starts and ends, if that is known. The device's span reaches that far. Work
    // that a chosen step launches ahead, and that runs before the start, is outside the span.
    int64_t idle_from_ns = INT64_MAX;
    int64_t idle_to_ns = INT64_MIN;
    uint32_t id = 0;  // As the report shows it.
  };

  // The reference stays valid.
  Device& Get(const IndexedStream& stream, uint32_t device_id) {
    Device*& known = by_process_[{stream.id, device_id}];
    if (known == nullptr) known = &Add(stream, device_id);
    return *known;
  }
  // Those that Get has given, by a stream's id and its number for the device.
  const auto& by_process() const { return by_process_.all(); }
  // Adds those that it lacks, without what a selection has set.
  void Include(const DeviceTable& other);

  // For a walk that counts only what comes after this time, and so after any earlier start.
  void ForgetStartsBefore(int64_t time_ns) {
    for (auto& [key, device] : devices_) {
      if (device.idle_from_ns < time_ns) device.idle_from_ns = INT64_MAX;
    }
  }

  // Once all are known. They keep their processes' numbers, unless several have the same.
  void Number();
  std::vector<uint32_t> Ids() const;
  const std::map<std::string, Device>& all() const { return devices_; }  // By key.

 private:
  Device& Add(const IndexedStream& stream, uint32_t device_id);

  std::map<std::string, Device> devices_;
  StickyMap<std::pair<uint64_t, uint32_t>, Device*> by_process_;
};

}  // namespace brick
