// The simulated driver's own count of the work that it ran, which no CUPTI record passes through.
#pragma once

#include "tests/sim/driver/tracing.h"

namespace sim {

// It does nothing without the option `counts`.
void Count(const Operation& operation);

}  // namespace sim
