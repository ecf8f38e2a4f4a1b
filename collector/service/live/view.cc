#include "collector/service/live/view.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "collector/analysis/join/locations.h"
#include "collector/analysis/summary/rows/rows.h"
#include "collector/base/utf8.h"

namespace brick {
namespace {

constexpr int kShapesShown = 8;

void AddProcesses(const ViewParts& parts, const v1::Report& report, v1::View& view) {
  for (const IndexedStream& stream : parts.all_processes.index().streams) {
    v1::View::Process& row = *view.add_processes();
    const v1::Progress& progress = stream.progress;
    row.set_stream(stream.id);
    *row.mutable_summary() = report.processes(view.processes_size() - 1);
    row.set_paused(progress.paused());
    row.set_dropped(static_cast<int64_t>(progress.dropped_work() + progress.dropped_host() +
                                         progress.dropped_by_cupti()));
    *row.mutable_memory() = progress.memory();
  }
}

// As a report numbers them.
DeviceTable Numbered(const Activity& activity) {
  DeviceTable devices;
  devices.Include(activity.descriptions);
  devices.Number();
  return devices;
}

// `report` is of all processes and devices, and `inside` of the window.
void AddDevices(const ViewParts& parts, const DeviceTable& devices, const v1::Report& report,
                const std::map<std::string, Activity::Device>& inside, v1::View& view) {
  const int64_t step_ns = parts.history_step_ns;
  view.set_history_step_ns(step_ns);
  for (const auto& [key, device] : parts.activity.devices) {
    const auto described = devices.all().find(key);
    if (described == devices.all().end()) continue;
    v1::View::Device& row = *view.add_devices();
    row.set_key(key);
    row.set_id(described->second.id);
    row.set_name(ValidUtf8(described->second.description.name()));
    row.set_host(ValidUtf8(described->second.host));
    if (!device.has_work()) continue;
    const auto backlog = parts.backlogs.find(device.last_stream());
    const int64_t known_ns =
        backlog != parts.backlogs.end() ? backlog->second.known_until_ns() : INT64_MAX;
    const int64_t history_end_ns = std::min(parts.history_end_ns, known_ns);
    const int64_t begin_ns = std::max(parts.from_ns, device.first_ns.value);
    const auto own = inside.find(key);
    const int64_t end_ns = std::max({begin_ns, std::min(parts.until_ns, known_ns),
                                     own != inside.end() ? own->second.last_ns() : begin_ns});
    const auto budget = std::ranges::find(report.devices(), row.id(), &v1::Report::Device::id);
    const int64_t span_ns = budget != report.devices().end() ? budget->span_ns() : 0;
    row.set_elapsed_ns(parts.has_holes || report.has_duty() ? span_ns
                                                            : std::max(span_ns, end_ns - begin_ns));
    view.set_covered_ns(std::max(view.covered_ns(), row.elapsed_ns()));
    // Its history would show the untraced time as idle.
    if (report.has_duty()) continue;

    // The last step is only partly over, and is left out while too little of it is.
    const int64_t last = (history_end_ns - step_ns / 4) / step_ns;
    const int64_t first = device.first_ns.value >= parts.history_begin_ns
                              ? device.first_ns.value / step_ns
                              : parts.history_begin_ns / step_ns + 1;
    for (int64_t step = std::max(last - kHistorySteps + 1, first); step <= last; ++step) {
      const auto busy = device.busy_ns.find(step);
      const int64_t length_ns = std::clamp<int64_t>(
          std::max(history_end_ns, device.last_ns()) - step * step_ns, 1, step_ns);
      row.add_history(
          busy == device.busy_ns.end()
              ? 0
              : std::min(1.0F, static_cast<float>(busy->second) / static_cast<float>(length_ns)));
    }
  }
  std::stable_sort(view.mutable_devices()->pointer_begin(), view.mutable_devices()->pointer_end(),
                   [](const auto* a, const auto* b) { return a->id() < b->id(); });
}

void AddDetail(const std::string& name, const ViewParts& parts, const LivePart& chosen,
               v1::View::Detail& detail) {
  detail.set_name(name);
  std::optional<LivePart::Stack> stack = chosen.StackOf(name);
  if (!stack) stack = parts.stack_of(name);
  if (stack) *detail.mutable_stack() = StackOf(parts.details_of(stack->first), stack->second);
  const NameTables& names = *chosen.run.whole.summary.names;
  std::map<std::string, v1::View::Detail::Shape> shapes;
  for (const auto& [stream, process] : chosen.run.whole.summary.processes) {
    for (const auto& [key, work] : process.work) {
      const Setup& setup = names.setups[get<SetupId>(key)];
      if (!setup.kernel || ValidUtf8(names.kernels.name(*setup.kernel)) != name) continue;
      v1::View::Detail::Shape shape;
      *shape.mutable_grid() = setup.shape.grid();
      *shape.mutable_block() = setup.shape.block();
      shape.set_shared_bytes(setup.shape.shared_bytes());
      if (setup.shape.registers() != 0) shape.set_registers(setup.shape.registers());
      v1::View::Detail::Shape& row =
          shapes.try_emplace(shape.SerializeAsString(), shape).first->second;
      row.set_count(row.count() + work.all.count);
      row.set_gpu_ns(WrappingAdd(row.gpu_ns(), work.all.gpu_ns));
    }
  }
  for (const auto& [key, shape] : shapes) *detail.add_shapes() = shape;
  auto& rows = *detail.mutable_shapes();
  SortRows(rows, &v1::View::Detail::Shape::gpu_ns);
  rows.erase(rows.begin() + std::min(rows.size(), kShapesShown), rows.end());
}

// By the steps' period, unless they have stopped coming.
double StepsPerSecond(const StepTimes& steps, int64_t until_ns) {
  const auto count = static_cast<double>(steps.count);
  const auto spread_ns =
      static_cast<double>(WrappingSub(steps.last_start_ns.value, steps.first_start_ns.value));
  // A host that is filling the GPU's queue starts steps faster than they are done.
  const double period_ns = std::max(steps.count > 1 ? spread_ns / (count - 1) : 0,
                                    steps.sum_ns / static_cast<double>(steps.whole));
  const double quiet_ns =
      static_cast<double>(until_ns) - static_cast<double>(steps.last_start_ns.value);
  return 1e9 / std::max(1.0, quiet_ns > 3 * period_ns + kSecondNs ? (spread_ns + quiet_ns) / count
                                                                  : period_ns);
}

void AddStepRate(const ViewParts& parts, uint64_t stream, const StepTimes& steps, v1::View& view) {
  if (parts.has_holes) {
    // The time between its first step and its last is partly unknown.
    if (view.covered_ns() > 0)
      view.set_steps_per_s(1e9 * static_cast<double>(steps.count) /
                           static_cast<double>(view.covered_ns()));
    return;
  }
  if (view.report().has_duty())
    return view.set_steps_per_s(StepsPerSecond(steps, steps.last_start_ns.value));
  // Steps are dated by the host, which may be far ahead of the work that is known.
  const auto backlog = parts.backlogs.find(stream);
  int64_t until_ns =
      backlog != parts.backlogs.end() ? backlog->second.answered_ns() : parts.until_ns;
  for (const IndexedStream& own : parts.all_processes.index().streams) {
    if (own.id == stream && until_ns != INT64_MIN)
      until_ns = WrappingSub(until_ns, own.process.time_base_ns());
  }
  view.set_steps_per_s(StepsPerSecond(steps, until_ns));
}

}  // namespace

absl::StatusOr<Filter> FilterOf(const v1::ViewRequest& request, const RunIndex& processes,
                                const Activity& activity) {
  Filter filter{request.stream(), request.pid(), request.device(), request.run_name()};
  const DeviceTable devices = Numbered(activity);
  for (const auto& [key, device] : devices.all()) {
    if (absl::StrCat(device.id) == request.device()) filter.device = key;
  }
  // A viewer waits for it to come.
  if (!request.once()) return filter;
  if (!filter.device.empty() && !activity.devices.contains(filter.device))
    return absl::NotFoundError("GPU " + request.device() + " has run no work");
  if (request.pid() != 0 &&
      std::ranges::none_of(processes.streams,
                           [&](const IndexedStream& stream) { return filter.Has(stream); }))
    return absl::NotFoundError(
        absl::StrCat("there is no profiled process with pid ", request.pid()));
  return filter;
}

v1::View MakeView(const v1::ViewRequest& request, ViewParts parts) {
  v1::View view;
  const LivePart& chosen = parts.chosen ? *parts.chosen : parts.all;
  if (!request.detail().empty()) AddDetail(request.detail(), parts, chosen, *view.mutable_detail());
  const auto [stream, main_steps] = MainSteps(chosen.run.whole.summary);
  const std::optional<StepTimes> steps =
      main_steps != nullptr ? std::optional(*main_steps) : std::nullopt;
  const DeviceTable devices = Numbered(parts.activity);
  const std::map<std::string, Activity::Device> inside = parts.all.activity.devices;
  *view.mutable_report() = ReportOf(std::move(parts.all), parts.all_processes, devices,
                                    parts.has_holes, parts.ptx_cache);
  AddProcesses(parts, view.report(), view);
  AddDevices(parts, devices, view.report(), inside, view);
  if (parts.chosen) {
    *view.mutable_report() = ReportOf(*std::move(parts.chosen), parts.chosen_processes, devices,
                                      parts.has_holes, parts.ptx_cache);
  }
  if (steps) AddStepRate(parts, stream, *steps, view);
  return view;
}

}  // namespace brick
