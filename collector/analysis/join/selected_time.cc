#include "collector/analysis/join/selected_time.h"

#include <algorithm>
#include <vector>

namespace brick::walking {

bool SelectedTime::Overlaps(int64_t start_ns, int64_t end_ns) const {
  const auto overlaps = [&](const std::vector<Selection::Window>& windows) {
    return windows.empty() ||
           (start_ns < windows[process_].end_ns &&
            (end_ns > windows[process_].start_ns || start_ns == windows[process_].start_ns));
  };
  return overlaps(selection_.starts) && overlaps(selection_.launches) &&
         !IsInAHole(start_ns, end_ns);
}

bool SelectedTime::Holds(const Work& work, const Launch* launch) const {
  if (!selection_.starts.empty() && !selection_.starts[process_].Holds(work.start_ns)) return false;
  if (selection_.launches.empty()) return true;
  return launch != nullptr
             ? selection_.launches[process_].Holds(launch->start_ns) || RunsIn(work, *launch)
             : selection_.periods[process_].Holds(work.start_ns) &&
                   !IsInAHole(work.start_ns, work.start_ns);
}

bool SelectedTime::IsOnlyContext(const Work& work, const Launch& launch) const {
  return IsInAHole(launch.start_ns, launch.start_ns) || RunsIn(work, launch);
}

bool SelectedTime::IsInAHole(int64_t start_ns, int64_t end_ns) const {
  if (selection_.holes.empty()) return false;
  const std::vector<Selection::Window>& holes = selection_.holes[process_];
  const auto hole = std::ranges::upper_bound(holes, start_ns, {}, &Selection::Window::end_ns);
  return hole != holes.end() && hole->start_ns <= start_ns && end_ns <= hole->end_ns;
}

bool SelectedTime::RunsIn(const Work& work, const Launch& launch) const {
  return !selection_.periods.empty() && launch.start_ns < selection_.launches[process_].start_ns &&
         work.end_ns > selection_.periods[process_].start_ns;
}

}  // namespace brick::walking
