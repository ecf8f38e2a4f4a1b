// The time that one process lost to what happens only once, and so which of its steps are warm-up.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "collector/analysis/join/seen_work.h"
#include "collector/analysis/steps/steps.h"

namespace brick {

class OneTimeWork {
 public:
  // A load, an allocation or a compilation.
  void AddOnHost(int64_t start_ns, int64_t end_ns);
  // In order of their starts: the first row of each site, and then every row. The GPU's wait before
  // a kernel's first run is one-time work too, and so is moving managed memory to where it is used.
  void AddSite(const WorkRow& first);
  void AddWork(const WorkRow& work);

  // Marks the leading steps that are clearly slower than the later ones of their class, for such a
  // reason. A step with no later one of its class must spend much of its whole length on it.
  void MarkWarmUp(Steps& steps) const;

 private:
  int64_t NsBetween(int64_t start_ns, int64_t end_ns) const;
  // Returns how many it has marked.
  size_t MarkLeading(std::span<Step> steps, std::span<const Step> later) const;

  std::vector<Selection::Window> spans_;
  SeenWork seen_;
  int64_t first_work_ns_ = INT64_MIN;  // A step's time before this is one-time work too.
  int64_t busy_until_ns_ = INT64_MIN;
  int64_t migrated_until_ns_ = INT64_MIN;
};

}  // namespace brick
