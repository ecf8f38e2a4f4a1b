#include "collector/analysis/summary/idle.h"

#include <algorithm>

#include "collector/trace/model/own_marks.h"

namespace brick {
namespace {

// Each piece of work looks at this many of its process's, which no real one has.
constexpr size_t kMostDevices = 256;
constexpr size_t kMostHostFunctions = 1 << 16;

std::vector<Selection::Window> UnionOf(std::vector<Selection::Window> windows) {
  std::ranges::sort(windows, {}, &Selection::Window::start_ns);
  std::vector<Selection::Window> joined;
  for (const Selection::Window& window : windows) {
    if (joined.empty() || joined.back().end_ns < window.start_ns) joined.push_back(window);
    joined.back().end_ns = std::max(joined.back().end_ns, window.end_ns);
  }
  return joined;
}

}  // namespace

IdleFinder::IdleFinder(Scan& scan, Listener listener)
    : scan_(scan), on_piece_(std::move(listener.on_piece)), processes_(scan.bounds.size()) {
  const Selection& selection = scan.walk.selection();
  absl::flat_hash_map<uint64_t, size_t> positions;  // Of streams, by id.
  for (size_t i = 0; i < processes_.size(); ++i) {
    step_names_.push_back(scan.bounds[i].name);
    processes_[i].from_ns = scan.walk.stream(i).from_ns;
    processes_[i].warm_up_end_ns = scan.bounds[i].warm_up_end_ns;
    processes_[i].is_from_the_start =
        !scan.walk.index().lacks_start && selection.launches.empty() &&
        (selection.starts.empty() || selection.starts[i].start_ns == INT64_MIN);
    if (on_piece_) {
      processes_[i].listened = listener.times.empty() ? std::vector<Selection::Window>(1)
                                                      : UnionOf(std::move(listener.times[i]));
    }
    positions[scan.walk.stream(i).id] = i;
  }
  // A GPU that is idle from the selection's start needs the host's past until its first work.
  for (const auto& [use, device] : scan.devices.by_process()) {
    const auto process = positions.find(use.first);
    if (process != positions.end() && device->idle_from_ns != INT64_MAX)
      GpuOf(process->second, use.second, device->idle_from_ns);
  }
}

void IdleFinder::Read(const Columns& columns) { columns.ShowTo(*this); }

HostTimeline& IdleFinder::TimelineOf(const HostThread& thread) {
  if (&thread != latest_thread_) [[unlikely]]
    FindTimeline(thread);
  return *latest_timeline_;
}

[[gnu::noinline]] void IdleFinder::FindTimeline(const HostThread& thread) {
  while (thread.number >= threads_.size()) threads_.push_back(std::make_unique<HostTimeline>());
  latest_thread_ = &thread;
  latest_process_ = &processes_[thread.process];
  latest_timeline_ = threads_[thread.number].get();
}

void IdleFinder::On(const MarkRow& row) {
  if (row.name != kResumedMark && row.name != kWindowMark) return;
  processes_[row.process].resumed_ns = row.mark.start_ns;
  processes_[row.process].eventful_until_ns = INT64_MAX;
  queue_ = {};
}

void IdleFinder::On(const SampleRow& row) { TimelineOf(*row.thread).AddSample(row.note); }

[[gnu::noinline]] void IdleFinder::AddHostFunction(const HostRow& row, Process& process) {
  std::deque<int64_t>& times =
      row.is_overhead ? process.host_function_ends_ns : process.host_function_launches_ns;
  if (times.size() < kMostHostFunctions) times.push_back(row.end_ns);
  process.eventful_until_ns = INT64_MAX;
  queue_ = {};
}

void IdleFinder::On(const HostRow& row) {
  if (!IsTimed(row) || row.brick == HostRow::kNoBrick) return;
  HostTimeline& thread = TimelineOf(*row.thread);
  if (row.is_range) return thread.Enter({&row, 1});
  Process& own = processes_[row.process()];
  if (row.kind == CallKind::kHostFunction || row.kind == CallKind::kHostFunctionRun) [[unlikely]] {
    AddHostFunction(row, own);
    if (row.is_overhead) return;
  }
  if (row.is_nested && row.kind != CallKind::kLoad && row.kind != CallKind::kQueueFull &&
      row.kind != CallKind::kProfilerOverhead)
    return;
  own.last_thread = &thread;
  thread.Enter({&row, 1});
}

void IdleFinder::AddEach(std::span<const HostRow> rows) {
  HostTimeline& thread = TimelineOf(*rows.front().thread);
  if (!std::ranges::all_of(rows, &HostRow::is_range)) latest_process_->last_thread = &thread;
  thread.Enter(rows);
}

[[gnu::flatten]] void IdleFinder::OnEach(std::span<const WorkRow> rows) {
  for (const WorkRow& work : rows) {
    if (!work.site->is_in_order || !work.site->is_timed || work.site->shape->is_lost) continue;
    const Stretches::Place place = scan_.stretches.At(work.site->process, work.start_ns);
    auto& [serial, site] = sites_.Get(*work.site);
    if (std::exchange(serial, place.serial) != place.serial) site = {};
    Add(work, place, site);
  }
  SettleQueue();
}

IdleFinder::Gpu& IdleFinder::GpuOf(size_t process, uint32_t number, int64_t first_ns) {
  Process& own = processes_[process];
  Gpu*& gpu = own.devices[number];
  if (gpu != nullptr) return *gpu;
  const DeviceTable::Device& device = scan_.devices.Get(scan_.walk.stream(process), number);
  const Cover start{device.idle_from_ns != INT64_MAX ? device.idle_from_ns : first_ns};
  gpu = &gpus_.try_emplace(&device, Gpu{start, start, start, device.idle_to_ns}).first->second;
  if (own.all_devices.size() < kMostDevices) own.all_devices.push_back(gpu);
  own.has_one_device = own.all_devices.size() == 1;
  return *gpu;
}

[[gnu::noinline]] bool IdleFinder::Describe(const WorkRow& work, const Stretches::Place& place,
                                            Site& site) {
  const WorkSite& from = *work.site;
  Process& process = processes_[from.process];
  const uint32_t number = from.shape->shape.device();
  Gpu* gpu = &GpuOf(from.process, number, work.start_ns);
  gpu->has_begun = true;
  const Category kind = from.shape->kind;
  const bool is_download = from.shape->shape.direction() == v1::Shape::DIRECTION_DEVICE_TO_HOST;
  site = {.process = &process,
          .gpu = gpu,
          .time = &uncounted_time_,
          .longest_ns = &uncounted_time_.last_ns,
          .last = {from.process, number, is_download && from.has_launch() && !from.is_graph_launch},
          .kind = kind};
  if (!from.is_context) {
    gpu->has_work = true;
    site.time = &place.own->devices[number];
    site.time->first_ns.Add({std::max(work.start_ns, process.from_ns)});
    if (kind != Category::kCommunication) site.longest_ns = &place.own->longest_work_ns;
  }
  if (from.has_launch()) {
    site.thread = &TimelineOf(*from.thread);
    site.main_thread = &TimelineOf(*from.main_thread);
    if (!from.is_context && Computes(kind) &&
        from.shape->shape.migration() == v1::Shape::MIGRATION_NONE)
      site.queue_time = site.time;
  }
  return process.is_from_the_start && process.seen.Add(*from.shape);
}

// Returns whether the work follows a host function.
[[gnu::noinline]] bool IdleFinder::CatchUp(Process& process, const WorkRow& work,
                                           int64_t& idle_from_ns) {
  if (idle_from_ns <= process.resumed_ns && process.resumed_ns <= work.start_ns)
    idle_from_ns = work.start_ns;
  idle_from_ns = std::max(idle_from_ns, process.from_ns);
  const bool has_waited = TakeHostFunctions(process, work, idle_from_ns);
  const bool has_more =
      !process.host_function_launches_ns.empty() || !process.host_function_ends_ns.empty();
  process.eventful_until_ns = has_more ? INT64_MAX : std::max(process.resumed_ns, process.from_ns);
  return has_waited;
}

void IdleFinder::Add(const WorkRow& work, const Stretches::Place& place, Site& site) {
  Queue& queue = queue_;
  const int64_t until_ns = queue.until_ns;
  if (site.queue_time != queue.time || site.thread != queue.thread || work.start_ns < until_ns ||
      static_cast<uint64_t>(WrappingSub(work.start_ns, until_ns)) > kLatencyNs ||
      work.start_ns > queue.last_start_ns || work.launch_end_ns > until_ns ||
      work.launch_start_ns < queue.first_launch_ns) [[unlikely]]
    return AddInAnyCase(work, place, site);
  queue.until_ns = work.end_ns;
  Merge(queue.busy_ns, WrappingSub(work.end_ns, work.start_ns));
  if (work.ns > queue.longest_ns) [[unlikely]]
    queue.longest_ns = work.ns;
}

void IdleFinder::SettleQueue() {
  Queue& queue = queue_;
  if (queue.gpu == nullptr || queue.gpu->busy.end_ns == queue.until_ns) return;
  Gpu& gpu = *queue.gpu;
  const int64_t busy_ns = std::exchange(queue.busy_ns, 0);
  const int64_t idle_ns = WrappingSub(WrappingSub(queue.until_ns, gpu.busy.end_ns), busy_ns);
  if (idle_ns != 0) Merge(RowOf(queue.place, BrickTree::kRoot, CallTable::kQueued, 0).ns, idle_ns);
  Summary::DeviceTime& time = *queue.time;
  Merge(time.idle_ns, idle_ns);
  Merge(time.busy_ns, busy_ns);
  Merge(time.kernels_ns, busy_ns);
  Merge(time.compute_ns, busy_ns);
  time.last_ns.Add({queue.until_ns});
  queue.place.own->longest_work_ns.Add({queue.longest_ns});
  gpu.busy = gpu.kernels = gpu.compute = {queue.until_ns};
  ForgetPast(*queue.thread, *queue.process, gpu);
}

void IdleFinder::ForgetPast(HostTimeline& thread, const Process& process, const Gpu& gpu) {
  thread.ForgetBefore(process.has_one_device ? gpu.busy.end_ns : EarliestEndNs(process));
}

bool IdleFinder::IsListenedTo(Process& process, Selection::Window gap) {
  Selection::Window& known = process.not_listened;
  if (known.start_ns <= gap.start_ns && gap.end_ns <= known.end_ns) [[likely]]
    return false;
  const std::vector<Selection::Window>& times = process.listened;
  const auto next = std::ranges::upper_bound(times, gap.start_ns, {}, &Selection::Window::end_ns);
  if (next != times.end() && next->start_ns < gap.end_ns) return true;
  known = {next != times.begin() ? next[-1].end_ns : INT64_MIN,
           next != times.end() ? next->start_ns : INT64_MAX};
  return false;
}

[[gnu::noinline, gnu::flatten]] void IdleFinder::AddInAnyCase(const WorkRow& work,
                                                              const Stretches::Place& place,
                                                              Site& site) {
  if (queue_.gpu != nullptr) {
    SettleQueue();
    queue_ = {};
  }
  const bool is_new = site.gpu == nullptr && Describe(work, place, site);
  Process& process = *site.process;
  Gpu& gpu = *site.gpu;
  Summary::DeviceTime& time = *site.time;
  bool follows_host_function = false;
  if (gpu.busy.end_ns <= process.eventful_until_ns) [[unlikely]]
    follows_host_function = CatchUp(process, work, gpu.busy.end_ns);

  const int64_t until_ns = gpu.busy.end_ns;
  const int64_t start_ns = std::max(work.start_ns, process.from_ns);
  const int64_t end_ns = work.end_ns;
  if (until_ns < work.start_ns) {
    Merge(time.idle_ns, WrappingSub(work.start_ns, until_ns));
    const bool is_listened_to = IsListenedTo(process, {until_ns, work.start_ns});
    if (!work.site->is_context &&
        (follows_host_function || is_listened_to || !ExplainUsualGap(work, place, site)))
      ExplainGapBefore(work, place, site, is_new, follows_host_function, is_listened_to);
  }
  if (end_ns >= until_ns) {
    gpu.last = site.last;
    gpu.last.is_blocking_copy = site.last.is_blocking_copy && work.launch_end_ns >= end_ns;
    if (start_ns < end_ns) Merge(time.busy_ns, WrappingSub(end_ns, std::max(start_ns, until_ns)));
    gpu.busy.end_ns = end_ns;
  }
  time.last_ns.Add({end_ns});
  if (site.kind != Category::kTransfer) Merge(time.kernels_ns, gpu.kernels.Add(start_ns, end_ns));
  if (Computes(site.kind)) Merge(time.compute_ns, gpu.compute.Add(start_ns, end_ns));
  site.longest_ns->Add({work.ns});

  if (site.thread == nullptr) return;
  ForgetPast(*site.thread, process, gpu);
  if (work.launch_end_ns <= until_ns && site.queue_time != nullptr && end_ns >= until_ns &&
      end_ns > process.eventful_until_ns && !IsListenedTo(process, {end_ns, end_ns})) {
    queue_ = {.time = site.time,
              .thread = site.thread,
              .until_ns = end_ns,
              .first_launch_ns = process.warm_up_end_ns,
              .last_start_ns = process.not_listened.end_ns,
              .gpu = &gpu,
              .process = &process,
              .place = place};
  }
}

[[gnu::noinline]] int64_t IdleFinder::EarliestEndNs(const Process& process) {
  int64_t earliest_ns = INT64_MAX;
  for (const Gpu* any : process.all_devices) earliest_ns = std::min(earliest_ns, any->busy.end_ns);
  return earliest_ns;
}

// Where the GPU waits for the host, most gaps are short, and the one thread of one GPU spends them
// in launches and between them. This adds what ExplainGapBefore would for such a gap, with less to
// look up, and returns false for any other.
bool IdleFinder::ExplainUsualGap(const WorkRow& work, const Stretches::Place& place, Site& site) {
  const Process& process = *site.process;
  const int64_t from_ns = site.gpu->busy.end_ns;
  const int64_t launched_ns = std::min(work.launch_end_ns, work.start_ns);
  const int64_t queued_ns = WrappingSub(work.start_ns, launched_ns);
  if (site.thread == nullptr || site.thread != site.main_thread || !process.has_one_device ||
      !Computes(site.kind) || launched_ns <= from_ns || queued_ns > kLatencyNs ||
      static_cast<uint64_t>(WrappingSub(work.start_ns, std::min(from_ns, work.launch_start_ns))) >=
          kStallNs ||
      std::min(from_ns, work.launch_start_ns) < process.warm_up_end_ns)
    return false;
  size_t position = 0;
  const auto add = [&](const Activity& activity, int64_t start_ns, int64_t end_ns) {
    const bool is_in_code = activity.call == Activity::kNoCall;
    if (is_in_code ? site.thread->samples().MayHaveIn(start_ns, end_ns)
                   : activity.kind != CallKind::kKernelLaunch) [[unlikely]]
      return AddUnusualPiece(work, place, site, {from_ns, launched_ns}, activity,
                             {start_ns, end_ns});
    Site::Row& row = site.rows[position++ % site.rows.size()];
    if (row.idle == nullptr || row.activity != activity) [[unlikely]] {
      row = {activity, &RowOf(place, activity.brick, activity.call,
                              is_in_code ? work.site->launch_stack : activity.stack)};
    }
    Merge(row.idle->ns, WrappingSub(end_ns, start_ns));
  };
  if (!site.thread->TakePieces(from_ns, launched_ns, add)) return false;
  if (queued_ns == 0) return true;
  if (site.queued == nullptr) site.queued = &RowOf(place, BrickTree::kRoot, CallTable::kQueued, 0);
  Merge(site.queued->ns, queued_ns);
  return true;
}

void IdleFinder::Finish() {
  HostTimeline no_calls;
  for (const auto& [key, device] : scan_.devices.all()) {
    const auto found = gpus_.find(&device);
    if (found == gpus_.end()) continue;
    const Gpu& gpu = found->second;
    if (!gpu.has_work || gpu.idle_to_ns <= gpu.busy.end_ns) continue;
    const int64_t gap_ns = WrappingSub(gpu.idle_to_ns, gpu.busy.end_ns);
    // No launch ends it, so it is put down to the thread of the latest call.
    HostTimeline* last = processes_[gpu.last.process].last_thread;
    if (last == nullptr) last = &(no_calls = {});
    const GapEnd end{last, last, gpu.idle_to_ns - 1, gpu.idle_to_ns};
    const Gap gap{.process = gpu.last.process,
                  .gpu = &gpu,
                  .device = gpu.last.number,
                  .place = scan_.stretches.At(gpu.last.process, end.start_ns),
                  .launch = end,
                  .is_stall = gap_ns >= kStallNs,
                  .is_warm_up = scan_.bounds[gpu.last.process].IsWarmUp(end.start_ns),
                  .is_listened_to = IsListenedTo(processes_[gpu.last.process],
                                                 {gpu.busy.end_ns, gpu.idle_to_ns})};
    Merge(gap.place.own->devices[gpu.last.number].idle_ns, gap_ns);
    Explain(gap, gpu.busy.end_ns, gpu.idle_to_ns);
  }
}

// Whether the work had to wait for a host function: one was queued since the last work's launch, or
// is known to have run since `idle_from_ns`. Only CUPTI 13.1 and later tell the second.
bool IdleFinder::TakeHostFunctions(Process& process, const WorkRow& work, int64_t idle_from_ns) {
  bool has_waited = false;
  for (auto& times = process.host_function_launches_ns;
       !times.empty() && work.site->has_launch() && times.front() <= work.launch_start_ns;
       times.pop_front())
    has_waited = true;
  for (auto& times = process.host_function_ends_ns;
       !times.empty() && times.front() <= work.start_ns; times.pop_front())
    has_waited = has_waited || times.front() > idle_from_ns;
  return has_waited;
}

}  // namespace brick
