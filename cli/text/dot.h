#pragma once

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include <string>

namespace brick::cli {

// A string in Graphviz's language.
inline std::string DotQuoted(const std::string& text) {
  return absl::StrCat(
      "\"", absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"\"", "\\\""}, {"\n", "\\n"}}), "\"");
}

}  // namespace brick::cli
