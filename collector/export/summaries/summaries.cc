#include "collector/export/summaries/summaries.h"

#include <algorithm>
#include <map>

#include "collector/analysis/history/history.h"
#include "collector/analysis/replay/path_parts.h"
#include "collector/analysis/report/analyze.h"
#include "collector/analysis/report/job_summary.h"
#include "collector/base/map_in_order.h"
#include "collector/export/database.h"
#include "collector/export/process_keys.h"

namespace brick {
namespace {

// docs/fleet.md explains each column.
constexpr const char* kSummarySchema = R"(
PRAGMA user_version = 1;
CREATE TABLE processes (id INTEGER PRIMARY KEY, key TEXT, host TEXT, pid INTEGER, rank INTEGER,
  command TEXT, gpu TEXT, first_ns INTEGER, last_ns INTEGER, settled_ns INTEGER, traced_ns INTEGER,
  untraced_ns INTEGER, dropped INTEGER);
CREATE TABLE steps (process INTEGER, start_ns INTEGER, step INTEGER, duration_ns INTEGER,
  wait_ns INTEGER, step_class TEXT, is_warm_up INTEGER, kernel_count INTEGER, compute_ns INTEGER,
  communication_ns INTEGER, transfer_ns INTEGER, idle_ns INTEGER);
CREATE TABLE intervals (process INTEGER, start_ns INTEGER, step_count INTEGER, step_ns INTEGER,
  compute_ns INTEGER, communication_ns INTEGER, transfer_ns INTEGER, idle_ns INTEGER);
CREATE TABLE interval_kernels (process INTEGER, start_ns INTEGER, name TEXT, kind TEXT,
  launches INTEGER, gpu_ns INTEGER, blocks INTEGER);
CREATE TABLE interval_idle (process INTEGER, start_ns INTEGER, cause TEXT, name TEXT,
  idle_ns INTEGER);
CREATE TABLE stragglers (process INTEGER, start_ns INTEGER, kind TEXT, extra_ns INTEGER,
  suspects INTEGER, name TEXT, text TEXT);
)";

class SummaryTables {
 public:
  explicit SummaryTables(const RunIndex& index) : index_(index) {
    database.Execute(kSummarySchema);
    std::vector<std::string> keys = ProcessKeys(index);
    for (size_t i = 0; i < keys.size(); ++i)
      processes_[index.streams[i].id] = {i, std::move(keys[i]), index.streams[i].process};
  }

  void Add(const v1::History& history, bool is_latest) {
    for (const v1::History::Process& row : history.processes()) {
      Process& process =
          processes_
              .try_emplace(row.stream(), Process{processes_.size(), ProcessKey(row.description()),
                                                 row.description()})
              .first->second;
      if (is_latest && row.has_settled_ns()) process.settled_ns = row.settled_ns();
      for (const v1::History::Step& step : row.steps()) AddStep(step, row.gpu_count(), process);
      for (const v1::History::Interval& interval : row.intervals())
        AddInterval(history, interval, process);
    }
  }

  // A row stands at the last moment that is certain, so a later export of a running job has its
  // own.
  void AddStragglers(const v1::Report& report) {
    std::multimap<int32_t, const Process*> by_rank;
    for (size_t i = 0; i < index_.streams.size(); ++i) {
      const Process& process = processes_.at(index_.streams[i].id);
      if (process.last_ns.value != INT64_MIN) by_rank.emplace(replay::RankOf(index_, i), &process);
    }
    const auto add = [&](int32_t rank, const auto&... values) {
      for (auto [entry, end] = by_rank.equal_range(rank); entry != end; ++entry) {
        const Process& process = *entry->second;
        database.Insert(
            "stragglers", process.id,
            process.settled_ns ? WrappingSub(*process.settled_ns, 1) : process.last_ns.value,
            values...);
      }
    };
    for (const v1::Report::Straggler& row : report.stragglers()) {
      for (const int32_t rank : row.ranks())
        add(rank, row.kind(), row.extra_ns(), row.ranks_size(), Known(row.name()), row.text());
    }
    for (const v1::Report::Hang::Culprit& row : report.hang().culprits())
      add(row.rank(), std::string("hang"), report.hang().ns(), 1, std::optional<std::string>(),
          row.text());
  }

  void AddProcesses() {
    for (const auto& [stream, process] : processes_) {
      const v1::Process& own = process.description;
      const v1::Progress progress =
          process.id < index_.streams.size() ? index_.streams[process.id].progress : v1::Progress();
      const bool has_rows = process.last_ns.value != INT64_MIN;
      database.Insert(
          "processes", process.id, process.key, Known(own.host()), Known(own.pid()),
          If(own.has_rank(), own.rank()), Known(own.command()),
          Known(own.devices().empty() ? "" : own.devices(0).name()),
          If(has_rows, process.first_ns.value), If(has_rows, process.last_ns.value),
          process.settled_ns, Known(progress.traced_ns()), Known(progress.untraced_ns()),
          progress.dropped_work() + progress.dropped_host() + progress.dropped_by_cupti());
    }
  }

  Database database;

 private:
  struct Process {
    void NoteTime(int64_t time_ns) {
      first_ns.Add({time_ns});
      last_ns.Add({time_ns});
    }

    size_t id = 0;
    std::string key;
    v1::Process description;
    Least first_ns = {};
    Most last_ns = {};
    std::optional<int64_t> settled_ns = {};
  };

  void AddStep(const v1::History::Step& step, uint32_t gpus, Process& process) {
    const bool is_traced = step.has_number();
    const v1::History::Budget& budget = step.budget();
    const int64_t busy_ns = WrappingAdd(
        budget.compute_ns(), WrappingAdd(budget.communication_ns(), budget.transfer_ns()));
    process.NoteTime(step.start_ns());
    database.Insert(
        "steps", process.id, step.start_ns(), If(is_traced, step.number()), step.length_ns(),
        If(is_traced, step.wait_ns()), Known(step.class_name()), step.is_warm_up(),
        If(is_traced, step.kernel_count()), If(is_traced, budget.compute_ns()),
        If(is_traced, budget.communication_ns()), If(is_traced, budget.transfer_ns()),
        If(is_traced && gpus == 1, std::max<int64_t>(0, WrappingSub(step.length_ns(), busy_ns))));
  }

  void AddInterval(const v1::History& history, const v1::History::Interval& interval,
                   Process& process) {
    process.NoteTime(interval.minute_ns());
    if (interval.last_ns() != 0) process.NoteTime(interval.last_ns());
    int64_t idle_ns = 0;
    for (const v1::History::Interval::Idle& idle : interval.idle()) {
      database.Insert("interval_idle", process.id, interval.minute_ns(), idle.cause(),
                      Known(idle.name()), idle.ns());
      Merge(idle_ns, idle.ns());
    }
    for (const v1::History::Interval::Kernel& kernel : interval.kernels()) {
      const v1::History::KernelName& name = history.kernel_names(static_cast<int>(kernel.name()));
      database.Insert("interval_kernels", process.id, interval.minute_ns(), name.name(),
                      name.kind(), kernel.count(), kernel.gpu_ns(), Known(kernel.blocks()));
    }
    const v1::History::Budget& budget = interval.budget();
    database.Insert("intervals", process.id, interval.minute_ns(), interval.step_count(),
                    interval.step_ns(), budget.compute_ns(), budget.communication_ns(),
                    budget.transfer_ns(), idle_ns);
  }

  const RunIndex& index_;
  std::map<uint64_t, Process> processes_;  // By stream.
};

}  // namespace

absl::StatusOr<SummariesWritten> WriteSummaries(const RunReader& run, Output& output) {
  const RunIndex& index = run.index();
  SummaryTables tables(index);
  for (const IndexedHistory& stored : index.history)
    tables.Add(ReadHistory(run, stored), /*is_latest=*/false);
  const std::vector<RunReader> parts = InputsShareAGpu(index) ? std::vector{run} : run.ByInput();
  const auto measure = [&](const RunReader& part) {
    const bool may_go_on = std::ranges::any_of(
        part.index().streams,
        [&](const IndexedStream& stream) { return index.open_inputs.contains(stream.input); });
    return MeasureHistory(part, FindSteps(part), may_go_on);
  };
  SummariesWritten written{.has_holes = index.lacks_history};
  MapInOrder(parts, RunReader::kMostThreads, measure, [&](const v1::History& history) {
    tables.Add(history, /*is_latest=*/true);
    // An excerpt starts in the middle of a run on purpose.
    if (history.left_out_work() > 0 && !index.is_excerpt) written.has_holes = true;
  });
  if (index.streams.size() > 1) {
    ReportRequest request;
    request.predicts = request.needs_ptx = false;
    if (const absl::StatusOr<v1::Report> report = Analyze(run, request); report.ok())
      tables.AddStragglers(*report);
  }
  tables.AddProcesses();
  if (absl::Status status = tables.database.CopyTo(output); !status.ok()) return status;
  return written;
}

}  // namespace brick
