#include "collector/report/fact_finder.h"

#include <algorithm>
#include <span>

#include "collector/report/warm_up.h"

namespace brick {
namespace {

constexpr int64_t kLongWorkNs = 1'000'000;
// No job's kernel runs for a year, whatever follows it.
constexpr int64_t kYearNs = 365 * 24 * 3'600'000'000'000;
// Under dependent launch, the next kernel may start and even end before the one it follows.
constexpr int kOverrunKernels = 2;
constexpr size_t kMostLongWork = 64;

double MiddleOf(std::vector<double> values) {
  const auto middle = values.begin() + (std::ssize(values) - 1) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

// The longest time between two steps, if it is far above the usual and could hide half a step.
int64_t UnusualGapNs(std::span<const Step> steps) {
  constexpr double kTimesUsual = 3;
  std::vector<double> gaps;
  std::vector<double> lengths;
  int64_t longest_ns = 0;
  for (size_t i = 1; i < steps.size(); ++i) {
    const int64_t next_ns =
        std::min(steps[i - 1].until_ns, WrappingSub(steps[i].finish_ns(), steps[i].length_ns));
    const int64_t gap_ns = WrappingSub(next_ns, steps[i - 1].finish_ns());
    longest_ns = std::max(longest_ns, gap_ns);
    gaps.push_back(std::max(0.0, static_cast<double>(gap_ns)));
    lengths.push_back(static_cast<double>(steps[i].length_ns));
  }
  return !gaps.empty() && static_cast<double>(longest_ns) >
                              kTimesUsual * MiddleOf(gaps) + MiddleOf(lengths) / 2
             ? longest_ns
             : 0;
}

}  // namespace

FactFinder::FactFinder(Walk& walk, const std::vector<Steps>& steps,
                       std::vector<ProcessFacts>& facts)
    : walk_(walk), facts_(facts), processes_(steps.size()) {
  for (size_t i = 0; i < steps.size(); ++i) {
    if (steps[i].list.empty()) continue;
    const auto steady = std::span(steps[i].list).subspan(CountWarmUpSteps(steps[i]));
    processes_[i].steady = {steady.front().start_ns, steady.back().end_ns};
    if (walk.stream(i).process.has_paused()) facts[i].paused_ns = UnusualGapNs(steady);
  }
}

bool FactFinder::IsSteady(size_t process, const Launch& launch) const {
  const Selection::Window& steady = processes_[process].steady;
  return steady.start_ns <= launch.start_ns && launch.start_ns < steady.end_ns;
}

void FactFinder::OnWork(size_t process, const Work& work, const WorkShape& shape,
                        const Launch* launch) {
  if (launch != nullptr && IsSteady(process, *launch)) ++facts_[process].steady_work;
  if (!processes_[process].running.empty() || DurationNs(work) >= kLongWorkNs)
    FindOverruns(process, work, shape);
}

void FactFinder::OnUnanswered(size_t process, const Launch& launch) {
  if (!launch.is_graph && IsSteady(process, launch)) ++facts_[process].steady_no_record;
}

// A stream runs its work in order, except for the branches of one graph. A migration is on no
// stream.
void FactFinder::FindOverruns(size_t process, const Work& work, const WorkShape& shape) {
  if (!IsTimed(work) || shape.is_lost || shape.shape.migration() != v1::Shape::MIGRATION_NONE)
    return;
  const LongWork own{
      work, {shape.shape.device(), shape.shape.context(), shape.shape.stream()}, shape.kernel};
  std::vector<LongWork>& running = processes_[process].running;
  for (LongWork& earlier : running) {
    const bool is_one_launch = work.correlation == earlier.work.correlation &&
                               (work.correlation != 0 || work.graph_node != 0);
    if (shape.kernel && earlier.stream == own.stream && work.end_ns < earlier.work.end_ns &&
        !is_one_launch && ++earlier.overrun_kernels == kOverrunKernels)
      AddOverrun(process, earlier, WrappingSub(earlier.work.end_ns, work.start_ns));
  }
  std::erase_if(running, [&](const LongWork& earlier) {
    return earlier.work.end_ns <= work.start_ns || earlier.overrun_kernels == kOverrunKernels;
  });
  if (DurationNs(work) > kYearNs) {
    AddOverrun(process, own, DurationNs(work));
  } else if (DurationNs(work) >= kLongWorkNs && running.size() < kMostLongWork) {
    running.push_back(own);
  }
}

void FactFinder::AddOverrun(size_t process, const LongWork& wrong, int64_t excess_ns) {
  Overruns& overruns = facts_[process].overruns;
  ++overruns.count;
  overruns.excess_ns += std::clamp<int64_t>(excess_ns, 0, INT64_MAX - overruns.excess_ns);
  if (DurationNs(wrong.work) <= overruns.longest_ns) return;
  overruns.longest_ns = DurationNs(wrong.work);
  overruns.longest_name = wrong.kernel ? walk_.kernels().short_name(*wrong.kernel) : "a transfer";
}

}  // namespace brick
