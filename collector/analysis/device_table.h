// The devices that a run's work ran on.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <map>
#include <string>
#include <utility>

#include "collector/analysis/budget.h"
#include "collector/analysis/memory_table.h"
#include "report.pb.h"
#include "run.pb.h"

namespace brick {

// Processes number their devices differently, so a device is known by its host and UUID.
class DeviceTable {
 public:
  struct Device {
    v1::Device description;
    Budget budget = {};
    MemoryUse memory = {};
  };

  // The reference stays valid. `process` must outlive the table.
  Device& Get(const v1::Process& process, uint32_t device_id);

  // Adds those that had work or allocations, longest span first.
  void Write(v1::Report& report) const;

 private:
  std::map<std::pair<std::string, std::string>, Device> devices_;
  absl::flat_hash_map<std::pair<const v1::Process*, uint32_t>, Device*> by_process_;
};

}  // namespace brick
