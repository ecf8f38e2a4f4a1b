#pragma once

#include <string>

#include "cli/text/style.h"
#include "dataflow.pb.h"

namespace brick::cli {

std::string DataflowText(const v1::Dataflow& graph, const Style& style);
std::string DataflowDot(const v1::Dataflow& graph);

}  // namespace brick::cli
