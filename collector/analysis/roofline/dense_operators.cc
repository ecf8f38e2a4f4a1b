// Matmuls, convolutions and attention. Positions are those of ATen's signatures.
#include <absl/strings/match.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "collector/analysis/roofline/operation.h"

namespace brick {
namespace {

constexpr size_t kAbsent = SIZE_MAX;

template <typename Signatures>
auto Find(const Signatures& signatures, const Operands& operands) -> decltype(&signatures[0]) {
  const auto found = std::ranges::find_if(signatures, [&](const auto& signature) {
    return absl::StripPrefix(operands.name(), "aten::") == signature.name;
  });
  return found != signatures.end() ? &*found : nullptr;
}

struct MatmulSignature {
  const char* name;
  size_t left;
  size_t right;
  size_t added = kAbsent;
  bool is_transposed = false;
  size_t offsets = kAbsent;  // Of the groups.
};

constexpr auto kMatmuls = std::to_array<MatmulSignature>({
    {"mm", 0, 1},
    {"bmm", 0, 1},
    {"matmul", 0, 1},
    {"mv", 0, 1},
    {"addmm", 1, 2, 0},
    {"addmm_", 1, 2, 0},
    {"_addmm_activation", 1, 2, 0},
    {"addmv", 1, 2, 0},
    {"addmv_", 1, 2, 0},
    {"baddbmm", 1, 2, 0},
    {"baddbmm_", 1, 2, 0},
    {"linear", 0, 1, 2, true},
    {"_scaled_mm", 0, 1},
    {"_scaled_mm_v2", 0, 1},
    {"_int_mm", 0, 1},
    {"_grouped_mm", 0, 1, kAbsent, false, 2},
    {"_scaled_grouped_mm", 0, 1, kAbsent, false, 4},
    {"_scaled_grouped_mm_v2", 0, 1, kAbsent, false, 8},
});

// Of one element. A scaled matmul gives its output's type as the number of a ScalarType.
double OutputBytes(const Operands& operands, double input_bytes) {
  constexpr auto kOutputTypes = std::to_array<std::pair<absl::string_view, size_t>>({
      {"aten::_scaled_mm", 6},
      {"aten::_scaled_mm_v2", 9},
      {"aten::_scaled_grouped_mm", 7},
      {"aten::_scaled_grouped_mm_v2", 10},
  });
  constexpr double kHalf = 5;
  constexpr double kFloat = 6;
  constexpr double kBFloat16 = 15;
  if (operands.name() == "aten::_int_mm") return 4 * input_bytes;
  const auto* scaled =
      std::ranges::find(kOutputTypes, operands.name(), [](const auto& row) { return row.first; });
  if (scaled == kOutputTypes.end()) return input_bytes;
  const std::optional<double> type = operands.value(scaled->second).Number();
  if (!type) return NAN;
  if (*type == kFloat) return 4;
  return *type == kHalf || *type == kBFloat16 ? 2 : 1;
}

struct ConvolutionSignature {
  const char* name;
  size_t stride;
  size_t padding;
  size_t dilation;
  size_t transposed = kAbsent;
};

constexpr auto kConvolutions = std::to_array<ConvolutionSignature>({
    {"conv1d", 3, 4, 5},
    {"conv2d", 3, 4, 5},
    {"conv3d", 3, 4, 5},
    {"convolution", 3, 4, 5, 6},
    {"_convolution", 3, 4, 5, 6},
    {"cudnn_convolution", 3, 2, 4},
    {"cudnn_convolution_relu", 3, 4, 5},
    {"_conv_depthwise2d", 4, 5, 6},
    {"conv_depthwise3d", 4, 5, 6},
});

// The weight is [outputs, inputs of a group, ...], and each element of the output meets one row.
Operation Convolution(double passes, double output_elements, const Tensor& weight,
                      double other_elements) {
  return {.kind = Category::kConvolution,
          .flops = passes * 2 * output_elements * weight.Product(1),
          .bytes = (output_elements + other_elements) * weight.type.bytes,
          .type = weight.type};
}

// Of one spatial axis. A list of one holds for every axis.
double Setting(const Operands& operands, size_t index, int axis) {
  const std::vector<double> list = operands.value(index).Numbers();
  return list.empty() ? NAN : list[std::min(static_cast<size_t>(axis - 2), list.size() - 1)];
}

// The weight is [inputs, outputs of a group, ...], and each element of the input meets one row.
std::optional<Operation> Transposed(const Operands& operands) {
  enum : size_t { kStride = 3, kPadding, kOutputPadding, kGroups, kDilation };
  const Tensor input = operands.tensor(0);
  const Tensor weight = operands.tensor(1);
  if (weight.rank() < 3 || input.rank() != weight.rank()) return std::nullopt;
  double outputs = input[0] * weight[1] * operands.value(kGroups).Number().value_or(NAN);
  for (int axis = 2; axis < std::ssize(input.sizes); ++axis) {
    const auto setting = [&](size_t index) { return Setting(operands, index, axis); };
    outputs *= (input[axis] - 1) * setting(kStride) - 2 * setting(kPadding) +
               setting(kDilation) * (weight[axis] - 1) + setting(kOutputPadding) + 1;
  }
  if (!(outputs > 0)) return std::nullopt;
  return Convolution(1, input.Product(), weight, outputs + weight.Product());
}

std::optional<Operation> Forward(const ConvolutionSignature& signature, const Operands& operands) {
  const Tensor input = operands.tensor(0);
  const Tensor weight = operands.tensor(1);
  if (weight.rank() < 3 || input.rank() != weight.rank() ||
      operands.flag(signature.transposed).value_or(false))
    return std::nullopt;
  double outputs = input[0] * weight[0];
  for (int axis = 2; axis < std::ssize(input.sizes); ++axis) {
    const auto setting = [&](size_t index) { return Setting(operands, index, axis); };
    const double reach = setting(signature.dilation) * (weight[axis] - 1) + 1;
    outputs *= std::floor((input[axis] + 2 * setting(signature.padding) - reach) /
                          setting(signature.stride)) +
               1;
  }
  if (!(outputs > 0)) return std::nullopt;
  return Convolution(1, outputs, weight, input.Product() + weight.Product());
}

std::optional<Operation> Backward(const Tensor& input, const Tensor& output, const Tensor& weight,
                                  int passes) {
  if (weight.rank() < 3 || output.rank() != weight.rank() || input.rank() != weight.rank() ||
      passes == 0)
    return std::nullopt;
  // In a transposed one the input plays the output's part.
  const bool is_transposed = output[1] != weight[0] || output.Product(2) > 2 * input.Product(2);
  const Tensor& met = is_transposed ? input : output;
  const Tensor& other = is_transposed ? output : input;
  Operation operation =
      Convolution(passes, met.Product(), weight, other.Product() + weight.Product());
  if (passes == 2) operation.bytes += input.Bytes() + weight.Bytes();
  return operation;
}

struct AttentionSignature {
  const char* name;
  size_t query;  // The key and the value follow.
  size_t is_causal;
  bool heads_first;
  bool is_backward = false;
  size_t packing = kAbsent;  // Where sequences of several lengths are joined.
  size_t window = kAbsent;
};

constexpr auto kAttentions = std::to_array<AttentionSignature>({
    {"scaled_dot_product_attention", 0, 5, true},
    {"_scaled_dot_product_flash_attention", 0, 4, true},
    {"_scaled_dot_product_flash_attention_for_cpu", 0, 4, true},
    {"_scaled_dot_product_efficient_attention", 0, 6, true},
    {"_scaled_dot_product_cudnn_attention", 0, 6, true},
    {"_flash_attention_forward", 0, 8, false, false, 3, 11},
    {"_efficient_attention_forward", 0, 9, false, false, 4, 13},
    {"_cudnn_attention_forward", 0, 10, true},
    {"flash_attn::_flash_attn_forward", 0, 5, false, false, kAbsent, 6},
    {"_scaled_dot_product_flash_attention_backward", 1, 11, true, true},
    {"_scaled_dot_product_flash_attention_for_cpu_backward", 1, 7, true, true},
    {"_scaled_dot_product_efficient_attention_backward", 1, 11, true, true},
    {"_scaled_dot_product_cudnn_attention_backward", 1, 14, true, true},
    {"_flash_attention_backward", 1, 11, false, true, 6, 15},
    {"_efficient_attention_backward", 1, 14, false, true, 6, 18},
    {"_cudnn_attention_backward", 1, 14, true, true},
    {"flash_attn::_flash_attn_backward", 1, 11, false, true, kAbsent, 12},
});

}  // namespace

std::optional<Operation> AsMatmul(const Operands& operands) {
  const MatmulSignature* signature = Find(kMatmuls, operands);
  if (signature == nullptr) return std::nullopt;
  const Tensor left = operands.tensor(signature->left);
  const Tensor right = operands.tensor(signature->right);
  constexpr size_t kBeta = 3;
  const bool ignores_added = signature->added == 0 && operands.value(kBeta).Number() == 0;
  const Tensor added = ignores_added ? Tensor{} : operands.tensor(signature->added);
  const bool is_vector = right.rank() == 1;
  const double depth = is_vector || signature->is_transposed ? right[-1] : right[-2];
  if (left.empty() || right.empty() || left[-1] != depth) return std::nullopt;
  // Against one matrix, the left operand's batch is just more rows. Groups share out the rows or
  // the columns of an operand that has no axis for them.
  const bool is_grouped = signature->offsets != kAbsent;
  const bool is_batched = is_grouped ? left.rank() > 2 && right.rank() > 2 : right.rank() > 2;
  Operation::Gemm gemm{
      .m = is_vector ? 1 : right[signature->is_transposed ? -2 : -1],
      .n = is_batched || is_grouped ? left[-2] : left.Product(0, -1),
      .k = depth * left.type.values,
      .batch = is_batched ? std::max(left.Product(0, -2), right.Product(0, -2)) : 1,
      .input_bytes = left.type.bytes / left.type.values};
  const double outputs = gemm.batch * gemm.m * gemm.n;
  // Groups that share out the depth each have a whole output, and an offset.
  const double copies = is_grouped && left.rank() == 2 && right.rank() == 2
                            ? operands.tensor(signature->offsets).Product()
                            : 1;
  gemm.other_bytes = copies * outputs * OutputBytes(operands, left.type.bytes) + added.Bytes();
  return Operation{.kind = Category::kMatmul,
                   .flops = outputs * (2 * gemm.k + (added.empty() ? 0 : 1)),
                   .bytes = left.Bytes() + right.Bytes() + gemm.other_bytes,
                   .type = left.type,
                   .gemm = gemm};
}

std::optional<Operation> AsConvolution(const Operands& operands, const Operands& outer) {
  if (const ConvolutionSignature* signature = Find(kConvolutions, operands))
    return Forward(*signature, operands);
  const absl::string_view name = operands.name();
  if (absl::StartsWith(name, "aten::conv_transpose")) return Transposed(operands);
  if (name == "aten::cudnn_convolution_transpose" && outer.name() == "aten::_convolution") {
    // The bytes stay unknown: the output's size depends on settings that the FLOPs do not need.
    Operation operation = Convolution(1, operands.tensor(0).Product(), operands.tensor(1), NAN);
    return operands.tensor(1).rank() < 3 ? std::nullopt : std::optional(operation);
  }
  if (name == "aten::convolution_backward") {
    constexpr size_t kWantedGradients = 10;
    const Field& wanted = operands.value(kWantedGradients);
    const auto is_wanted = [&](size_t i) { return wanted[i].word() == "True" ? 1 : 0; };
    return Backward(operands.tensor(1), operands.tensor(0), operands.tensor(2),
                    is_wanted(0) + is_wanted(1));
  }
  // Before PyTorch 1.11 each pass has an operator of its own, which lacks one of the three tensors.
  if (absl::StartsWith(name, "aten::cudnn_convolution_backward_") &&
      outer.name() == "aten::cudnn_convolution_backward")
    return Backward(outer.tensor(0), outer.tensor(1), outer.tensor(2), 1);
  return std::nullopt;
}

// The backward pass recomputes the scores, so it has five matmuls for the forward pass's two.
std::optional<Operation> AsAttention(const Operands& operands) {
  const AttentionSignature* signature = Find(kAttentions, operands);
  if (signature == nullptr) return std::nullopt;
  const Tensor query = operands.tensor(signature->query);
  const Tensor key = operands.tensor(signature->query + 1);
  const Tensor value = operands.tensor(signature->query + 2);
  if (query.rank() != 4 || key.rank() != 4 || value.rank() != 4 || query[3] != key[3])
    return std::nullopt;
  const int sequence = signature->heads_first ? 2 : 1;
  if (!operands.tensor(signature->packing).empty() ||
      operands.value(signature->window).Number().value_or(INFINITY) < key[sequence] - 1)
    return std::nullopt;
  const double scores = query.Product(0, -1) * key[sequence];
  const double output_bytes = query.Product(0, -1) * value[3] * query.type.bytes;
  Operation operation{
      .kind = Category::kAttention,
      .flops =
          2 * scores * (signature->is_backward ? 3 * query[3] + 2 * value[3] : query[3] + value[3]),
      .bytes = (query.Bytes() + key.Bytes() + value.Bytes() + output_bytes) *
               (signature->is_backward ? 2 : 1),
      .type = query.type};
  // PyTorch aligns a causal mask to the first key. Flash kernels, and mask type 2, align it to the
  // last.
  const std::optional<double> mask_type = operands.value(signature->is_causal).Number();
  const bool is_to_the_last =
      mask_type ? mask_type == 2 : absl::StrContains(operands.name(), "flash");
  const double triangle =
      std::min(query[sequence], key[sequence]) / std::max(query[sequence], key[sequence]) / 2;
  const double causal_share =
      is_to_the_last == (query[sequence] < key[sequence]) ? 1 - triangle : triangle;
  const std::optional<bool> is_causal =
      mask_type ? std::optional(mask_type != 0) : operands.flag(signature->is_causal);
  if (!is_causal) operation.causal_share = causal_share;
  if (is_causal.value_or(false)) operation.flops *= causal_share;
  return operation;
}

}  // namespace brick
