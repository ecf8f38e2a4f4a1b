#include "collector/export/explorer/step_chart.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "collector/export/explorer/windows.h"

namespace brick::explorer {
namespace {

constexpr size_t kMostGroups = 250;

}  // namespace

StepChart::StepChart(const Chosen& chosen, const v1::Report& report, v1::Explorer& data)
    : chosen_(chosen), data_(data) {
  const std::optional<size_t> process = ProcessWithMostSteps(chosen);
  if (!process) return;
  const std::span<const Step> steps = chosen.steps[*process].list;
  first_index_ = chosen.first_indexes[*process];
  group_size_ = (steps.size() + kMostGroups - 1) / kMostGroups;
  for (size_t first = 0; first < steps.size(); first += group_size_) {
    const std::span<const Step> own =
        steps.subspan(first, std::min(group_size_, steps.size() - first));
    const auto longest = std::ranges::max_element(own, {}, &Step::length_ns);
    const size_t position = first + static_cast<size_t>(longest - own.begin());
    Tally all;
    for (const Step& step : own) all += {1, step.length_ns};
    v1::Explorer::StepGroup& group = *data.add_step_groups();
    group.set_first_index(static_cast<int64_t>(first_index_ + first));
    group.set_count(std::ssize(own));
    group.set_mean_ns(all.gpu_ns / std::ssize(own));
    group.set_longest_index(static_cast<int64_t>(first_index_ + position));
    group.set_longest_ns(longest->length_ns);
    group.set_is_warm_up(longest->is_warm_up &&
                         std::cmp_less(position, report.steps().first_steady()));
    group.mutable_work_ns()->Resize(static_cast<int>(chosen.steps.size()), 0);
    *group.mutable_communication_ns() = group.work_ns();
  }
}

void StepChart::OnPlaced(size_t process, const PlacedWork& placed) {
  if (!IsTimed(placed.work) || placed.launch == nullptr) return;
  const std::optional<size_t> step = chosen_.steps[process].At(placed.launch->start_ns);
  if (!step || chosen_.first_indexes[process] + *step < first_index_) return;
  const size_t position = (chosen_.first_indexes[process] + *step - first_index_) / group_size_;
  if (std::cmp_greater_equal(position, data_.step_groups_size())) return;
  v1::Explorer::StepGroup& group = *data_.mutable_step_groups(static_cast<int>(position));
  auto& times_ns = placed.shape.kind == Category::kCommunication ? *group.mutable_communication_ns()
                                                                 : *group.mutable_work_ns();
  Merge(*times_ns.Mutable(static_cast<int>(process)), placed.exclusive_ns());
}

}  // namespace brick::explorer
