// What a report is asked to be about.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "collector/analysis/findings/grounds.h"
#include "collector/analysis/names/user_rules.h"
#include "collector/analysis/report/moment.h"
#include "collector/analysis/roofline/roof.h"
#include "collector/analysis/summary/subset.h"
#include "collector/trace/run_index.h"

namespace brick {

class PtxCache;

struct ReportRequest {
  // Both ends count.
  struct StepRange {
    size_t first = 0;
    size_t last = SIZE_MAX;
  };

  bool ChoosesAPart() const { return steps || ChoosesATime(); }
  bool ChoosesATime() const { return from || to; }
  bool ChoosesDevices() const { return !devices.empty() || has_device; }

  UserRules rules;
  StatedPeaks peaks;
  std::string step_name;  // Of the ranges that are steps. If empty, they are recognised.

  // These choose a part of the run, which is then judged as a whole.
  std::optional<Moment> from;
  std::optional<Moment> to;
  std::optional<StepRange> steps;
  std::vector<uint32_t> devices;
  // Instead of `devices`. It is given the process's own number.
  std::function<bool(const IndexedStream& stream, uint32_t device)> has_device;

  // This chooses the work that the tables count. The budget, the verdict and the findings stay
  // those of all work.
  Subset::Filter subset;

  // Without it, the verdict and the findings are those of the whole run, and take one pass less.
  bool judges_steps = true;
  // Without it, no step is replayed, and the findings are ranked by their ceilings.
  bool predicts = true;
  // Without it, no PTX is read, and so the roofline and what follows from it know only shapes.
  bool needs_ptx = true;
  // With one, PTX that it has not yet evaluated is unknown, instead of being waited for.
  PtxCache* ptx_cache = nullptr;
  // With one, it is told which events each finding is about.
  GroundsById* grounds = nullptr;
};

}  // namespace brick
