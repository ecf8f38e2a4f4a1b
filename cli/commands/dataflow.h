#pragma once

#include <string>

#include "collector/dataflow/dataflow.h"

namespace brick::cli {

struct DataflowOptions {
  std::string file = "run.pb";
  DataflowRequest request;
  bool json = false;
  bool dot = false;
};
int Dataflow(const DataflowOptions& options);

}  // namespace brick::cli
