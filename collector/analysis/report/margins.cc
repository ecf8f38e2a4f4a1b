#include "collector/analysis/report/margins.h"

#include <algorithm>
#include <utility>

namespace brick {
namespace {

size_t BatchesBefore(const RunIndex& index, int64_t time_ns) {
  return static_cast<size_t>(
      std::ranges::lower_bound(index.batches, time_ns, {}, &IndexedBatch::first_ns) -
      index.batches.begin());
}

}  // namespace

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
    const size_t first = BatchesBefore(index, window.start_ns);
    const size_t end = BatchesBefore(index, window.end_ns);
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

bool LacksLaunches(const RunIndex& index, Selection::Window window, size_t margin,
                   int64_t backlog_end_ns) {
  return backlog_end_ns > window.start_ns && BatchesBefore(index, window.start_ns) > margin;
}

void ReadWithLaunches(const RunReader& run, Selection::Window window,
                      absl::FunctionRef<int64_t(const RunReader& part)> read) {
  const RunIndex& index = run.index();
  for (size_t margin = kWideMargin * index.streams.size();; margin *= kMarginGrowth) {
    const RunReader part = Around(run, {window}, margin);
    // Only the run itself reports its progress.
    const bool is_all = part.index().batches.size() == index.batches.size();
    if (!LacksLaunches(index, window, margin, read(is_all ? run : part))) return;
  }
}

}  // namespace brick
