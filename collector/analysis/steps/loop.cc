#include "collector/analysis/steps/loop.h"

#include <algorithm>

namespace brick {

// Until its end is known, the last step holds all that follows.
void LoopMarker::Extend(const LaunchedWork& work, Step& last) const {
  const int64_t launched_ns = std::max(work.launch_end_ns, WrappingAdd(work.launch_start_ns, 1));
  last.end_ns = std::max(last.end_ns, std::min(launched_ns, marks_.last_ns + 1));
}

void LoopMarker::Mark(const LaunchedWork& work, Steps& steps) {
  // Most work only extends the step that is open.
  if (is_open_ && work.serial != marks_.serial) [[likely]]
    return Extend(work, steps.list.back());
  MarkEdge(work, steps);
}

[[gnu::noinline]] void LoopMarker::MarkEdge(LaunchedWork work, Steps& steps) {
  std::vector<Step>& list = steps.list;
  const bool is_inside =
      marks_.first_ns <= work.launch_start_ns && work.launch_start_ns <= marks_.last_ns;
  const bool is_mark = is_inside && work.serial == marks_.serial && work.device == marks_.device &&
                       marks_.stream.value_or(work.stream) == work.stream &&
                       seen_++ % marks_.per_step == 0;
  if (!marks_.end_steps) {
    const bool leads = list.empty() && marks_.lead_ns && *marks_.lead_ns <= work.launch_start_ns &&
                       work.launch_start_ns < marks_.first_ns;
    if (is_mark || leads) steps.Append({work.launch_start_ns, work.launch_end_ns, work.thread});
    is_open_ = !list.empty();
  } else if (is_inside && !is_open_ &&
             (list.empty() || list.back().end_ns <= work.launch_start_ns)) {
    const int64_t start_ns = list.empty() ? work.launch_start_ns : list.back().end_ns;
    list.push_back({start_ns, start_ns, work.thread});
    is_open_ = true;
  }
  if (!is_open_) return;
  Extend(work, list.back());
  if (is_mark && marks_.end_steps) is_open_ = false;
}

}  // namespace brick
