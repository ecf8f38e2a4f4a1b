#include "collector/analysis/history/history.h"

#include <absl/container/node_hash_map.h>

#include <algorithm>
#include <map>
#include <set>

#include "collector/analysis/steps/incidents.h"
#include "collector/analysis/summary/idle.h"
#include "collector/analysis/summary/idle_causes.h"
#include "collector/base/utf8.h"
#include "collector/trace/model/compression.h"

namespace brick {
namespace {

constexpr size_t kNamedIdleRows = 16;  // In a minute.
// CUPTI is flushed ten times a second, so earlier work is on record unless it is still running.
constexpr int64_t kSettlingNs = 2'000'000'000;

int64_t MinuteOf(int64_t time_ns) {
  return WrappingSub(time_ns, (time_ns % kMinuteNs + kMinuteNs) % kMinuteNs);
}

// Each lies inside the one before.
struct BusyTime {
  static auto Fields(auto& self) {
    return std::tie(self.busy_ns, self.kernels_ns, self.compute_ns);
  }

  void WriteTo(v1::History::Budget& budget) const {
    budget.set_compute_ns(compute_ns);
    budget.set_communication_ns(WrappingSub(kernels_ns, compute_ns));
    budget.set_transfer_ns(WrappingSub(busy_ns, kernels_ns));
  }

  int64_t busy_ns = 0;
  int64_t kernels_ns = 0;
  int64_t compute_ns = 0;
};

// Adds up work by the minute of its start, and by the step of its launch. Context counts only in
// steps.
class WorkLedger final : public ColumnReader {
 public:
  struct KernelSums {
    Tally tally;
    int64_t blocks = 0;
  };
  struct Minute {
    Least first_ns;
    Most last_ns;
    BusyTime time;
    absl::flat_hash_map<uint32_t, KernelSums> kernels;
  };
  struct StepSums {
    int64_t kernels = 0;
    BusyTime time;
  };
  struct Process {
    std::map<int64_t, Minute> minutes;
    std::vector<StepSums> steps;
    std::set<uint32_t> devices;
    int64_t last_launch_ns = INT64_MIN;  // That has work.
    int64_t last_start_ns = INT64_MIN;
  };

  WorkLedger(const RunIndex& index, const std::vector<Steps>& steps)
      : processes(steps.size()), index_(index), steps_(steps), positions_(steps.size()) {
    for (size_t i = 0; i < steps.size(); ++i) processes[i].steps.resize(steps[i].list.size());
  }

  void Read(const Columns& columns) override { columns.ShowTo(*this); }

  void On(const WorkRow& work) {
    const WorkSite& site = *work.site;
    if (!site.is_timed) return;
    Process& own = processes[site.process];
    const v1::Shape& shape = site.shape->shape;
    const bool is_kernel = shape.type() == v1::Shape::TYPE_KERNEL;
    const BusyTime time = site.is_in_order && !site.shape->is_lost ? Cover(work, own) : BusyTime();
    if (site.is_in_order && site.has_launch()) {
      own.last_launch_ns = std::max(own.last_launch_ns, work.launch_start_ns);
      if (StepSums* step = StepOf(work)) {
        step->kernels += is_kernel ? 1 : 0;
        Merge(step->time, time);
      }
    }
    own.last_start_ns = std::max(own.last_start_ns, work.start_ns);
    if (site.is_context) return;
    const int64_t base_ns = index_.streams[site.process].process.time_base_ns();
    Minute& minute = own.minutes[MinuteOf(WrappingAdd(work.start_ns, base_ns))];
    minute.first_ns.Add({WrappingAdd(work.start_ns, base_ns)});
    minute.last_ns.Add({WrappingAdd(work.end_ns, base_ns)});
    Merge(minute.time, time);
    if (!site.is_placed || !site.kernel || !is_kernel) return;
    KernelSums& sums = minute.kernels[*site.kernel];
    sums.tally += {1, work.ns};
    uint64_t blocks = shape.grid().empty() ? 0 : 1;
    for (const uint32_t size : shape.grid()) blocks *= size;
    Merge(sums.blocks, static_cast<int64_t>(blocks));
  }

  std::vector<Process> processes;

 private:
  BusyTime Cover(const WorkRow& work, Process& own) {
    const WorkShape& shape = *work.site->shape;
    own.devices.insert(shape.shape.device());
    auto& [busy, kernels, compute] =
        covers_[&devices_.Get(index_.streams[work.site->process], shape.shape.device())];
    const bool is_kernel = shape.kind != Category::kTransfer;
    return {busy.Add(work.start_ns, work.end_ns),
            is_kernel ? kernels.Add(work.start_ns, work.end_ns) : 0,
            is_kernel && shape.kind != Category::kCommunication
                ? compute.Add(work.start_ns, work.end_ns)
                : 0};
  }

  StepSums* StepOf(const WorkRow& work) {
    const size_t process = work.site->process;
    std::optional<size_t>& position = positions_[process];
    if (!position || !steps_[process].list[*position].Holds(work.launch_start_ns))
      position = steps_[process].At(work.launch_start_ns);
    return position ? &processes[process].steps[*position] : nullptr;
  }

  const RunIndex& index_;
  const std::vector<Steps>& steps_;
  std::vector<std::optional<size_t>> positions_;  // Of each process's latest step.
  DeviceTable devices_;
  absl::node_hash_map<const DeviceTable::Device*, std::array<brick::Cover, 3>> covers_;
};

// One process's idle time, by minute and then by brick and call.
using IdleLedger = std::map<int64_t, absl::flat_hash_map<std::pair<uint32_t, uint32_t>, int64_t>>;

class HistoryWriter {
 public:
  HistoryWriter(const NameTables& names, v1::History& history) : names_(names), history_(history) {}

  void Add(const IndexedStream& stream, const Steps& steps, const WorkLedger::Process& work,
           const IdleLedger& idle, bool may_go_on) {
    intervals_.clear();
    v1::History::Process& row = *history_.add_processes();
    row.set_stream(stream.id);
    *row.mutable_description() = stream.process;
    row.mutable_description()->clear_tensor_memory();
    row.set_gpu_count(static_cast<uint32_t>(work.devices.size()));
    for (const auto& [minute_ns, minute] : work.minutes) WriteWork(minute, intervals_[minute_ns]);
    for (const auto& [minute_ns, times] : idle) WriteIdle(steps, times, intervals_[minute_ns]);
    WriteSteps(stream, steps, work,
               may_go_on && stream.progress.state() == v1::Progress::STATE_RUNNING, row);
    for (auto& [minute_ns, interval] : intervals_) {
      interval.set_minute_ns(minute_ns);
      *row.add_intervals() = std::move(interval);
    }
  }

 private:
  void WriteWork(const WorkLedger::Minute& minute, v1::History::Interval& row) {
    row.set_first_ns(minute.first_ns.value);
    row.set_last_ns(minute.last_ns.value);
    minute.time.WriteTo(*row.mutable_budget());
    std::map<std::pair<std::string, Category>, WorkLedger::KernelSums> by_name;
    for (const auto& [kernel, sums] : minute.kernels) {
      auto& same =
          by_name[{ValidUtf8(names_.kernels[kernel].plain_name), names_.kernels.kind(kernel)}];
      same.tally += sums.tally;
      Merge(same.blocks, sums.blocks);
    }
    for (const auto& [name, sums] : by_name) {
      const auto [place, added] = name_places_.try_emplace(name, history_.kernel_names_size());
      if (added) {
        v1::History::KernelName& known = *history_.add_kernel_names();
        known.set_name(name.first);
        known.set_kind(std::string(NameOf(name.second)));
      }
      v1::History::Interval::Kernel& kernel = *row.add_kernels();
      kernel.set_name(place->second);
      kernel.set_count(sums.tally.count);
      kernel.set_gpu_ns(sums.tally.gpu_ns);
      kernel.set_blocks(sums.blocks);
    }
  }

  void WriteIdle(const Steps& steps, const IdleLedger::mapped_type& times,
                 v1::History::Interval& row) const {
    using Named = std::map<std::pair<Cause, std::string>, int64_t>;
    Named all;
    for (const auto& [key, ns] : times) {
      IdleCause cause = IdleCause::Of(names_, {steps.name}, key.first, key.second);
      Merge(all[{cause.cause, std::move(cause.name)}], ns);
    }
    std::vector<std::pair<Named::key_type, int64_t>> ranked(all.begin(), all.end());
    std::ranges::stable_sort(ranked, std::greater(),
                             [](const auto& entry) { return entry.second; });
    Named kept;
    for (size_t i = 0; i < ranked.size(); ++i) {
      const auto& [cause, name] = ranked[i].first;
      Merge(kept[{cause, i < kNamedIdleRows ? name : ""}], ranked[i].second);
    }
    for (const auto& [key, ns] : kept) {
      v1::History::Interval::Idle& idle = *row.add_idle();
      idle.set_cause(WordFor(key.first));
      idle.set_name(key.second);
      idle.set_ns(ns);
    }
  }

  v1::History::Step& AddStep(int64_t start_ns, int64_t length_ns, v1::History::Process& row) {
    v1::History::Step& step = *row.add_steps();
    step.set_start_ns(WrappingAdd(start_ns, row.description().time_base_ns()));
    step.set_length_ns(length_ns);
    v1::History::Interval& interval = intervals_[MinuteOf(step.start_ns())];
    interval.set_step_count(interval.step_count() + 1);
    interval.set_step_ns(WrappingAdd(interval.step_ns(), length_ns));
    return step;
  }

  void WriteSteps(const IndexedStream& stream, const Steps& steps, const WorkLedger::Process& work,
                  bool is_running, v1::History::Process& row) {
    const std::vector<Step>& list = steps.list;
    const size_t next = stream.step_marks.empty() ? 0 : stream.step_marks.back().next_number();
    const size_t first = std::min(list.size(), next - std::min(next, steps.first_number));
    size_t end = list.size();
    while (is_running && end > first && list[end - 1].end_ns > work.last_launch_ns) --end;
    row.set_next_step(std::max(next, steps.first_number + end));
    for (size_t i = first; i < end; ++i) {
      if (list[i].is_cut_short) continue;
      v1::History::Step& step = AddStep(list[i].start_ns, list[i].length_ns, row);
      step.set_number(steps.first_number + i);
      step.set_wait_ns(DurationNs(WaitBefore(steps, i)));
      step.set_class_name(ValidUtf8(steps.classes[list[i].kind]));
      step.set_is_warm_up(list[i].is_warm_up);
      step.set_kernel_count(work.steps[i].kernels);
      work.steps[i].time.WriteTo(*step.mutable_budget());
    }
    // An untraced step goes with the next traced one.
    const Selection::Window written{first > 0 ? list[first - 1].start_ns : INT64_MIN,
                                    !is_running ? INT64_MAX
                                    : end > 0   ? list[end - 1].start_ns
                                                : INT64_MIN};
    for (const Step& step : steps.untraced) {
      if (written.Holds(step.start_ns)) AddStep(step.start_ns, step.length_ns, row);
    }
    if (!is_running) return;
    int64_t settled_ns = work.last_start_ns != INT64_MIN
                             ? WrappingSub(work.last_start_ns, kSettlingNs)
                             : stream.process.start_ns();
    // A step's range is recorded at its end, so the next may have begun already.
    if (end > 0) settled_ns = std::min(settled_ns, list[end - 1].end_ns);
    row.set_settled_ns(MinuteOf(WrappingAdd(settled_ns, stream.process.time_base_ns())));
  }

  const NameTables& names_;
  v1::History& history_;
  std::map<std::pair<std::string, Category>, uint32_t> name_places_;
  std::map<int64_t, v1::History::Interval> intervals_;  // Of the process at hand.
};

}  // namespace

v1::History MeasureHistory(const RunReader& run, const std::vector<Steps>& steps, bool may_go_on) {
  RunIndex index = run.index();
  for (IndexedBatch& batch : index.batches) {
    if (batch.file_number <
        index.streams[index.dictionaries[batch.dictionary].stream].summarised_files)
      batch.from_ns = INT64_MAX;
  }
  const RunReader unsummarised = run.With(std::move(index));
  const std::vector<IndexedStream>& streams = run.index().streams;
  Walk walk(unsummarised);
  DeviceTable devices;
  Scan scan(walk, devices, StepBounds::Of(steps));
  std::vector<IdleLedger> idle(streams.size());
  IdleFinder finder(
      scan, {[&](const IdleFinder::Piece& piece) {
        const int64_t end_ns =
            WrappingAdd(piece.end_ns, streams[piece.process].process.time_base_ns());
        Merge(idle[piece.process][MinuteOf(end_ns)][{piece.brick, piece.call}], DurationNs(piece));
      }});
  WorkLedger work(run.index(), steps);
  walk.Read({&work, &finder});
  v1::History history;
  history.set_left_out_work(walk.left_out_work());
  HistoryWriter writer(*walk.names(), history);
  for (size_t i = 0; i < streams.size(); ++i)
    writer.Add(streams[i], steps[i], work.processes[i], idle[i], may_go_on);
  return history;
}

v1::History ReadHistory(const RunReader& run, const IndexedHistory& stored) {
  v1::History history;
  const bool is_sound =
      Decompress(run.ReadHistory(stored), history).ok() &&
      std::ranges::all_of(history.processes(), [&](const v1::History::Process& process) {
        return std::ranges::all_of(process.intervals(), [&](const v1::History::Interval& interval) {
          return std::ranges::all_of(interval.kernels(), [&](const auto& kernel) {
            return std::cmp_less(kernel.name(), history.kernel_names_size());
          });
        });
      });
  return is_sound ? history : v1::History();
}

}  // namespace brick
