#include "collector/diff/steady_steps.h"

#include <algorithm>

#include "collector/analysis/steps.h"

namespace brick {
namespace {

class Spans final : public Observer {
 public:
  explicit Spans(size_t processes) : windows(processes) {}

  void OnWork(size_t process, const Work& work, const WorkShape& /*shape*/,
              const Launch* /*launch*/) override {
    if (!IsTimed(work)) return;
    if (windows[process].empty()) windows[process].push_back({work.start_ns, work.end_ns});
    SteadySteps::Window& span = windows[process].front();
    span.start_ns = std::min(span.start_ns, work.start_ns);
    span.end_ns = std::max(span.end_ns, work.end_ns);
  }

  std::vector<std::vector<SteadySteps::Window>> windows;
};

bool HasWork(const Steps& steps) {
  return std::ranges::any_of(steps.list, [](const Step& step) { return step.work_count > 0; });
}

}  // namespace

SteadySteps SteadySteps::Whole(const RunReader& run) {
  Walk walk(run);
  Spans spans(walk.process_count());
  walk.Visit({&spans});
  const auto ranks =
      static_cast<size_t>(std::ranges::count(spans.windows, 1, &std::vector<Window>::size));
  return {.windows = std::move(spans.windows),
          .count = ranks > 0 ? 1U : 0U,
          .ranks = ranks,
          .is_whole = true};
}

SteadySteps SteadySteps::Of(const RunReader& run, const std::string& step_name) {
  std::vector<Steps> all = FindSteps(run, step_name);
  // A data loader's process, say, is no rank.
  const bool uses_gpu = std::ranges::any_of(all, HasWork);
  size_t most = 0;
  for (Steps& own : all) {
    if (uses_gpu && !HasWork(own)) own.list.clear();
    most = std::max(most, own.Lengths().size());
  }
  if (most == 0) return Whole(run);
  SteadySteps steady{.windows = std::vector<std::vector<Window>>(all.size())};
  size_t end = most;
  for (Steps& own : all) {
    if (2 * own.Lengths().size() <= most) own.list.clear();
    if (own.list.empty()) continue;
    ++steady.ranks;
    end = std::min(end, own.Lengths().size());
    steady.warm_up = std::max(steady.warm_up, own.CountWarmUp());
    steady.holds_most_work = steady.holds_most_work && own.hold_most_work;
  }
  steady.count = end - steady.warm_up;
  for (size_t process = 0; process < all.size(); ++process) {
    for (size_t i = steady.warm_up; i < std::min(end, all[process].list.size()); ++i) {
      const Step& step = all[process].list[i];
      const int64_t end_ns = step.finish_ns();
      steady.windows[process].push_back(
          {WrappingSub(end_ns, step.length_ns), end_ns, step.start_ns, step.end_ns, step.until_ns});
    }
  }
  return steady;
}

}  // namespace brick
