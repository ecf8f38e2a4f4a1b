// Counts the layers in a sequence of kernels.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "collector/analysis/kernel_table.h"

namespace brick {

// All take the ids of kernels, in the order in which one stream ran them.

struct Layers {
  size_t count = 0;
  size_t kernels = 0;  // In a usual one.
};

// A transformer's layer attends once, whichever variants of the other kernels it uses. Absent
// unless that happens at even distances.
std::optional<Layers> FindLayersByAttention(std::span<const uint32_t> kernels,
                                            const KernelTable& table);

// Whether these hold a network's kernels, and too few of them for a whole network.
bool MayBeOneLayer(std::span<const uint32_t> kernels, const KernelTable& table);

}  // namespace brick
