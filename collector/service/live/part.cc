#include "collector/service/live/part.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "collector/analysis/join/site_cache.h"
#include "collector/analysis/report/long_run.h"
#include "collector/analysis/summary/cover.h"
#include "collector/base/utf8.h"

namespace brick {
namespace {

constexpr int64_t kMaxHistory = 256;  // In steps.
constexpr size_t kMaxBacklogs = 4096;
// A later part leads unless it has less than this share of the other's work.
constexpr int64_t kSmallShare = 4;

class ActivityReader final : public ColumnReader {
 public:
  ActivityReader(const RunIndex& index, int64_t step_ns, Activity& activity)
      : index_(index), step_ns_(step_ns), activity_(activity), backlogs_(index.streams.size()) {}

  void Read(const Columns& columns) override { columns.ShowTo(*this); }

  void On(const HostRow& call) {
    if ((call.kind == CallKind::kKernelLaunch || call.kind == CallKind::kGraphLaunch) &&
        !call.has_failed && !call.is_nested)
      backlogs_[call.process()].AddLaunch(WrappingAdd(call.start_ns, BaseNs(call.process())));
  }

  void On(const WorkRow& work) {
    const WorkSite& site = *work.site;
    if (!site.is_in_order) return;
    const size_t process = site.process;
    const int64_t base_ns = BaseNs(process);
    const int64_t end_ns = WrappingAdd(work.end_ns, base_ns);
    backlogs_[process].AddWork(
        WrappingAdd(site.has_launch() ? work.launch_start_ns : work.start_ns, base_ns), end_ns);
    if (!site.is_timed || site.shape->is_lost) return;
    const IndexedStream& stream = index_.streams[process];
    Gpu*& gpu = by_site_.Get(site);
    if (gpu == nullptr) gpu = &gpus_[DeviceTable::KeyOf(stream, site.shape->shape.device())];
    const int64_t start_ns = WrappingAdd(std::max(work.start_ns, stream.from_ns), base_ns);
    const int64_t new_ns = gpu->busy.Add(start_ns, end_ns);
    if (site.is_context || start_ns < 0 || end_ns < start_ns) return;
    gpu->device.first_ns.Add({start_ns});
    gpu->device.last.Add({{{end_ns, stream.id}}});
    AddHistory(end_ns - std::min(new_ns, kMaxHistory * step_ns_), end_ns, *gpu);
  }

  void OnEnd() override {
    for (size_t i = 0; i < backlogs_.size(); ++i)
      activity_.backlogs[index_.streams[i].id] = backlogs_[i];
    for (auto& [key, gpu] : gpus_) {
      if (gpu.device.has_work()) activity_.devices[key] = std::move(gpu.device);
    }
  }

 private:
  struct Gpu {
    Cover busy;
    Activity::Device device;
    // The step of the history that its work is in.
    int64_t step_start_ns = 0;
    int64_t* step_busy_ns = nullptr;
  };

  int64_t BaseNs(size_t process) const { return index_.streams[process].process.time_base_ns(); }

  void AddHistory(int64_t from_ns, int64_t to_ns, Gpu& gpu) const {
    while (from_ns < to_ns) {
      if (gpu.step_busy_ns == nullptr || from_ns - gpu.step_start_ns >= step_ns_) {
        gpu.step_start_ns = from_ns - from_ns % step_ns_;
        gpu.step_busy_ns = &gpu.device.busy_ns[from_ns / step_ns_];
      }
      const int64_t ns = std::min(to_ns - from_ns, step_ns_ - (from_ns - gpu.step_start_ns));
      *gpu.step_busy_ns += ns;
      from_ns += ns;
    }
  }

  const RunIndex& index_;
  const int64_t step_ns_;
  Activity& activity_;
  std::vector<Backlog> backlogs_;  // By process.
  std::map<std::string, Gpu> gpus_;
  SiteCache<Gpu*> by_site_;
};

RunSummary SummaryOf(const RunReader& run, const ReportRequest& request, ColumnReader& reader) {
  const RunIndex& index = run.index();
  if (index.lacks_start && !request.ChoosesDevices()) return SummarisePiece(run, reader);
  const auto counts_all = [](const IndexedBatch& batch) { return batch.to_ns == INT64_MAX; };
  if (request.judges_steps && index.IsLong() && IsOfAllEvents(index, request) &&
      std::ranges::all_of(index.batches, counts_all))
    return SummariseLongRun(run, request, {.readers = {&reader}});
  // Nothing in this request can be refused.
  return Summarise(run, request, {&reader}).value_or(RunSummary());
}

}  // namespace

void Activity::Merge(const Activity& more) {
  brick::Merge(devices, more.devices);
  descriptions.Include(more.descriptions);
  brick::Merge(backlogs, more.backlogs);
  for (auto& [key, device] : devices) {
    while (std::ssize(device.busy_ns) > kMaxHistory) device.busy_ns.erase(device.busy_ns.begin());
  }
  if (backlogs.size() > kMaxBacklogs)
    std::erase_if(backlogs,
                  [&](const auto& entry) { return !more.backlogs.contains(entry.first); });
}

int64_t Activity::last_ns() const {
  int64_t last_ns = INT64_MIN;
  for (const auto& [key, device] : devices) last_ns = std::max(last_ns, device.last_ns());
  return last_ns;
}

LivePart LivePart::Of(const RunReader& run, const Options& options) {
  LivePart part;
  const RunIndex& index = run.index();
  if (index.batches.empty()) return part;
  ReportRequest request;
  request.judges_steps = !index.is_epoch && !index.lacks_start;
  request.needs_ptx = false;
  if (!options.device.empty()) {
    request.has_device = [&](const IndexedStream& stream, uint32_t device) {
      return DeviceTable::KeyOf(stream, device) == options.device;
    };
  }
  ActivityReader activity(index, options.history_step_ns, part.activity);
  part.run = SummaryOf(run, request, activity);
  for (const IndexedStream& stream : index.streams) {
    const Summary::Process& own = part.run.whole.summary.processes[stream.id];
    part.lead_work += own.facts.work;
    for (const auto& [number, memory] : own.memory)
      part.activity.devices[DeviceTable::KeyOf(stream, number)];
  }
  part.activity.descriptions.Include(part.run.devices);
  part.parts = 1;
  part.lacks_start = index.lacks_start;
  part.lead_ns = part.activity.last_ns();
  return part;
}

void LivePart::Merge(const LivePart& more) {
  if (more.parts == 0) return;
  const bool leads =
      parts == 0 || (more.lead_ns > lead_ns ? more.lead_work * kSmallShare >= lead_work
                                            : lead_work * kSmallShare < more.lead_work);
  // An epoch that lies inside a long step has no steps to describe.
  if (leads && (more.run.whole.steps.row.count() > 0 || run.whole.steps.row.count() == 0)) {
    run.whole.steps = more.run.whole.steps;
    lead_work = more.lead_work;
    lead_ns = more.lead_ns;
  }
  run.whole.summary.Merge(more.run.whole.summary);
  run.steady.reset();
  run.whole.replayed = parts == 0 ? more.run.whole.replayed : replay::ChosenSteps();
  if (parts == 0 && more.run.steady) {
    run.steady = {{}, more.run.steady->steps, more.run.steady->replayed};
    run.steady->summary.Merge(more.run.steady->summary);
    run.has_steady_state = more.run.has_steady_state;
  }
  activity.Merge(more.activity);
  parts += more.parts;
  lacks_start = lacks_start || more.lacks_start;
}

void LivePart::Continue(const LivePart& later) {
  if (later.parts == 0) return;
  std::optional<RunSummary::Part> steady = std::move(run.steady);
  Merge(later);
  run.steady = std::move(steady);
  if (!run.steady) return;
  run.steady->summary.Merge(later.run.whole.summary);
  run.steady->replayed = {};
}

void LivePart::CloseSeams() {
  const auto close = [](Summary& summary) {
    for (const auto& entry : summary.processes) {
      Summary::Process& own = summary.processes[entry.first];
      own.seams.Close([&](int64_t length_ns) { own.steps.AddLength(length_ns); });
    }
  };
  close(run.whole.summary);
  if (run.steady) close(run.steady->summary);
}

void LivePart::MergeEvidence(const LivePart& more) {
  const Summary& added = more.run.whole.summary;
  Summary& sum = run.whole.summary;
  brick::Merge(sum.facts, added.facts);
  brick::Merge(sum.counts, added.counts);
  for (const auto& [stream, process] : added.processes) {
    Summary::Process& own = sum.processes[stream];
    brick::Merge(own.facts, process.facts);
    brick::Merge(own.steps, process.steps);
    brick::Merge(own.devices, process.devices);
    brick::Merge(own.failures, process.failures);
  }
}

bool LivePart::Forget(const LiveStore::Snapshot& snapshot) {
  absl::flat_hash_set<uint64_t> known;
  for (const LiveStream& stream : snapshot.streams) known.insert(stream.indexed.id);
  return run.whole.summary.KeepProcesses([&](uint64_t stream) { return known.contains(stream); });
}

std::optional<LivePart::Stack> LivePart::StackOf(const std::string& kernel) const {
  const NameTables& names = *run.whole.summary.names;
  for (const auto& [stream, process] : run.whole.summary.processes) {
    for (const auto& [key, work] : process.work) {
      const std::optional<KernelId>& id = names.setups[get<SetupId>(key)].kernel;
      const int64_t stack = get<Summary::StackId>(key);
      if (stack != 0 && id && ValidUtf8(names.kernels.name(*id)) == kernel)
        return Stack(stream, stack);
    }
  }
  return std::nullopt;
}

}  // namespace brick
