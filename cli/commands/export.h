#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace brick::cli {

struct ExportOptions {
  std::string file = "run.pb";
  std::string format;
  std::string output;  // With none, stdout.
  std::vector<std::string> by;
  std::optional<int64_t> pid;
  std::optional<int32_t> rank;
  bool json = false;
};
int Export(const ExportOptions& options);

}  // namespace brick::cli
