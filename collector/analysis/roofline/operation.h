// The work of one call of an operator, from the shapes of its operands.
#pragma once

#include <absl/strings/string_view.h>

#include <optional>
#include <string>

#include "collector/analysis/names/category.h"
#include "collector/analysis/names/collective_names.h"
#include "collector/analysis/roofline/operands.h"

namespace brick {

struct Operation {
  // In cuBLAS's terms: the output has m rows and n columns, and PyTorch's is its transpose.
  struct Gemm {
    double m = 0;
    double n = 0;
    double k = 0;
    double batch = 1;
    double input_bytes = 0;  // Of one element.
    double other_bytes = 0;  // The output and all that is added to it.
  };

  // `outer` names the range with operands around it, if there is one.
  static std::optional<Operation> Of(const RangeName& range, const RangeName& outer);

  Category kind = Category::kElementwise;
  double flops = 0;
  double bytes = 0;  // NaN if unknown.
  // If absent, each element counts as one byte.
  std::optional<ElementType> type = {};
  std::optional<Gemm> gemm = {};
  // An attention whose kernel's name must say whether it is causal. This counts it as not.
  std::optional<double> causal_share = {};
  bool omits_output = false;
};

// The families of operators. Each gives nothing for the others, and for shapes that make no sense.
std::optional<Operation> AsMatmul(const Operands& operands);
std::optional<Operation> AsConvolution(const Operands& operands, const Operands& outer);
std::optional<Operation> AsAttention(const Operands& operands);
std::optional<Operation> AsElementwise(const Operands& operands);  // Norms and reductions too.

struct Collective {
  static std::optional<Collective> Of(const RangeName& range, const RangeName& outer);
  // For a kernel that no range describes.
  static Collective OfKernel(const std::string& short_name) {
    return {CollectiveOfKernel(short_name)};
  }
  std::optional<double> BusFactor() const { return BusFactorOf(name, ranks); }

  std::string name;
  std::optional<double> bytes = {};  // Of the whole buffer.
  std::optional<double> ranks = {};
  std::string group = {};  // The same on all of its ranks. Empty if unknown.
};

}  // namespace brick
