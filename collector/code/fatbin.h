// nvcc's container of PTX and cubins for several GPUs. Its layout is not documented.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>
#include <absl/strings/string_view.h>

#include <cstdint>
#include <string>
#include <vector>

namespace brick::code {

struct FatbinEntry {
  enum class Kind { kPtx, kCubin };
  enum class Packing { kNone, kLz4, kZstd };

  absl::StatusOr<std::string> Unpack() const;

  Kind kind = Kind::kPtx;
  Packing packing = Packing::kNone;
  uint32_t arch = 0;  // 90 for sm_90.
  absl::string_view payload;
  uint64_t unpacked_bytes = 0;
};

struct Fatbin {
  // It points into `bytes`.
  static Fatbin Parse(absl::string_view bytes);

  std::vector<FatbinEntry> entries;  // Those before any damage.
  bool is_whole = false;
};

bool IsFatbin(absl::string_view bytes);

// Those of a `.nv_fatbin` section. A damaged one does not hide the ones after it.
// `after_each` lets the caller give back the pages that have been read.
std::vector<absl::string_view> SplitFatbins(
    absl::string_view section, absl::FunctionRef<void()> after_each = [] {});

}  // namespace brick::code
