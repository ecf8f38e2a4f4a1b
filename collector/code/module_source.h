// Where a Python module is written. It is a field of its range's name:
// `layers.3.mlp (Mlp), source = /job/model.py:12 Mlp.forward`.
#pragma once

#include <absl/strings/string_view.h>

#include <cstdint>
#include <optional>
#include <string>

namespace brick::code {

struct ModuleSource {
  // The field's value, or nothing.
  static absl::string_view FieldOf(absl::string_view range_name);
  static std::optional<ModuleSource> Parse(absl::string_view field);

  std::string file;
  uint32_t line = 0;
  std::string function;
};

}  // namespace brick::code
