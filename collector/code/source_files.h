// Reads the source lines that a run keeps, each once.
#pragma once

#include <absl/container/flat_hash_set.h>

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "code.pb.h"

namespace brick::code {

class SourceFiles {
 public:
  // Asks for a line, and `context` lines on either side. `built_s` is the time of the binary that
  // names it, or 0.
  void Want(const std::string& file, uint32_t line, uint32_t context, int64_t built_s);

  // The lines asked for since the last call, as far as their files can be read.
  std::vector<v1::SourceLines> Take();

 private:
  struct Wanted {
    std::set<uint32_t> lines;
    int64_t built_s = 0;
  };

  std::map<std::string, Wanted> wanted_;
  absl::flat_hash_set<std::pair<std::string, uint32_t>> asked_;
};

}  // namespace brick::code
