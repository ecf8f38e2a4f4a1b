// The Python module travels inside brickctl, which writes it out for the program.
#pragma once

#include <absl/status/status.h>

#include <string_view>
#include <vector>

namespace brick::cli {

struct PythonFile {
  std::string_view path;
  std::string_view text;
};

// Those of inject/python. The build generates this function.
std::vector<PythonFile> PythonFiles();

// Puts the module in this user's private folder, and that first in PYTHONPATH.
absl::Status ExportPythonPath();

}  // namespace brick::cli
