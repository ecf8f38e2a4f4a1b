#include "collector/analysis/steps/loop.h"

#include <algorithm>

namespace brick {

// Until its end is known, the last step holds all that follows.
void LoopMarker::Extend(Selection::Window launch, Step& last) const {
  const int64_t launched_ns = std::max(launch.end_ns, WrappingAdd(launch.start_ns, 1));
  last.end_ns = std::max(last.end_ns, std::min(launched_ns, marks_.last_ns + 1));
}

void LoopMarker::Mark(const WorkTimes& work, const WorkOrigin& origin, Steps& steps) {
  const Selection::Window launch{work.launch_start_ns, work.launch_end_ns};
  // Most work only extends the step that is open.
  if (is_open_ && origin.serial != marks_.serial) [[likely]]
    return Extend(launch, steps.list.back());
  MarkEdge(launch, origin, steps);
}

[[gnu::noinline, gnu::flatten]] size_t LoopMarker::AddToOpenStep(std::span<const WorkRow> rows,
                                                                 WorkOrigins& origins,
                                                                 size_t process,
                                                                 Steps& steps) const {
  if (!is_open_ || steps.list.back().work_count == 0) return 0;
  Step step = steps.list.back();  // A copy stays in registers.
  const WorkRow* work = rows.data();
  for (; work != rows.data() + rows.size(); ++work) {
    PrefetchAhead(*work);
    const WorkOrigin* origin = origins.Of(*work->site);
    if (origin == nullptr || origin->process != process || origin->serial == marks_.serial ||
        work->launch_start_ns < step.start_ns || work->launch_start_ns > marks_.last_ns)
      break;
    Extend({work->launch_start_ns, work->launch_end_ns}, step);
    step.Add(WorkTimes::Of(*work), origin->clue);
  }
  steps.list.back() = step;
  return static_cast<size_t>(work - rows.data());
}

[[gnu::noinline]] void LoopMarker::MarkEdge(Selection::Window launch, const WorkOrigin& origin,
                                            Steps& steps) {
  std::vector<Step>& list = steps.list;
  const bool is_inside = marks_.first_ns <= launch.start_ns && launch.start_ns <= marks_.last_ns;
  const bool is_mark =
      is_inside && origin.serial == marks_.serial && origin.device == marks_.device &&
      marks_.stream.value_or(origin.stream) == origin.stream && seen_++ % marks_.per_step == 0;
  if (!marks_.end_steps) {
    const bool leads = list.empty() && marks_.lead_ns && *marks_.lead_ns <= launch.start_ns &&
                       launch.start_ns < marks_.first_ns;
    if (is_mark || leads) steps.Append({launch.start_ns, launch.end_ns, origin.thread});
    is_open_ = !list.empty();
  } else if (is_inside && !is_open_ && (list.empty() || list.back().end_ns <= launch.start_ns)) {
    const int64_t start_ns = list.empty() ? launch.start_ns : list.back().end_ns;
    list.push_back({start_ns, start_ns, origin.thread});
    is_open_ = true;
  }
  if (!is_open_) return;
  Extend(launch, list.back());
  if (is_mark && marks_.end_steps) is_open_ = false;
}

}  // namespace brick
