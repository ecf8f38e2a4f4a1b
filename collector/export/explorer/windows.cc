#include "collector/export/explorer/windows.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <numeric>

namespace brick {
namespace {

int64_t CountEvents(const v1::Report& report) {
  const v1::Report::Totals& totals = report.totals();
  int64_t count = totals.kernel_count() + totals.memcpy_count() + totals.memset_count() +
                  totals.graph_count() + totals.range_count() + totals.mark_count() +
                  kNoteWeight * totals.tensor_count();
  for (const v1::Report::Call& call : report.calls()) count += call.count();
  for (const v1::Report::Marker& marker : report.markers())
    count += marker.has_last_text() ? kNoteWeight * marker.count() : 0;
  for (const v1::Report::Counter& counter : report.counters()) count += counter.count();
  return count;
}

}  // namespace

Clock::Clock(const RunIndex& index) {
  const int64_t origin_ns = index.OriginNs();
  for (const IndexedStream& stream : index.streams)
    offsets_ns_.push_back(WrappingSub(stream.process.time_base_ns(), origin_ns));
}

Windows::Windows(const ReportRequest& request, Selection::Window time, const v1::Report& report,
                 const Chosen& chosen, const Clock& clock, int64_t max_events) {
  ListSteps(report, chosen, clock);
  if (request.steps && !steps_.empty()) NarrowExtent(chosen, clock);
  if (request.ChoosesATime()) {
    windows_.push_back({"the chosen time", std::max<int64_t>(0, time.start_ns), time.end_ns});
  } else if (CountEvents(report) > max_events) {
    AddRemarkedSteps();
  }
  if (windows_.empty() && request.steps) windows_.push_back(extent_);
  is_open_ = windows_.empty();
  if (is_open_) windows_.push_back({"the start of the run"});
  budget_ = max_events / std::ssize(windows_);
}

// Those of the process that has most, as in the report.
void Windows::ListSteps(const v1::Report& report, const Chosen& chosen, const Clock& clock) {
  const auto most =
      std::ranges::max_element(chosen.steps, {}, [](const Steps& own) { return own.list.size(); });
  if (most == chosen.steps.end() || most->list.empty()) return;
  const auto process = static_cast<size_t>(most - chosen.steps.begin());
  const auto first_steady = static_cast<size_t>(report.steps().first_steady());
  for (const Step& step : most->list) {
    const size_t position = steps_.size();
    v1::Explorer::Step& row = steps_.emplace_back();
    row.set_index(static_cast<int64_t>(chosen.first_indexes[process] + position));
    row.set_start_ns(clock.At(process, step.start_ns));
    row.set_end_ns(clock.At(process, std::max(step.end_ns, step.done_ns)));
    row.set_length_ns(step.length_ns);
    row.set_is_warm_up(step.is_warm_up && position < first_steady);
  }
  const size_t whole = most->WholeCount();
  if (whole <= first_steady) return;
  std::vector<size_t> steady(whole - first_steady);
  std::iota(steady.begin(), steady.end(), first_steady);
  std::ranges::stable_sort(steady, {}, [&](size_t i) { return steps_[i].length_ns(); });
  const size_t slowest =
      report.steps().has_slowest()
          ? static_cast<size_t>(report.steps().slowest().index() - steps_.front().index())
          : steady.back();
  steps_.at(slowest).set_remark("slowest");
  steps_[steady[(steady.size() - 1) / 2]].set_remark("median");
}

void Windows::NarrowExtent(const Chosen& chosen, const Clock& clock) {
  const int64_t first = steps_.front().index();
  const int64_t last = steps_.back().index();
  extent_ = {
      first == last ? absl::StrCat("step ", first) : absl::StrCat("steps ", first, " to ", last),
      INT64_MAX, INT64_MIN};
  for (size_t process = 0; process < chosen.steps.size(); ++process) {
    for (const Step& step : chosen.steps[process].list) {
      extent_.start_ns = std::min(extent_.start_ns, clock.At(process, step.start_ns));
      extent_.end_ns =
          std::max(extent_.end_ns, clock.At(process, std::max(step.end_ns, step.done_ns)));
    }
  }
}

void Windows::AddRemarkedSteps() {
  for (const v1::Explorer::Step& step : steps_) {
    if (step.remark().empty()) continue;
    windows_.push_back({absl::StrCat("step ", step.index(), ", the ", step.remark()),
                        step.start_ns(), step.end_ns()});
  }
}

bool Windows::Overlaps(int64_t start_ns, int64_t end_ns) const {
  return std::ranges::any_of(
      windows_, [&](const Window& window) { return window.Overlaps(start_ns, end_ns); });
}

bool Windows::Admit(int64_t start_ns, int64_t end_ns, int64_t weight) {
  for (Window& window : windows_) {
    if (window.used >= budget_ && !window.is_cut && window.Overlaps(start_ns, end_ns) &&
        start_ns > std::max(window.start_ns, window.last_start_ns)) {
      window.end_ns = start_ns;
      window.is_cut = true;
    }
    if (!window.Overlaps(start_ns, end_ns)) continue;
    window.used += weight;
    window.first_start_ns = std::min(window.first_start_ns, start_ns);
    window.last_start_ns = std::max(window.last_start_ns, start_ns);
    window.last_end_ns = std::max(window.last_end_ns, end_ns);
    return true;
  }
  return false;
}

bool Windows::are_empty() const {
  return std::ranges::all_of(windows_, [](const Window& window) { return window.used == 0; });
}

void Windows::Write(v1::Explorer& data) const {
  data.set_extent(extent_.label);
  data.set_is_whole(is_open_ && !windows_.front().is_cut);
  for (const Window& window : windows_) {
    if (window.used == 0) continue;
    v1::Explorer::Window& row = *data.add_windows();
    row.set_label(window.label);
    row.set_start_ns(is_open_ ? std::max<int64_t>(0, window.first_start_ns) : window.start_ns);
    row.set_end_ns(window.end_ns == INT64_MAX ? window.last_end_ns : window.end_ns);
    row.set_is_cut(window.is_cut);
  }
  for (const v1::Explorer::Step& step : steps_) {
    // A step that only reaches into a window is not there to be looked at.
    const auto holds = [&](const Window& window) {
      return window.Overlaps(step.start_ns(), step.start_ns());
    };
    if (std::ranges::any_of(windows_, holds)) *data.add_steps() = step;
  }
}

}  // namespace brick
