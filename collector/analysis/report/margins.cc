#include "collector/analysis/report/margins.h"

#include <algorithm>
#include <utility>

namespace brick {

Selection::Window WindowOf(const Chosen& chosen) {
  Selection::Window all{INT64_MAX, INT64_MIN};
  const Selection& selection = chosen.selection;
  for (size_t i = 0; i < chosen.steps.size(); ++i) {
    Selection::Window own = selection.starts.empty() ? Selection::Window() : selection.starts[i];
    if (!selection.launches.empty()) {
      if (selection.periods[i].start_ns == INT64_MAX) continue;
      own = {std::min(selection.launches[i].start_ns, selection.periods[i].start_ns),
             selection.periods[i].end_ns};
    }
    all = {std::min(all.start_ns, own.start_ns), std::max(all.end_ns, own.end_ns)};
  }
  return all;
}

Selection::Window WithEarlierSteps(Selection::Window window, const std::vector<Steps>& steps) {
  const int64_t from_ns = window.start_ns;
  for (const Steps& own : steps) {
    const auto next = std::ranges::upper_bound(own.list, from_ns, {}, &Step::finish_ns);
    const auto back = std::min<ptrdiff_t>(kSettlingSteps, next - own.list.begin());
    if (next != own.list.end()) window.start_ns = std::min(window.start_ns, next[-back].start_ns);
  }
  return window;
}

RunReader Around(const RunReader& run, std::vector<Selection::Window> windows, size_t margin) {
  RunIndex index = run.index();
  std::vector<IndexedBatch>& batches = index.batches;
  for (Selection::Window& window : windows) {
    const auto place = [&](int64_t time_ns) {
      return static_cast<size_t>(
          std::ranges::lower_bound(batches, time_ns, {}, &IndexedBatch::first_ns) -
          batches.begin());
    };
    const size_t first = place(window.start_ns);
    const size_t end = place(window.end_ns);
    if (margin == 0) continue;
    window = {first > margin ? batches[first - margin].first_ns : INT64_MIN,
              end + margin < batches.size() ? batches[end + margin].first_ns : INT64_MAX};
  }
  std::erase_if(batches, [&](const IndexedBatch& batch) {
    return std::ranges::none_of(windows, [&](const Selection::Window& window) {
      return batch.last_ns >= window.start_ns && batch.first_ns <= window.end_ns;
    });
  });
  return run.With(std::move(index));
}

}  // namespace brick
