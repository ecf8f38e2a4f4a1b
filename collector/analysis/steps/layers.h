// Reads a network's structure from a sequence of kernels. Each function takes the kernels' ids, in
// the order in which they ran.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "collector/analysis/steps/kernel_roles.h"

namespace brick {

struct Layers {
  size_t count = 0;
  size_t kernels = 0;  // In a usual one.
};

// The positions where a forward pass attends.
std::vector<size_t> FindAttentions(std::span<const uint32_t> kernels, const KernelRoles& roles);

// A transformer's layer attends once before its feed-forward part, or twice if it attends to an
// encoder too, whichever variants of the other kernels it uses. Absent unless the layers of the
// first forward pass start at even distances, with no recurrent cell between them.
std::optional<Layers> FindLayersByAttention(std::span<const uint32_t> kernels,
                                            const KernelRoles& roles);

struct NetworkContent {
  static NetworkContent Of(std::span<const uint32_t> kernels, const KernelRoles& roles);

  // It holds a network's kernels, and too few of them for a whole network.
  bool MayBeOneLayer() const;

  bool is_network = false;
  size_t attentions = 0;  // Of a forward pass.
  size_t convolutions = 0;
  bool has_experts = false;
  bool is_recurrent = false;  // Its repeats are time steps.
  bool chooses_token = false;
  bool updates_weights = false;
};

}  // namespace brick
