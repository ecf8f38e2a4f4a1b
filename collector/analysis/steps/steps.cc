#include "collector/analysis/steps/steps.h"

#include <absl/strings/str_cat.h>

#include <functional>
#include <span>

namespace brick {

void Step::Add(const WorkTimes& work, PassClue clue) {
  begun_ns = std::min(begun_ns, work.start_ns);
  done_ns = std::max(done_ns, work.end_ns);
  ++work_count;
  pass.Add(clue);
}

[[gnu::noinline]] std::optional<size_t> Steps::At(int64_t time_ns) const {
  // While steps are being found, work mostly belongs to one of the last, so it searches from there.
  size_t back = 1;
  while (back < list.size() && list[list.size() - back].start_ns > time_ns) back *= 4;
  const auto last = std::span(list).last(std::min(back, list.size()));
  const auto found = std::ranges::upper_bound(last, time_ns, {}, &Step::start_ns);
  auto after = list.end() - (last.end() - found);
  if (after == list.begin() || !(--after)->Holds(time_ns)) return std::nullopt;
  return after - list.begin();
}

absl::StatusOr<size_t> Steps::Numbered(size_t number) const {
  if (list.empty())
    return absl::InvalidArgumentError("no steps were found: name their ranges with --step-name");
  if (number >= first_number && number - first_number < list.size()) return number - first_number;
  return absl::InvalidArgumentError(absl::StrCat(
      number < first_number ? "the flight recorder has deleted the events of step "
                            : "there is no step ",
      number, ": the run has steps ", first_number, " to ", first_number + list.size() - 1));
}

std::vector<size_t> FirstNumbers(const std::vector<Steps>& steps) {
  std::vector<size_t> numbers(steps.size());
  std::ranges::transform(steps, numbers.begin(), &Steps::first_number);
  return numbers;
}

size_t Steps::CompleteCount() const {
  return static_cast<size_t>(
      std::ranges::partition_point(list, std::logical_not(), &Step::lacks_work) - list.begin());
}

size_t Steps::WholeCount() const {
  const size_t complete = CompleteCount();
  return complete == 0 ? list.size() : complete - (IsCutShort() ? 1 : 0);
}

std::vector<int64_t> Steps::Lengths() const {
  std::vector<int64_t> lengths;
  lengths.reserve(list.size());
  for (const Step& step : std::span(list).first(WholeCount())) {
    if (!step.is_cut_short || lengths.empty()) lengths.push_back(step.length_ns);
  }
  for (const Step& step : untraced) lengths.push_back(step.length_ns);
  return lengths;
}

Selection::Window Steps::Starts() const {
  Selection::Window starts{INT64_MAX, INT64_MIN};
  for (const std::vector<Step>* steps : {&list, &untraced}) {
    if (steps->empty()) continue;
    starts = {std::min(starts.start_ns, steps->front().start_ns),
              std::max(starts.end_ns, steps->back().start_ns)};
  }
  return starts;
}

void Steps::EraseContext() {
  for (std::vector<Step>* steps : {&list, &untraced})
    std::erase_if(*steps, [](const Step& step) { return step.is_context; });
}

size_t Steps::FirstSteady() const {
  const auto last = list.rend() - static_cast<ptrdiff_t>(std::min(warm_up_within, list.size()));
  const auto steady = std::ranges::find(last, list.rend(), true, &Step::is_warm_up).base();
  return steady == list.end() || steady->is_cut_short || steady->lacks_work
             ? 0
             : static_cast<size_t>(steady - list.begin());
}

Step* Steps::AddWork(const WorkTimes& work, PassClue clue) {
  if (latest >= list.size() || !list[latest].Holds(work.launch_start_ns)) [[unlikely]] {
    const std::optional<size_t> index = At(work.launch_start_ns);
    if (!index) return nullptr;
    latest = *index;
  }
  list[latest].Add(work, clue);
  return &list[latest];
}

[[gnu::noinline]] void Steps::Append(const Step& launch) {
  if (!list.empty() && launch.start_ns <= list.back().start_ns) return;
  if (!list.empty()) list.back().end_ns = launch.start_ns;
  list.push_back(launch);
  has_open_end = true;
}

}  // namespace brick
