// What the simulated driver reads from a module's image. It shares no code with brick.
#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

namespace sim {

struct Parameter {
  size_t offset = 0;
  size_t size = 0;
};

struct Code {
  std::string cubin;  // The one for this GPU. Empty if PTX would be compiled instead.
  std::map<std::string, std::vector<Parameter>> kernels;
};

// A fatbin, its wrapper, a cubin or PTX text, which is trusted.
Code ReadImage(const void* image);

}  // namespace sim
