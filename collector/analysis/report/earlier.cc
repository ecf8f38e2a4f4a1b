#include "collector/analysis/report/earlier.h"

#include <algorithm>
#include <map>

#include "collector/analysis/history/history.h"
#include "collector/analysis/steps/thresholds.h"
#include "collector/analysis/summary/rows/rows.h"
#include "collector/trace/model/versions.h"

namespace brick {
namespace {

using IncidentRows = google::protobuf::RepeatedPtrField<v1::Report::Steps::Incident>;

// Since the epoch. Nothing if the request's times make no sense.
std::optional<Selection::Window> ChosenTime(const RunIndex& index, const ReportRequest& request) {
  absl::StatusOr<Selection::Window> time = TimeBetween(index, request.from, request.to);
  if (!time.ok() || index.batches.empty()) return std::nullopt;
  if (time->start_ns != INT64_MIN) time->start_ns = WrappingAdd(time->start_ns, index.OriginNs());
  if (time->end_ns != INT64_MAX) time->end_ns = WrappingAdd(time->end_ns, index.OriginNs());
  return *time;
}

class EarlierSums {
 public:
  explicit EarlierSums(Selection::Window time) : time_(time) {}

  void Add(const v1::History& history) {
    for (const v1::History::Process& process : history.processes()) {
      for (const v1::History::Interval& interval : process.intervals()) {
        const Selection::Window span =
            interval.last_ns() != 0 ? Selection::Window{interval.first_ns(), interval.last_ns()}
                                    : Selection::Window{interval.minute_ns(), interval.minute_ns()};
        if (span.start_ns >= time_.end_ns || span.end_ns < time_.start_ns) continue;
        if (interval.last_ns() != 0) {
          first_ns_.Add({span.start_ns});
          last_ns_.Add({span.end_ns});
        }
        steps_[process.stream()] += {interval.step_count(), interval.step_ns()};
        Add(history, interval);
      }
    }
    for (const auto& [from, to] : {std::pair(&history.incidents().slow(), incidents.mutable_slow()),
                                   {&history.incidents().waits(), incidents.mutable_waits()},
                                   {&history.incidents().changes(), incidents.mutable_changes()}}) {
      for (const v1::Report::Steps::Incident& row : *from) {
        if (row.start_unix_ns() < time_.end_ns &&
            WrappingAdd(row.start_unix_ns(), row.ns()) > time_.start_ns)
          *to->Add() = row;
      }
    }
  }

  bool empty() const { return first_ns_.value == INT64_MAX; }

  v1::Report::Earlier Row() const {
    v1::Report::Earlier row = budget_;
    row.set_start_unix_ns(first_ns_.value);
    row.set_end_unix_ns(last_ns_.value);
    for (const auto& [stream, steps] : steps_) {
      if (steps.count <= row.step_count()) continue;
      row.set_step_count(steps.count);
      row.set_step_mean_ns(steps.gpu_ns / steps.count);
    }
    Tally all;
    for (const auto& [name, tally] : kernels_) all += tally;
    for (const auto& [name, tally] : kernels_) {
      v1::Report::Share& kernel = *row.add_kernels();
      kernel.set_name(name);
      kernel.set_count(tally.count);
      kernel.set_gpu_ns(tally.gpu_ns);
      kernel.set_exclusive_ns(tally.gpu_ns);
      kernel.set_percent(Percent(tally.gpu_ns, all.gpu_ns));
    }
    SortRows(*row.mutable_kernels(), &v1::Report::Share::gpu_ns);
    for (const auto& [key, ns] : idle_) {
      v1::Report::Idle& idle = *row.add_idle();
      idle.set_cause(key.first);
      idle.set_name(key.second);
      idle.set_ns(ns);
      row.set_idle_ns(WrappingAdd(row.idle_ns(), ns));
    }
    SortRows(*row.mutable_idle(), &v1::Report::Idle::ns);
    return row;
  }

  v1::Report::Steps incidents;

 private:
  void Add(const v1::History& history, const v1::History::Interval& interval) {
    const v1::History::Budget& more = interval.budget();
    budget_.set_compute_ns(WrappingAdd(budget_.compute_ns(), more.compute_ns()));
    budget_.set_communication_ns(WrappingAdd(budget_.communication_ns(), more.communication_ns()));
    budget_.set_transfer_ns(WrappingAdd(budget_.transfer_ns(), more.transfer_ns()));
    for (const v1::History::Interval::Kernel& kernel : interval.kernels())
      kernels_[history.kernel_names(static_cast<int>(kernel.name())).name()] +=
          {kernel.count(), kernel.gpu_ns()};
    for (const v1::History::Interval::Idle& idle : interval.idle())
      Merge(idle_[{idle.cause(), idle.name()}], idle.ns());
  }

  const Selection::Window time_;
  Least first_ns_;
  Most last_ns_;
  v1::Report::Earlier budget_;
  std::map<uint64_t, Tally> steps_;  // By stream.
  std::map<std::string, Tally> kernels_;
  std::map<std::pair<std::string, std::string>, int64_t> idle_;
};

// Adds the largest that are not there yet. One that is `near` steps from another is the same.
void AddIncidents(const RunReader& run, IncidentRows earlier, int64_t near, IncidentRows& rows) {
  SortRows(earlier, [](const auto& row) {
    return std::abs(static_cast<double>(row.ns()) - static_cast<double>(row.usual_ns()));
  });
  const int most = rows.size() + static_cast<int>(kMostIncidentsOfAKind);
  for (v1::Report::Steps::Incident& row : earlier) {
    const auto is_the_same = [&](const v1::Report::Steps::Incident& other) {
      return row.has_index() && other.has_index() && other.index() >= row.index() - near &&
             other.index() <= WrappingAdd(row.index(), near);
    };
    if (rows.size() == most || row.index() < 0 || std::ranges::any_of(rows, is_the_same)) continue;
    row.set_is_deleted(std::ranges::none_of(run.excerpts(), [&](const v1::Excerpt& excerpt) {
      return row.has_index() && std::cmp_less_equal(excerpt.first_step(), row.index()) &&
             std::cmp_less_equal(row.index(), excerpt.last_step());
    }));
    // A site's process and stack refer to the tables of an earlier report, which was not kept.
    for (v1::Site& site : *row.mutable_sites()) {
      site.clear_process();
      site.clear_stack_id();
    }
    *rows.Add() = std::move(row);
  }
}

}  // namespace

RunReader EventsFor(RunReader run, const ReportRequest& request) {
  if (request.steps) return std::move(run).ForSteps(request.steps->first, request.steps->last);
  const auto is_of_a_day = [](const std::optional<Moment>& time) {
    return time && time->base >= Moment::kMidnight;
  };
  const std::optional<Selection::Window> time = is_of_a_day(request.from) && is_of_a_day(request.to)
                                                    ? ChosenTime(run.index(), request)
                                                    : std::nullopt;
  return run
      .ExcerptThat([&](const v1::Excerpt& excerpt) {
        return time && excerpt.start_ns() <= time->start_ns && time->end_ns <= excerpt.end_ns();
      })
      .value_or(std::move(run));
}

void AddEarlier(const RunReader& run, const ReportRequest& request, v1::Report& report) {
  const RunIndex& index = run.index();
  if (!index.is_trimmed || index.history.empty() || request.steps || request.ChoosesDevices() ||
      !request.step_name.empty())
    return;
  std::optional<Selection::Window> time = ChosenTime(index, request);
  if (!time) return;
  time->end_ns = std::min(time->end_ns, index.OriginNs());
  if (time->start_ns >= time->end_ns) return;
  EarlierSums sums(*time);
  for (const IndexedHistory& stored : index.history) {
    if (!stored.is_steps && stored.start_ns < time->end_ns && stored.end_ns >= time->start_ns)
      sums.Add(ReadHistory(run, stored));
  }
  if (sums.empty()) return;
  *report.mutable_earlier() = sums.Row();
  v1::Report::Steps& steps = *report.mutable_steps();
  AddIncidents(run, sums.incidents.slow(), 0, *steps.mutable_slow());
  AddIncidents(run, sums.incidents.waits(), 0, *steps.mutable_waits());
  AddIncidents(run, sums.incidents.changes(), threshold::kStepsOfALevel, *steps.mutable_changes());
  SortRows(*steps.mutable_slow(), &v1::Report::Steps::Incident::ns);
  SortRows(*steps.mutable_waits(), &v1::Report::Steps::Incident::ns);
  SortRows(*steps.mutable_changes(), [](const auto& row) { return ~row.start_unix_ns(); });
}

std::optional<v1::Report> ReportOnDeletedTime(const RunReader& run, const ReportRequest& request) {
  if (!request.to || run.index().history.empty()) return std::nullopt;
  const std::optional<Selection::Window> time = ChosenTime(run.index(), request);
  if (!time || time->end_ns > run.index().OriginNs()) return std::nullopt;
  v1::Report report;
  AddEarlier(run, request, report);
  if (!report.has_earlier()) return std::nullopt;
  report.set_schema_version(kSchemaVersion);
  report.set_is_time_window(true);
  report.mutable_verdict()->set_text(
      "There is no verdict, as the flight recorder has deleted the events of that time.");
  return report;
}

}  // namespace brick
