// Where the simulated GPUs of several processes meet for their collectives.
#pragma once

#include <cstdint>

#include "tests/sim/driver/tracing.h"

namespace sim {

struct OpenCollective {
  Operation operation;
  Correlation launch;
  int64_t number;
};

bool IsCollective(const Operation& operation);

// Tells the other ranks when this one's next collective starts, and returns its number.
int64_t Arrive(int64_t start_ns);
// Blocks until every rank has launched that collective, and returns the latest start.
int64_t LastArrivalNs(int64_t number);

}  // namespace sim
