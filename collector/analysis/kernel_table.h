// The time of each distinct kernel.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <string>
#include <vector>

#include "collector/analysis/category.h"
#include "collector/analysis/histogram.h"
#include "report.pb.h"

namespace brick {

class KernelTable {
 public:
  // Past a cap, new names share one row for each kind.
  uint32_t IdOf(absl::string_view name);
  Category kind(uint32_t id) const { return kernels_[id].kind; }
  void Add(uint32_t id, int64_t duration_ns);

  // Adds the kernels that ran, longest first. Returns each id's place among them.
  std::vector<uint32_t> Write(v1::Report& report) const;

 private:
  struct Kernel {
    std::string name;
    std::string short_name;
    Category kind;
    Tally tally = {};
    Histogram durations = {};
  };

  absl::flat_hash_map<std::string, uint32_t> ids_;
  std::vector<Kernel> kernels_;
};

}  // namespace brick
