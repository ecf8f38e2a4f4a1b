// Remembers the role of each kernel of a table.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "collector/analysis/join/kernel_table.h"
#include "collector/analysis/names/framework_names.h"

namespace brick {

class KernelRoles {
 public:
  explicit KernelRoles(const KernelTable& kernels) : kernels_(kernels) {}

  KernelRole operator[](std::optional<uint32_t> kernel) const {
    if (!kernel) return KernelRole::kNone;
    if (*kernel >= roles_.size()) ExtendTo(*kernel);
    return roles_[*kernel];
  }

 private:
  void ExtendTo(uint32_t last) const {
    for (auto kernel = static_cast<uint32_t>(roles_.size()); kernel <= last; ++kernel)
      roles_.push_back(RoleOf(kernels_.kind(kernel), kernels_[kernel].plain_name));
  }

  const KernelTable& kernels_;
  mutable std::vector<KernelRole> roles_;
};

}  // namespace brick
