#include "collector/export/explorer/work_sums.h"

#include <string>

namespace brick::explorer {

std::optional<uint32_t> WorkSums::Add(size_t process, const PlacedWork& placed,
                                      std::optional<uint32_t> stack) {
  const int64_t ns = DurationNs(placed.work);
  if (!subset_.Has(ns, placed.brick, placed.kernel)) return std::nullopt;
  const auto [entry, added] = positions_.try_emplace(
      {stack, placed.kernel, placed.shape.serial, placed.brick}, data_.sums_size());
  v1::Explorer::Sum& sum = added ? *data_.add_sums() : *data_.mutable_sums(entry->second);
  if (added) {
    sum.set_name(catalog_.NameOfWork(placed));
    sum.set_kind(std::string(NameOf(placed.shape.kind)));
    sum.set_category(
        std::string(NameOf(walk_.bricks().CategoryOf(placed.brick, placed.shape.kind))));
    sum.set_brick(placed.brick);
    if (placed.kernel) sum.set_kernel(catalog_.KernelId(process, *placed.kernel));
    if (stack) sum.set_stack(*stack);
    if (walk_.process_count() > 1)
      sum.mutable_process_ns()->Resize(static_cast<int>(walk_.process_count()), 0);
  }
  sum.set_count(sum.count() + 1);
  sum.set_gpu_ns(WrappingAdd(sum.gpu_ns(), ns));
  if (!sum.process_ns().empty())
    Merge(*sum.mutable_process_ns()->Mutable(static_cast<int>(process)), ns);
  return entry->second;
}

}  // namespace brick::explorer
