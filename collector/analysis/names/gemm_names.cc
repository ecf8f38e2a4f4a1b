#include "collector/analysis/names/gemm_names.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <re2/re2.h>

#include <array>
#include <cmath>

namespace brick {

GemmName GemmName::Parse(const KernelName& name) {
  // 884, 1688 and 16816 are the shapes of tensor-core instructions, and an `s` with no such shape
  // is plain single precision.
  static const auto& tensor_cores =
      *new RE2(R"(tensorop|wmma|gmma|884|1688|16816|tensor\d+x\d+|nvjet|tf32)");
  static const auto& plain = *new RE2(
      R"((^|[^a-z])[sh](gemm|cudnn)|simt|ffma|^[^<]*(cudnn::|convolve|[dw]grad)[^<]*<(\(int\))?(\d+, )?float)");
  // Kernels for doubles (`tensorop_d884`) always load one element, so for them `align1` is normal.
  static const auto& misaligned = *new RE2(R"((tensorop|wmma)_([^d]|d\D).*align[12]($|\D))");
  static const auto& helper = *new RE2(R"(^[^<]*(splitkreduce|epilogue::|scal_kernel))");
  // cuBLAS's own, CUTLASS 3's, and the rest, in which the tile is the first pair after the type.
  static const auto& tile = *new RE2(
      R"(tilesize(\d+)x(\d+)|nvjet_(?:sm\d+_)?[a-z0-9]+_(\d+)x(\d+)|gemm(?:_[a-z][a-z0-9]*)*_(\d+)x(\d+))");
  static const auto& causal = *new RE2(
      R"(^[^<]*flash_(?:fwd|bwd_dq_dk_dv\w*)_kernel<.*> ?, [^,]+, (?:\(bool\))?(true|false|1|0),)");
  const std::string text = absl::AsciiStrToLower(name.function + "<" + name.template_arguments);
  GemmName parsed;
  if (RE2::PartialMatch(text, plain)) parsed.uses_tensor_cores = false;
  if (RE2::PartialMatch(text, tensor_cores)) parsed.uses_tensor_cores = true;
  parsed.is_misaligned = RE2::PartialMatch(text, misaligned);
  parsed.is_helper = RE2::PartialMatch(text, helper);
  std::array<std::string, 6> sizes;
  if (RE2::PartialMatch(text, tile, sizes.data(), &sizes[1], &sizes[2], &sizes[3], &sizes[4],
                        &sizes[5])) {
    Tile found;
    if (absl::SimpleAtod(sizes[0] + sizes[2] + sizes[4], &found.m) &&
        absl::SimpleAtod(sizes[1] + sizes[3] + sizes[5], &found.n) && found.m > 0 && found.n > 0 &&
        std::isfinite(found.m * found.n))
      parsed.tile = found;
  }
  if (std::string flag; RE2::PartialMatch(text, causal, &flag))
    parsed.is_causal = flag == "true" || flag == "1";
  return parsed;
}

}  // namespace brick
