// The addresses of a copy or a memset, as the text of an Origin (records.h).
#pragma once

#include <cstdint>

namespace brick::ring {

struct Transfer {
  // The Origin's function.
  static constexpr uint64_t kFunction = UINT64_MAX;

  struct Side {
    uint64_t address = 0;  // 0 for an array, and for a memset's source.
    uint64_t row_pitch = 0;
    uint64_t slice_pitch = 0;
  };

  Side destination = {};
  Side source = {};
  // Zeros if it is one run of bytes.
  uint64_t row_bytes = 0;
  uint64_t rows = 0;
  uint64_t slices = 0;
};

}  // namespace brick::ring
