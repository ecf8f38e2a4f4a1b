#pragma once

#include <vector>

#include "collector/analysis/dataflow/flows.h"
#include "dataflow.pb.h"

namespace brick::dataflow {

// The chosen operations become the first nodes, in order. Bytes that come from or go to any other
// place become inputs and outputs.
void WriteGraph(const std::vector<Operation>& operations, const Flows& flows, Walk& walk,
                size_t process, v1::Dataflow& graph);

}  // namespace brick::dataflow
