#include "collector/analysis/report/keepsakes.h"

#include <algorithm>

#include "collector/analysis/history/history.h"
#include "collector/analysis/report/long_run.h"
#include "collector/analysis/report/render.h"
#include "collector/analysis/steps/thresholds.h"
#include "collector/trace/model/compression.h"

namespace brick {
namespace {

// On each side of an anomalous one. Steps that no range marks are found only among several.
constexpr size_t kStepsAround = 2;
// For each process. A reader needs one among the steps that it has.
constexpr size_t kMarksOfAPass = 4;

void AddMark(const IndexedStream& stream, const Steps& steps, size_t position, uint64_t next_number,
             v1::StoredHistory& history) {
  v1::StoredHistory::StepMark& mark = *history.add_marks();
  mark.set_stream(stream.id);
  mark.set_name(steps.name);
  mark.set_number(steps.first_number + position);
  mark.set_start_ns(steps.list[position].start_ns);
  mark.set_next_number(next_number);
}

// The time of the process's steps that `history` has, since the epoch.
Selection::Window TimeOfSteps(const v1::History& history) {
  Selection::Window time{INT64_MAX, INT64_MIN};
  for (const v1::History::Process& process : history.processes()) {
    for (const v1::History::Step& step : process.steps()) {
      time.start_ns = std::min(time.start_ns, WrappingSub(step.start_ns(), step.wait_ns()));
      time.end_ns = std::max(time.end_ns, WrappingAdd(step.start_ns(), step.length_ns()));
    }
  }
  return time;
}

// Whether the history has the incident's step. An earlier one had the steps before, and the work of
// later ones may be missing.
bool HasStepOf(const v1::History& history, const v1::Report::Steps::Incident& row) {
  if (!row.has_index()) return TimeOfSteps(history).Holds(row.start_unix_ns());
  return std::ranges::any_of(history.processes(), [&](const v1::History::Process& process) {
    return (!row.has_pid() || process.description().pid() == row.pid()) &&
           std::ranges::any_of(process.steps(), [&](const v1::History::Step& step) {
             return step.has_number() && std::cmp_equal(step.number(), row.index());
           });
  });
}

std::optional<ExcerptDraft> DraftOf(const RunIndex& index, const std::vector<Steps>& steps,
                                    const v1::Report::Steps::Incident& row) {
  ExcerptDraft draft;
  draft.excess_ns = WrappingSub(row.ns(), row.usual_ns());
  v1::Excerpt& excerpt = draft.description;
  Selection::Window time{INT64_MAX, INT64_MIN};
  Selection::Window numbers{0, INT64_MAX};
  for (size_t i = 0; i < steps.size() && row.has_index(); ++i) {
    const absl::StatusOr<size_t> position = steps[i].Numbered(static_cast<size_t>(row.index()));
    if (!position.ok()) continue;
    const size_t first = *position - std::min(*position, kStepsAround);
    const size_t last = std::min(*position + kStepsAround, steps[i].list.size() - 1);
    const int64_t base_ns = index.streams[i].process.time_base_ns();
    const Selection::Window own{WrappingAdd(steps[i].list[first].start_ns, base_ns),
                                WrappingAdd(steps[i].list[last].finish_ns(), base_ns)};
    // An unrelated process has a step of that number at another time.
    if (own.start_ns > WrappingAdd(row.start_unix_ns(), row.ns()) ||
        own.end_ns < row.start_unix_ns())
      continue;
    time = {std::min(time.start_ns, own.start_ns), std::max(time.end_ns, own.end_ns)};
    numbers = {std::max(numbers.start_ns, static_cast<int64_t>(steps[i].first_number + first)),
               std::min(numbers.end_ns, static_cast<int64_t>(steps[i].first_number + last))};
    AddMark(index.streams[i], steps[i], *position, 0, draft.marks);
  }
  if (draft.marks.marks().empty()) return std::nullopt;
  excerpt.set_step(static_cast<uint64_t>(row.index()));
  excerpt.set_first_step(static_cast<uint64_t>(numbers.start_ns));
  excerpt.set_last_step(static_cast<uint64_t>(numbers.end_ns));
  excerpt.set_start_ns(time.start_ns);
  excerpt.set_end_ns(time.end_ns);
  return draft;
}

// Gives the history its incidents, and returns drafts for those that are far from the usual.
std::vector<ExcerptDraft> AddIncidents(const RunIndex& index, const std::vector<Steps>& steps,
                                       v1::Report::Steps found, v1::History& history) {
  std::vector<ExcerptDraft> drafts;
  const auto lists = IncidentLists(found);
  const auto kept = IncidentLists(*history.mutable_incidents());
  for (size_t kind = 0; kind < lists.size(); ++kind) {
    for (const v1::Report::Steps::Incident& row : *lists[kind]) {
      // A change shows only some steps after it began, which an earlier pass may have had.
      const bool is_new = HasStepOf(history, row);
      if (!is_new &&
          (kind != Incident::kChange || row.start_unix_ns() >= TimeOfSteps(history).end_ns))
        continue;
      *kept[kind]->Add() = row;
      const bool is_far = kind != Incident::kSlowStep ||
                          Percent(WrappingSub(row.ns(), row.usual_ns()), row.usual_ns()) >=
                              100 * threshold::kSlowShare;
      if (std::optional<ExcerptDraft> draft =
              is_new && is_far ? DraftOf(index, steps, row) : std::nullopt)
        drafts.push_back(*std::move(draft));
    }
  }
  std::ranges::stable_sort(drafts, std::greater(), &ExcerptDraft::excess_ns);
  return drafts;
}

v1::History TakeSteps(v1::History& history) {
  v1::History steps;
  for (v1::History::Process& process : *history.mutable_processes()) {
    v1::History::Process& own = *steps.add_processes();
    own.set_stream(process.stream());
    *own.mutable_description() = process.description();
    own.set_gpu_count(process.gpu_count());
    own.mutable_steps()->Swap(process.mutable_steps());
  }
  return steps;
}

void DropDetails(v1::History& history) {
  history.clear_kernel_names();
  for (v1::History::Process& process : *history.mutable_processes()) {
    for (v1::History::Interval& interval : *process.mutable_intervals()) interval.clear_kernels();
  }
}

}  // namespace

std::optional<Keepsakes> Keepsakes::Of(const RunReader& run, uint64_t most_bytes) {
  const RunIndex& index = run.index();
  Keepsakes kept;
  if (index.streams.empty() || index.end_file <= index.streams[0].summarised_files)
    return std::nullopt;
  kept.summary.set_end_file(index.end_file);
  kept.summary.set_follows_a_hole(index.lacks_history);
  // The files of an idle program have no events.
  if (std::ranges::none_of(index.batches, [&](const IndexedBatch& batch) {
        return batch.file_number >= index.streams[0].summarised_files;
      }))
    return kept;
  ReportRequest request;
  request.judges_steps = request.predicts = request.needs_ptx = false;
  std::vector<Steps> steps;
  const RunSummary summary = SummariseLongRun(
      run, request, {.on_steps = [&](const std::vector<Steps>& all) { steps = all; }});
  PtxResults results;
  v1::History history = MeasureHistory(run, steps, /*may_go_on=*/true);
  if (history.left_out_work() > 0) kept.summary.set_follows_a_hole(true);
  kept.excerpts =
      AddIncidents(index, steps, Render(run, summary, request, results).steps(), history);
  kept.summary.set_start_ns(index.OriginNs());
  kept.summary.set_end_ns(index.EndNs());
  kept.steps = kept.summary;
  kept.steps.set_is_steps(true);
  for (size_t i = 0; i < steps.size(); ++i) {
    const size_t count = steps[i].list.size();
    for (size_t part = 1; part <= kMarksOfAPass && count > 0; ++part) {
      AddMark(index.streams[i], steps[i], (count - 1) * part / kMarksOfAPass,
              history.processes(static_cast<int>(i)).next_step(), kept.summary);
    }
  }
  const auto store = [&](const v1::History& content, v1::StoredHistory& stored) {
    stored.set_content(Compress(content));
    if (stored.ByteSizeLong() > most_bytes) stored.clear_content();
    return !stored.content().empty();
  };
  store(TakeSteps(history), kept.steps);
  if (store(history, kept.summary)) return kept;
  DropDetails(history);
  store(history, kept.summary);
  return kept;
}

}  // namespace brick
