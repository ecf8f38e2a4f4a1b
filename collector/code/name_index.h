// The names that a program or library holds as strings, outside its GPU code.
//
// To launch a kernel, host code must know its name: nvcc's code registers each with the runtime. So
// this index rules a library out in one lookup, where searching its fatbins would decompress
// gigabytes.
#pragma once

#include <absl/strings/string_view.h>

#include <cstddef>
#include <vector>

#include "collector/code/mapped_file.h"

namespace brick::code {

class NameIndex {
 public:
  explicit NameIndex(const MappedFile& file);

  bool Has(absl::string_view name) const;

 private:
  void AddNamesIn(absl::string_view strings, const MappedFile& file);

  std::vector<size_t> hashes_;  // Sorted.
};

}  // namespace brick::code
