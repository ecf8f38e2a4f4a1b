#include "collector/analysis/steps/main_function.h"

#include <algorithm>
#include <utility>

#include "collector/analysis/names/framework_names.h"

namespace brick {

void MainFunction::AddStep(uint32_t brick, const std::string& brick_name) {
  const auto [entry, added] = functions_of_bricks_.try_emplace(brick);
  if (added)
    entry->second =
        functions_.try_emplace(XlaFunctionOf(brick_name), functions_.size()).first->second;
  if (entry->second != 0) runs_.push_back({entry->second});
}

MainFunction::Dropped MainFunction::DropOthers(Steps& steps) const {
  if (runs_.empty() || runs_.size() != steps.list.size()) return {};
  std::vector<Tally> totals(functions_.size());
  for (const Run& run : runs_) totals[run.function] += {1, run.gpu_ns};
  const auto main = std::ranges::max_element(
      totals, {}, [](const Tally& total) { return std::pair(total.count > 1, total.gpu_ns); });
  std::vector<Step> kept;
  Dropped dropped;
  for (size_t i = 0; i < runs_.size(); ++i) {
    if (std::cmp_equal(runs_[i].function, main - totals.begin()) || steps.list[i].kind != 0) {
      kept.push_back(steps.list[i]);
      continue;
    }
    dropped.all_ns = WrappingAdd(dropped.all_ns, runs_[i].gpu_ns);
    if (!kept.empty()) dropped.later_ns = WrappingAdd(dropped.later_ns, runs_[i].gpu_ns);
  }
  steps.list = std::move(kept);
  steps.latest = 0;
  return dropped;
}

}  // namespace brick
