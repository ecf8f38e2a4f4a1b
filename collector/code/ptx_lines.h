// Which source line each line of a kernel's PTX came from.
#pragma once

#include <absl/strings/string_view.h>

#include <cstdint>
#include <string>
#include <vector>

namespace brick::code {

struct SourcePlace {
  std::string file;
  uint32_t line = 0;  // 0 if unknown.
  bool operator==(const SourcePlace&) const = default;
};

struct PtxLine {
  absl::string_view text;
  SourcePlace source;
  SourcePlace
      own_source;  // The same, or where that is in one of CUDA's headers, the line that calls it.
};

struct PtxListing {
  // `ptx` is a KernelPtx's text, and must outlive the result.
  static PtxListing Parse(absl::string_view ptx, absl::string_view kernel);

  std::string target;          // "sm_90a".
  SourcePlace definition;      // The kernel's own first line.
  std::vector<PtxLine> lines;  // Without `.loc` and `.file`.
};

}  // namespace brick::code
