#include "collector/analysis/report/selection.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "collector/analysis/summary/memory_observer.h"

namespace brick {
namespace {

class DeviceFinder final : public ColumnReader {
 public:
  // What a process ran on a device, outside its window of time.
  struct Outside {
    int64_t earlier_end_ns = INT64_MIN;
    bool has_later = false;
  };
  using Uses = std::map<std::pair<size_t, DeviceTable::Device*>, Outside>;

  // `windows` is by process, or empty. It notes `uses` only if it is not.
  DeviceFinder(const RunIndex& index, DeviceTable& devices, std::vector<Selection::Window> windows)
      : index_(index), devices_(devices), windows_(std::move(windows)) {}

  void Read(const Columns& columns) override { columns.ShowTo(*this); }

  void On(const WorkRow& work) {
    const WorkSite& site = *work.site;
    if (!site.is_on_timeline() || site.shape->is_lost) return;
    const size_t process = site.process;
    DeviceTable::Device& device = devices_.Get(index_.streams[process], site.shape->shape.device());
    if (windows_.empty()) return;
    Outside& outside = uses_[{process, &device}];
    if (work.start_ns < windows_[process].start_ns)
      outside.earlier_end_ns = std::max(outside.earlier_end_ns, work.end_ns);
    outside.has_later = outside.has_later || work.start_ns >= windows_[process].end_ns;
  }
  void On(const MemoryRow& row) {
    if (row.event.operation != MemoryEvent::kAllocation || IsOnHost(row.event)) return;
    devices_.Get(index_.streams[row.process], static_cast<uint32_t>(row.event.device));
  }

  const Uses& uses() const { return uses_; }

 private:
  const RunIndex& index_;
  DeviceTable& devices_;
  const std::vector<Selection::Window> windows_;
  Uses uses_;
};

// A stall at the edge of the chosen steps or time lies before their first work, or after their
// last.
void MarkIdleEdges(const RunIndex& index, const DeviceFinder::Uses& uses, const Chosen& chosen) {
  const Selection& selection = chosen.selection;
  for (const auto& [use, outside] : uses) {
    const auto [process, device] = use;
    const std::vector<Step>& steps = chosen.steps[process].list;
    int64_t from_ns = INT64_MAX;
    int64_t to_ns = INT64_MIN;
    if (!selection.launches.empty()) {
      if (steps.empty()) continue;
      from_ns = selection.periods[process].start_ns;
      to_ns = selection.periods[process].end_ns;
    } else if (const v1::Process& own = index.streams[process].process;
               !own.has_paused() && own.duty_period_ns() == 0) {
      // An edge that lies in an untraced stretch is not idle.
      if (outside.earlier_end_ns != INT64_MIN)
        from_ns = std::max(outside.earlier_end_ns, selection.starts[process].start_ns);
      if (outside.has_later) to_ns = selection.starts[process].end_ns;
    }
    device->idle_from_ns = std::min(device->idle_from_ns, from_ns);
    device->idle_to_ns = std::max(device->idle_to_ns, to_ns);
  }
}

// Each process has times of its own, which its time base puts on a common clock.
absl::StatusOr<std::vector<Selection::Window>> TimeWindows(const RunIndex& index,
                                                           const ReportRequest& request) {
  const absl::StatusOr<Selection::Window> time = TimeBetween(index, request.from, request.to);
  if (!time.ok()) return time.status();
  const int64_t origin_ns = index.OriginNs();
  std::vector<Selection::Window> windows;
  for (const IndexedStream& stream : index.streams) {
    const int64_t own_origin_ns = WrappingSub(origin_ns, stream.process.time_base_ns());
    Selection::Window& window = windows.emplace_back();
    if (time->start_ns != INT64_MIN) window.start_ns = WrappingAdd(own_origin_ns, time->start_ns);
    if (time->end_ns != INT64_MAX) window.end_ns = WrappingAdd(own_origin_ns, time->end_ns);
  }
  return windows;
}

void Keep(size_t first, size_t end, Steps& steps, size_t& first_index) {
  std::vector<Step>& list = steps.list;
  if (end < list.size()) steps.next_start_ns = list[end].start_ns;
  list.resize(std::min(end, list.size()));
  list.erase(list.begin(), list.begin() + static_cast<ptrdiff_t>(std::min(first, list.size())));
  if (list.size() < list.capacity() / 4) list.shrink_to_fit();
  first_index += first;
}

// Fails unless some process has one of these steps.
absl::Status CheckNumbers(ReportRequest::StepRange range, const std::vector<Steps>& steps) {
  const Steps none;
  const Steps* most = &none;
  for (const Steps& own : steps) {
    if (own.Numbered(std::clamp(own.first_number, range.first, range.last)).ok())
      return absl::OkStatus();
    if (own.list.size() > most->list.size()) most = &own;
  }
  return most->Numbered(range.first).status();
}

// `wanted` counts from each process's entry in `bases`.
void ChooseSteps(ReportRequest::StepRange wanted, const std::vector<size_t>& bases,
                 Chosen& chosen) {
  for (size_t i = 0; i < chosen.steps.size(); ++i) {
    const std::vector<Step>& list = chosen.steps[i].list;
    ReportRequest::StepRange range{
        wanted.last < bases[i] ? list.size() : wanted.first - std::min(wanted.first, bases[i]),
        wanted.last == SIZE_MAX ? SIZE_MAX : wanted.last - std::min(wanted.last, bases[i])};
    // Steps that lack work are chosen only if no others were asked for.
    if (const size_t complete = chosen.steps[i].CompleteCount();
        range.first < complete && complete < list.size())
      range.last = std::min(range.last, complete - 1);
    // The time since the step before belongs to the first, unless that was of another sort.
    std::optional<Step> before;
    if (range.first > 0 && range.first < list.size()) before = list[range.first - 1];
    if (before &&
        (before->until_ns != INT64_MAX || (before->is_warm_up && !list[range.first].is_warm_up)))
      before.reset();
    Keep(range.first, range.last == SIZE_MAX ? SIZE_MAX : range.last + 1, chosen.steps[i],
         chosen.first_indexes[i]);
    std::erase_if(chosen.steps[i].untraced, [&](const Step& step) {
      return list.empty() || step.start_ns < list.front().start_ns ||
             (range.last != SIZE_MAX && step.start_ns > list.back().start_ns);
    });
    Selection::Window launches{INT64_MIN, INT64_MIN};
    Selection::Window period{INT64_MAX, INT64_MAX};
    if (!list.empty()) {
      launches = {before ? before->end_ns : list.front().start_ns, list.back().end_ns};
      period = {before ? before->finish_ns() : list.front().counted_from_ns(),
                list.back().finish_ns()};
      period.start_ns = std::max(period.start_ns, std::min({chosen.steps[i].backlog_end_ns,
                                                            list.front().begun_ns, period.end_ns}));
    }
    chosen.selection.launches.push_back(launches);
    chosen.selection.periods.push_back(period);
    std::vector<Selection::Window>& holes = chosen.selection.holes.emplace_back();
    for (size_t next = 1; next < list.size(); ++next) {
      if (list[next - 1].until_ns != INT64_MAX)
        holes.push_back({list[next - 1].until_ns, list[next].start_ns});
    }
  }
}

}  // namespace

absl::Status NoRangeNamed(const std::string& name) {
  return absl::InvalidArgumentError("no range is named '" + name +
                                    "': `brickctl tree` shows the names");
}

absl::StatusOr<Chosen> ChooseAmong(const RunIndex& index, std::vector<Steps> steps,
                                   const ReportRequest& request) {
  const std::vector<size_t> first_numbers = FirstNumbers(steps);
  Chosen chosen{{}, std::move(steps), first_numbers};
  chosen.selection.step_name = request.step_name;
  if (!request.step_name.empty() &&
      std::ranges::all_of(chosen.steps, [](const Steps& steps) { return steps.list.empty(); }))
    return NoRangeNamed(request.step_name);
  if (request.steps) {
    if (absl::Status status = CheckNumbers(*request.steps, chosen.steps); !status.ok())
      return status;
    ChooseSteps(*request.steps, first_numbers, chosen);
  }
  // Steps that were asked for all count.
  for (Steps& own : chosen.steps) {
    for (Step& step : own.list) step.is_warm_up = step.is_warm_up && !request.steps;
  }
  if (request.ChoosesATime()) {
    absl::StatusOr<std::vector<Selection::Window>> windows = TimeWindows(index, request);
    if (!windows.ok()) return windows.status();
    chosen.selection.starts = *std::move(windows);
  }
  for (size_t i = 0; i < chosen.selection.starts.size(); ++i) {
    const Selection::Window& window = chosen.selection.starts[i];
    const std::vector<Step>& list = chosen.steps[i].list;
    std::erase_if(chosen.steps[i].untraced, [&](const Step& step) {
      return step.start_ns < window.start_ns || step.end_ns > window.end_ns;
    });
    Keep(static_cast<size_t>(
             std::ranges::lower_bound(list, window.start_ns, {}, &Step::counted_from_ns) -
             list.begin()),
         static_cast<size_t>(std::ranges::upper_bound(list, window.end_ns, {}, &Step::finish_ns) -
                             list.begin()),
         chosen.steps[i], chosen.first_indexes[i]);
  }
  return chosen;
}

void MarkEdges(const RunReader& part, const Summary& whole, const Chosen& chosen,
               DeviceTable& devices) {
  const RunIndex& index = part.index();
  const std::vector<Selection::Window>& starts = chosen.selection.starts;
  DeviceFinder finder(index, devices, starts);
  if (!starts.empty()) Walk(part).Read({&finder});
  DeviceFinder::Uses uses = finder.uses();
  for (size_t i = 0; i < index.streams.size(); ++i) {
    const Summary::Process* own = whole.processes.Find(index.streams[i].id);
    if (own == nullptr) continue;
    for (const auto& [number, memory] : own->memory) devices.Get(index.streams[i], number);
    for (const auto& [number, time] : own->devices) {
      DeviceFinder::Outside& outside = uses[{i, &devices.Get(index.streams[i], number)}];
      if (starts.empty()) continue;
      if (time.first_ns.value < starts[i].start_ns)
        outside.earlier_end_ns = std::max(outside.earlier_end_ns, starts[i].start_ns);
      outside.has_later = outside.has_later || time.last_ns.value > starts[i].end_ns;
    }
  }
  devices.Number();
  MarkIdleEdges(index, uses, chosen);
}

absl::StatusOr<Chosen> Choose(const RunReader& run, const ReportRequest& request,
                              DeviceTable& devices) {
  absl::StatusOr<std::vector<Selection::Window>> windows =
      request.ChoosesAPart() ? TimeWindows(run.index(), request) : std::vector<Selection::Window>();
  if (!windows.ok()) return windows.status();
  DeviceFinder finder(run.index(), devices, *std::move(windows));
  Selection all;
  all.step_name = request.step_name;
  Walk walk(run, UserRules(), all);
  absl::StatusOr<Chosen> found = ChooseAmong(run.index(), FindSteps(walk, {&finder}), request);
  if (!found.ok()) return found;
  Chosen chosen = *std::move(found);
  // Past the tables' limits, which names get a row depends on what is chosen.
  chosen.names = request.rules.empty() && !walk.names()->lost().any()
                     ? walk.names()
                     : NameTables::WithKernelsOf(walk.kernels(), request.rules);
  devices.Number();
  MarkIdleEdges(run.index(), finder.uses(), chosen);

  if (request.has_device) {
    chosen.selection.has_device = [&](size_t process, uint32_t device) {
      return request.has_device(run.index().streams[process], device);
    };
  }
  if (request.devices.empty()) return chosen;
  const std::vector<uint32_t> ids = devices.Ids();
  for (const uint32_t id : request.devices) {
    if (std::ranges::count(ids, id) > 0) continue;
    return absl::InvalidArgumentError(absl::StrCat(
        "there is no GPU ", id, ": the run has ", ids.empty() ? "none" : absl::StrJoin(ids, ", ")));
  }
  std::set<std::string> keys;
  for (const auto& [key, device] : devices.all()) {
    if (std::ranges::count(request.devices, device.id) > 0) keys.insert(key);
  }
  chosen.selection.has_device = [&run, keys](size_t process, uint32_t device) {
    return keys.contains(DeviceTable::KeyOf(run.index().streams[process], device));
  };
  return chosen;
}

Chosen Narrow(const RunReader& run, const Summary& summary, Chosen whole,
              ReportRequest::StepRange range, DeviceTable& devices) {
  ChooseSteps(range, std::vector<size_t>(whole.steps.size()), whole);
  // One with no steps has no GPU work either.
  for (size_t i = 0; i < whole.steps.size(); ++i) {
    if (whole.steps[i].list.empty()) whole.selection.launches[i] = whole.selection.periods[i] = {};
  }
  MarkEdges(run, summary, whole, devices);
  return whole;
}

}  // namespace brick
