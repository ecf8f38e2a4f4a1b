#pragma once

#include <absl/strings/escaping.h>

#include <algorithm>
#include <string>

namespace brick {

// A device's UUID, as nvidia-smi prints it.
inline std::string FormatUuid(const std::string& bytes) {
  std::string text = absl::BytesToHexString(bytes);
  for (const size_t dash : {20U, 16U, 12U, 8U}) text.insert(std::min(dash, text.size()), "-");
  return "GPU-" + text;
}

}  // namespace brick
