#pragma once

#include <string>

namespace brick::cli {

// The settings of a capture come from the environment.
struct DoctorOptions {
  std::string python;  // With none, a native program is checked for.
  std::string timeout = "60s";
  bool json = false;
};
int Doctor(const DoctorOptions& options);

}  // namespace brick::cli
