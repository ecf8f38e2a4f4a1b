// The simulated driver's modules and functions. A library is a module, and a kernel a function.
#pragma once

#include <cuda.h>

#include <atomic>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "tests/sim/driver/images.h"

// NOLINTBEGIN(readability-identifier-naming)
struct CUfunc_st {
  std::string name;
  std::vector<sim::Parameter> parameters = {};
  bool is_kernel = false;  // The handle is a CUkernel.
  CUmodule module = nullptr;
};

struct CUmod_st {
  sim::Code code;
  std::atomic<bool> is_announced = false;
  std::mutex mutex;
  std::map<std::pair<std::string, bool>, CUfunc_st> functions;
};
// NOLINTEND(readability-identifier-naming)

namespace sim {

// These raise no API callback. A lazy module is announced at the first launch from it.
CUmodule LoadModule(const void* image, bool is_lazy);
CUresult GetFunction(CUfunction* function, CUmodule module, const char* name, bool is_kernel);
void LoadLazily(CUmodule module);

}  // namespace sim
