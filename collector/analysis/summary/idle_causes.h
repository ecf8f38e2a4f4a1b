// Says in words what a GPU waited for.
#pragma once

#include <string>
#include <vector>

#include "collector/analysis/names/vocabulary.h"
#include "collector/analysis/summary/summary.h"

namespace brick {

struct IdleCause {
  // A step's own range says nothing of what the host did.
  static IdleCause Of(const NameTables& names, const std::vector<std::string>& step_names,
                      BrickId innermost, CallId call);

  Cause cause;
  std::string name;
};

}  // namespace brick
