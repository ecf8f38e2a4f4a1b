// What a kernel's name and launch sizes show to be wrong with it. A finding counts the time of such
// kernels, and its prediction changes the same ones.
#pragma once

#include <cstdint>
#include <string>

#include "collector/analysis/names/category.h"
#include "events.pb.h"

namespace brick {

// Scaling, masking, dropout and casts come between an attention's two matmuls.
inline constexpr size_t kMaxAttentionKernels = 12;
// A shorter kernel gains little from more blocks, and one under the second from larger ones.
inline constexpr int64_t kLongKernelNs = 50'000;
inline constexpr int64_t kShortKernelNs = 10'000;
inline constexpr double kWarpThreads = 32;
// A smaller download is a result, such as a token or a loss.
inline constexpr int64_t kSmallestRoundTripBytes = 4096;

struct KernelFaults {
  static KernelFaults Of(const std::string& name, Category kind);
  // A GPU without tensor cores cannot be asked to use them.
  KernelFaults On(const v1::Device& device) const;

  bool is_fusible = false;
  bool converts_layout = false;
  bool is_softmax = false;
  bool is_plain_math = false;
  bool is_misaligned = false;
};

// The blocks of a grid that leaves half of the SMs empty. Otherwise 0.
double FewBlocks(const v1::Shape& shape, const v1::Device& device);
// The threads of a block that is smaller than a warp, unless FewBlocks holds. Otherwise 0.
double FewThreads(const v1::Shape& shape, const v1::Device& device);

}  // namespace brick
