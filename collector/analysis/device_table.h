// The devices that a run's work ran on.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>

#include "collector/analysis/budget.h"
#include "report.pb.h"
#include "run.pb.h"

namespace brick {

// Processes number their devices differently, so a device is known by its host and UUID.
class DeviceTable {
 public:
  // The reference stays valid.
  Budget& BudgetOf(const v1::Process& process, uint32_t device_id);

  // Adds those that had work, longest span first.
  void Write(v1::Report& report) const;

 private:
  struct Device {
    v1::Device description;
    Budget budget;
  };

  std::map<std::pair<std::string, std::string>, Device> devices_;
};

}  // namespace brick
