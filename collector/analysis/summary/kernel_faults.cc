#include "collector/analysis/summary/kernel_faults.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include <algorithm>

#include "collector/analysis/names/fusions.h"
#include "collector/analysis/names/gemm_names.h"

namespace brick {
namespace {

constexpr uint32_t kFirstWithTensorCores = 7;

double Volume(const google::protobuf::RepeatedField<uint32_t>& sizes) {
  double volume = 1;
  for (const uint32_t size : sizes) volume *= size;
  return volume;
}

}  // namespace

KernelFaults KernelFaults::Of(const std::string& name, Category kind) {
  const KernelName parsed = KernelName::Parse(name);
  const std::string words =
      absl::AsciiStrToLower(parsed.function + "<" + parsed.template_arguments);
  const bool is_math = kind == Category::kMatmul || kind == Category::kConvolution;
  const GemmName gemm = GemmName::Parse(parsed);
  const bool converts_layout =
      absl::StrContains(words, "nchwtonhwc") || absl::StrContains(words, "nhwctonchw");
  return {.is_fusible = (kind == Category::kElementwise || kind == Category::kReduction) &&
                        !converts_layout && !FusionOf(parsed.function),
          .converts_layout = converts_layout,
          .is_softmax = kind == Category::kReduction &&
                        absl::StrContains(absl::AsciiStrToLower(parsed.function), "softmax") &&
                        !absl::StrContains(words, "logsoftmax") &&
                        !absl::StrContains(words, "log_softmax"),
          .is_plain_math = is_math && !gemm.uses_tensor_cores.value_or(true),
          .is_misaligned = is_math && gemm.is_misaligned};
}

KernelFaults KernelFaults::On(const v1::Device& device) const {
  KernelFaults faults = *this;
  if (device.compute_major() != 0 && device.compute_major() < kFirstWithTensorCores)
    faults.is_plain_math = false;
  return faults;
}

double FewBlocks(const v1::Shape& shape, const v1::Device& device) {
  const double blocks = Volume(shape.grid());
  return !shape.grid().empty() && 2 * blocks <= device.sm_count() ? blocks : 0;
}

double FewThreads(const v1::Shape& shape, const v1::Device& device) {
  const double threads = Volume(shape.block());
  const bool fills_device = 2 * Volume(shape.grid()) > std::max(2U, device.sm_count());
  return !shape.block().empty() && threads < kWarpThreads && fills_device ? threads : 0;
}

}  // namespace brick
