// All that marking steps needs of a piece of work.
#pragma once

#include <cstdint>
#include <optional>

#include "collector/analysis/join/site_cache.h"
#include "collector/analysis/steps/step_classes.h"

namespace brick {

// The part that is the same for all work of a site.
struct WorkOrigin {
  size_t process;
  int64_t thread;
  uint32_t serial;
  uint32_t device;
  uint32_t stream;
  PassClue clue;
  bool is_context;
};

struct WorkTimes {
  static WorkTimes Of(const WorkRow& work) {
    return {work.start_ns, work.end_ns, work.launch_start_ns, work.launch_end_ns};
  }

  int64_t start_ns;
  int64_t end_ns;
  int64_t launch_start_ns;
  int64_t launch_end_ns;
};

class WorkOrigins {
 public:
  explicit WorkOrigins(Walk& walk) : clues_(walk) {}

  const KernelRoles& roles() const { return clues_.roles(); }
  // Null unless the site's rows are timed work with a launch, in order of their starts. The origin
  // lasts until the next call.
  const WorkOrigin* Of(const WorkSite& site) {
    const std::optional<WorkOrigin>& origin = origins_.Get(site, [&] { return Find(site); });
    return origin ? &*origin : nullptr;
  }

 private:
  std::optional<WorkOrigin> Find(const WorkSite& site) {
    if (!site.is_launched_in_order()) return std::nullopt;
    const WorkShape& shape = *site.shape;
    return WorkOrigin{site.process,         site.thread->id, shape.serial,   shape.shape.device(),
                      shape.shape.stream(), clues_.Of(site), site.is_context};
  }

  PassClues clues_;
  SiteCache<std::optional<WorkOrigin>> origins_;
};

}  // namespace brick
