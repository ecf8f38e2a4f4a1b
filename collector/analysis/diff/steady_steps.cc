#include "collector/analysis/diff/steady_steps.h"

#include <algorithm>
#include <map>

#include "collector/analysis/report/margins.h"
#include "collector/analysis/report/selection.h"
#include "collector/analysis/steps/steps.h"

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

absl::StatusOr<Chosen> ChooseIn(const RunReader& run, const ReportRequest& request) {
  return ChooseAmong(run.index(), FindSteps(run, request.step_name), request);
}

// It holds the chosen work, the steps' launches, and the counters' updates up to the next step.
Selection::Window TimeOf(const Chosen& chosen) {
  Selection::Window window = WindowOf(chosen);
  for (const Steps& own : chosen.steps) {
    if (own.list.empty()) continue;
    window = {std::min(window.start_ns, own.list.front().start_ns),
              std::max(window.end_ns, own.next_start_ns)};
  }
  return window;
}

bool HasWork(const Steps& steps) {
  return std::ranges::any_of(steps.list, [](const Step& step) { return step.work_count > 0; });
}

}  // namespace

absl::StatusOr<SteadySteps> SteadySteps::Whole(const RunReader& run, const ReportRequest& request) {
  const absl::StatusOr<Chosen> chosen = request.ChoosesAPart() ? ChooseIn(run, request) : Chosen{};
  if (!chosen.ok()) return chosen.status();
  SteadySteps whole{.windows = {}, .selection = chosen->selection, .is_whole = true};
  if (request.ChoosesAPart()) whole.time = TimeOf(*chosen);
  ReadWithLaunches(run, whole.time, [&](const RunReader& part) {
    Walk walk(part, UserRules(), chosen->selection);
    Spans spans(walk.process_count());
    walk.Visit({&spans});
    whole.windows = std::move(spans.windows);
    return walk.backlog_end_ns();
  });
  whole.ranks =
      static_cast<size_t>(std::ranges::count(whole.windows, 1, &std::vector<Window>::size));
  whole.count = whole.ranks > 0 ? 1 : 0;
  return whole;
}

SteadySteps SteadySteps::Among(const RunIndex& index, const std::vector<Steps>& all) {
  // A data loader's process, say, is no rank.
  const bool uses_gpu = std::ranges::any_of(all, HasWork);
  std::vector<size_t> counts;
  size_t most = 0;
  std::map<int32_t, size_t> most_of_ranks;
  for (size_t i = 0; i < all.size(); ++i) {
    const size_t count =
        counts.emplace_back(uses_gpu && !HasWork(all[i]) ? 0 : all[i].WholeCount());
    most = std::max(most, count);
    if (const v1::Process& process = index.streams[i].process; process.has_rank())
      most_of_ranks[process.rank()] = std::max(most_of_ranks[process.rank()], count);
  }
  SteadySteps steady{.windows = std::vector<std::vector<Window>>(all.size())};
  if (most == 0) return steady;
  steady.next_starts_ns.assign(all.size(), INT64_MAX);
  size_t end = most;
  for (size_t i = 0; i < all.size(); ++i) {
    // A process with few steps is a helper, unless its rank has no other with more.
    const v1::Process& process = index.streams[i].process;
    if (2 * counts[i] <= (process.has_rank() ? most_of_ranks[process.rank()] : most)) counts[i] = 0;
    if (counts[i] == 0) continue;
    ++steady.ranks;
    end = std::min(end, counts[i]);
    steady.warm_up = std::max(steady.warm_up, all[i].FirstSteady());
    steady.holds_most_work = steady.holds_most_work && all[i].hold_most_work;
  }
  steady.first = steady.warm_up = std::min(steady.warm_up, end - 1);
  steady.count = end - steady.warm_up;
  for (size_t process = 0; process < all.size(); ++process) {
    if (counts[process] == 0) continue;
    steady.next_starts_ns[process] = all[process].next_start_ns;
    steady.windows[process].reserve(steady.count);
    for (size_t i = steady.warm_up; i < end; ++i) {
      const Step& step = all[process].list[i];
      steady.windows[process].push_back(
          {step.counted_from_ns(), step.finish_ns(), step.start_ns, step.end_ns, step.until_ns});
    }
  }
  return steady;
}

absl::StatusOr<SteadySteps> SteadySteps::Of(const RunReader& run, const ReportRequest& request) {
  const absl::StatusOr<Chosen> chosen = request.ChoosesAPart()
                                            ? ChooseIn(run, request)
                                            : Chosen{{}, FindSteps(run, request.step_name), {}};
  if (!chosen.ok()) return chosen.status();
  SteadySteps steady = Among(run.index(), chosen->steps);
  if (steady.count == 0) return Whole(run, request);
  steady.first += std::ranges::max(request.ChoosesAPart() ? chosen->first_indexes
                                                          : FirstNumbers(chosen->steps));
  if (request.ChoosesAPart()) steady.time = TimeOf(*chosen);
  return steady;
}

}  // namespace brick
