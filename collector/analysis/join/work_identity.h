// Tells one piece of GPU work from the others, in every walk that shares its tables of names.
#pragma once

#include <compare>
#include <cstdint>
#include <optional>

#include "collector/analysis/join/columns.h"

namespace brick {

struct WorkIdentity {
  // Both are for placed work.
  static WorkIdentity Of(const WorkRow& work) {
    const v1::Shape& shape = work.site->shape->shape;
    return {work.site->process, work.start_ns,  work.end_ns,
            shape.device(),     shape.stream(), work.site->kernel};
  }
  static WorkIdentity Of(size_t process, const PlacedWork& placed) {
    const v1::Shape& shape = placed.shape.shape;
    return {process,        placed.work.start_ns, placed.work.end_ns,
            shape.device(), shape.stream(),       placed.kernel};
  }
  auto operator<=>(const WorkIdentity&) const = default;

  size_t process = 0;
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  uint32_t device = 0;
  uint32_t stream = 0;
  std::optional<uint32_t> kernel = {};
};

}  // namespace brick
