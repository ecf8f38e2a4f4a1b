#include "collector/export/explorer/windows.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <span>
#include <utility>

namespace brick::explorer {
namespace {

// A long run's page has this many steps, and more while each has room for this many mean steps.
constexpr int64_t kFewestSteps = 2;
constexpr int64_t kMostSteps = 6;
constexpr int64_t kRoomOfAStep = 4;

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

std::optional<size_t> ProcessWithMostSteps(const Chosen& chosen) {
  const auto most =
      std::ranges::max_element(chosen.steps, {}, [](const Steps& own) { return own.list.size(); });
  if (most == chosen.steps.end() || most->list.empty()) return std::nullopt;
  return most - chosen.steps.begin();
}

Windows::Windows(const ReportRequest& request, Selection::Window time, const v1::Report& report,
                 const Chosen& chosen, const Clock& clock, std::optional<int64_t> median,
                 int64_t max_events)
    : chosen_(chosen), clock_(clock), process_(ProcessWithMostSteps(chosen)) {
  if (process_) {
    first_step_ = static_cast<int64_t>(chosen.first_indexes[*process_]);
    last_step_ = first_step_ + std::ssize(chosen.steps[*process_].list) - 1;
    first_steady_ = first_step_ + report.steps().first_steady();
    Remark(report, median);
  }
  if (request.steps && process_) {
    extent_ =
        Around(first_step_ == last_step_ ? absl::StrCat("step ", first_step_)
                                         : absl::StrCat("steps ", first_step_, " to ", last_step_),
               first_step_, last_step_);
  }
  if (request.ChoosesATime()) {
    windows_.push_back({"the chosen time", std::max<int64_t>(0, time.start_ns), time.end_ns});
  } else if (const int64_t events = CountEvents(report); events > max_events && process_) {
    const int64_t room = kRoomOfAStep * (events / (last_step_ - first_step_ + 1) + 1);
    AddRemarkedSteps(static_cast<size_t>(std::clamp(max_events / room, kFewestSteps, kMostSteps)));
  }
  if (windows_.empty() && request.steps) windows_.push_back(extent_);
  is_open_ = windows_.empty();
  if (is_open_) windows_.push_back({"the start of the run"});
  budget_ = max_events / std::ssize(windows_);
}

v1::Explorer::Step::Part Windows::PartOf(size_t process, int64_t step) const {
  v1::Explorer::Step::Part part;
  const std::vector<Step>& list = chosen_.steps[process].list;
  const int64_t position = step - static_cast<int64_t>(chosen_.first_indexes[process]);
  if (position < 0 || position >= std::ssize(list)) return part;
  const Step& own = list[static_cast<size_t>(position)];
  part.set_host_start_ns(clock_.At(process, own.start_ns));
  part.set_host_end_ns(clock_.At(process, own.end_ns));
  part.set_start_ns(clock_.At(process, own.counted_from_ns()));
  part.set_end_ns(clock_.At(process, own.finish_ns()));
  return part;
}

Windows::Window Windows::Around(std::string label, int64_t first, int64_t last) const {
  Window window{std::move(label), INT64_MAX, INT64_MIN};
  for (size_t process = 0; process < chosen_.steps.size(); ++process) {
    for (int64_t step = first; step <= last; ++step) {
      const v1::Explorer::Step::Part part = PartOf(process, step);
      if (part.host_start_ns() == 0 && part.end_ns() == 0) continue;
      window.start_ns = std::min({window.start_ns, part.host_start_ns(), part.start_ns()});
      window.end_ns = std::max(window.end_ns, part.end_ns());
    }
  }
  return window;
}

void Windows::Remark(const v1::Report& report, std::optional<int64_t> median) {
  const auto add = [&](int64_t step, const char* remark) {
    if (step >= first_step_ && step <= last_step_ &&
        std::ranges::count(remarks_, step, &decltype(remarks_)::value_type::first) == 0)
      remarks_.emplace_back(step, remark);
  };
  const Steps& steps = chosen_.steps[*process_];
  const auto first = steps.list.begin() + (first_steady_ - first_step_);
  const auto end = steps.list.begin() + static_cast<ptrdiff_t>(steps.WholeCount());
  if (median) add(*median, "median");
  if (report.steps().has_slowest()) {
    add(report.steps().slowest().index(), "slowest");
  } else if (first < end) {
    add(first_steady_ + (std::ranges::max_element(first, end, {}, &Step::length_ns) - first),
        "slowest");
  }
  for (const v1::Report::Steps::Incident& slow : report.steps().slow()) {
    if (slow.has_index()) add(slow.index(), "slow");
  }
}

void Windows::AddRemarkedSteps(size_t most) {
  for (const auto& [step, remark] : std::span(remarks_).first(std::min(most, remarks_.size()))) {
    Window& window =
        windows_.emplace_back(Around(absl::StrCat("step ", step, " (", remark, ")"), step, step));
    // The wait for a step's input may lie before its range.
    if (step > std::max(first_step_, first_steady_))
      window.start_ns = std::min(window.start_ns, PartOf(*process_, step - 1).end_ns());
  }
  std::ranges::sort(windows_, {}, &Window::start_ns);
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
  if (!process_) return;
  for (int64_t index = first_step_; index <= last_step_; ++index) {
    const v1::Explorer::Step::Part own = PartOf(*process_, index);
    // A step that only reaches into a window is not there to be looked at.
    const auto holds = [&](const Window& window) {
      return window.Overlaps(own.start_ns(), own.start_ns()) &&
             (window.is_cut || own.end_ns() <= window.end_ns);
    };
    if (std::ranges::none_of(windows_, holds)) continue;
    v1::Explorer::Step& step = *data.add_steps();
    step.set_index(index);
    step.set_start_ns(own.start_ns());
    step.set_end_ns(own.end_ns());
    step.set_is_warm_up(
        index < first_steady_ &&
        chosen_.steps[*process_].list[static_cast<size_t>(index - first_step_)].is_warm_up);
    for (size_t process = 0; process < chosen_.steps.size(); ++process)
      *step.add_parts() = PartOf(process, index);
    for (const auto& [number, remark] : remarks_) {
      if (number == index) step.set_remark(remark);
    }
  }
}

}  // namespace brick::explorer
