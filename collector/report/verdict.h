// What bounds the job, and whether the trace can support that.
#pragma once

#include <cstdint>

#include "report.pb.h"

namespace brick {

struct Trust {
  bool lacks_work = false;  // So its idle time is not real.
  bool is_tiny = false;     // Too little for any finding.
};

// The devices' budgets, added up.
v1::Report::Device SummedBudget(const v1::Report& report);

// At least 1.
int64_t CountBusyDevices(const v1::Report& report);

// Adds the verdict, and the warnings that come before it. The report has all its tables.
// `unexplained_ns` is the idle time that work spent long after its launch.
Trust AddVerdict(int64_t operations, int64_t unexplained_ns, bool is_damaged, v1::Report& report);

}  // namespace brick
