#include "collector/analysis/roofline/operation.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/strip.h>

#include <array>
#include <cmath>

namespace brick {
namespace {

// From cuBLASLt's log.
std::optional<Operation> AsLoggedGemm(const RangeName& range) {
  const std::vector<double> sizes = Field::Of(range, Attribute::kGemm).Numbers();
  const Field types = Field::Of(range, Attribute::kTypes);
  const std::optional<ElementType> input = ElementType::Named(types[0].word());
  const std::optional<ElementType> other_input = ElementType::Named(types[1].word());
  const std::optional<ElementType> output = ElementType::Named(types[2].word());
  if (sizes.size() != 4 || !input || !other_input || !output) return std::nullopt;
  Operation::Gemm gemm{sizes[0], sizes[1], sizes[2], sizes[3], input->bytes};
  const bool adds = Field::Of(range, Attribute::kBeta).Number() != 0;
  gemm.other_bytes = gemm.batch * gemm.m * gemm.n * output->bytes * (adds ? 2 : 1);
  return Operation{
      .kind = Category::kMatmul,
      .flops = 2 * gemm.m * gemm.n * gemm.k * gemm.batch,
      .bytes = gemm.batch * gemm.k * (gemm.m * input->bytes + gemm.n * other_input->bytes) +
               gemm.other_bytes,
      .type = input,
      .gemm = gemm};
}

}  // namespace

std::optional<Operation> Operation::Of(const RangeName& range, const RangeName& outer) {
  if (range.Has(Attribute::kGemm)) return AsLoggedGemm(range);
  const Operands operands(range);
  std::optional<Operation> operation = AsMatmul(operands);
  if (!operation) operation = AsConvolution(operands, Operands(outer));
  if (!operation) operation = AsAttention(operands);
  if (!operation) operation = AsElementwise(operands);
  if (!operation || !std::isfinite(operation->flops)) return std::nullopt;
  if (!operands.has_types()) operation->type.reset();
  return operation;
}

std::optional<Collective> Collective::Of(const RangeName& range, const RangeName& outer) {
  for (const RangeName& own : {range, outer}) {
    const absl::string_view name = Field::Of(own, Attribute::kCollective).word();
    if (name.empty()) continue;
    Collective collective{CollectiveOfCall(name), Field::Of(own, Attribute::kBytes).Number(),
                          Field::Of(own, Attribute::kRanks).Number()};
    collective.group = std::string(own[Attribute::kGroup]);
    if (collective.ranks == 0) collective.ranks.reset();
    const std::optional<double> share = Field::Of(own, Attribute::kShare).Number();
    const std::optional<double> elements = Field::Of(own, Attribute::kElements).Number();
    const std::optional<ElementType> type =
        ElementType::Named(Field::Of(own, Attribute::kTypes)[0].word());
    if (share && collective.ranks) collective.bytes = *share * *collective.ranks;
    if (elements && type) collective.bytes = *elements * type->bytes;
    return collective;
  }
  // Older PyTorch gives only the input, which for a gather is one rank's share.
  const Operands operands(range);
  if (!absl::StartsWith(operands.name(), "nccl:")) return std::nullopt;
  Collective collective{CollectiveOfCall(absl::StripPrefix(operands.name(), "nccl:"))};
  const Tensor input = operands.tensor(0);
  if (operands.has_types() && operands.size() == 1 && input.Bytes() > 0 &&
      std::isfinite(input.Bytes()) && !absl::StrContains(collective.name, "gather"))
    collective.bytes = input.Bytes();
  return collective;
}

}  // namespace brick
