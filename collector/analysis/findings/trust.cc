#include "collector/analysis/findings/trust.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "collector/analysis/findings/process_issues.h"
#include "collector/analysis/findings/verdict.h"
#include "collector/analysis/names/brick_rules.h"
#include "collector/analysis/summary/rows/process_rows.h"
#include "collector/analysis/summary/rows/profiler_rows.h"
#include "collector/base/figures.h"

namespace brick {
namespace {

using Report = v1::Report;

// Work looks missing if this much of the idle time, and much of the span, precedes launched work.
constexpr double kUnexplainedIdlePercent = 30;
constexpr double kShortSpanPercent = 25;  // Of the steps' time.
constexpr double kLongStepsNs = 1e8;
constexpr double kIdleWorthExplainingPercent = 20;
// Of a device's span, for reading logged tensors.
constexpr double kLoggingPercent = 2;
// Of GPU time. Less is within the noise of a rule on a brick.
constexpr double kUnplacedPercent = 1;
constexpr size_t kNamedInputs = 12;

std::string LongestWait(const Report& report, int64_t unexplained_ns) {
  if (report.syncs().empty() || report.syncs(0).host_ns() < unexplained_ns / 2) return "";
  const Report::Sync& sync = report.syncs(0);
  const auto owner =
      std::find_if_not(sync.path().rbegin(), sync.path().rend(),
                       [](const std::string& name) { return NamesAnOperator(name); });
  const bool is_copy = sync.name().find("Memcpy") != std::string::npos;
  const bool is_pageable = is_copy && sync.name().find("Async") != std::string::npos;
  return absl::StrCat(" The host itself waits ", FormatDuration(sync.host_ns()),
                      " for the GPU, in ", sync.name(),
                      is_pageable ? " (a blocking pageable copy)" : "",
                      owner != sync.path().rend() ? " in " + *owner : "", ".");
}

// "2, 5 to 7".
std::string RanksMissingFrom(const std::set<int64_t>& ranks, int64_t world_size, int64_t& count) {
  std::vector<std::string> gaps;
  for (int64_t next = 0; next < world_size;) {
    const auto present = ranks.lower_bound(next);
    const int64_t end = std::min(present != ranks.end() ? *present : world_size, world_size);
    if (end > next)
      gaps.push_back(end == next + 1 ? absl::StrCat(next) : absl::StrCat(next, " to ", end - 1));
    count += end - next;
    next = end + 1;
  }
  return SomeOf(gaps, kNamedInputs);
}

class RunJudge {
 public:
  RunJudge(const RunReader& run, const Facts& facts, const Report& report)
      : run_(run),
        index_(run.index()),
        facts_(facts),
        report_(report),
        budget_(SummedBudget(report)),
        operations_(facts.Sum(&ProcessFacts::work)) {}

  // What has cost most comes first.
  Report::Quality Judge() && {
    Count();
    if (report_.has_hang()) {
      Add(Issue::kHang, figure::kCompleteness | figure::kIdle | figure::kSteps,
          "The job hangs, and the time since then looks idle. --to and --steps can choose the time "
          "before.");
    }
    AddFailedWork();
    AddInputs();
    AddFileDamage();
    const int64_t span_ns = report_.devices().empty() ? 0 : report_.devices(0).span_ns();
    for (const Issue& issue : IssuesOfProcesses(run_, facts_, span_ns)) AddIssue(issue, quality_);
    AddDrops();
    AddDutyCycle();
    AddMissingRecords();
    AddUnplacedWork();
    if (budget_.span_ns() > 0) AddBudgetDoubts();
    AddEmptiness();
    if (facts_.run.is_partial_view) {
      Add(Issue::kPartialView, figure::kNone,
          "The live view lacks some earlier work. `brickctl report` on the run has it all.");
    }
    return std::move(quality_);
  }

 private:
  void Add(Issue::Code code, Figures invalidates, std::string text, int64_t count = 1) {
    if (count != 0) AddIssue({code, invalidates, std::move(text), count}, quality_);
  }

  void AddDutyCycle() {
    const std::optional<Report::Duty> duty = DutyOf(index_);
    if (!duty) return;
    Add(Issue::kDutyCycle, figure::kTotals,
        absl::StrCat("With --duty, GPU work was traced for ",
                     FormatPercent(Percent(duty->traced_ns(),
                                           WrappingAdd(duty->traced_ns(), duty->untraced_ns()))),
                     " of the time. Counts, GPU time and idle time are those of the traced part."));
  }

  void Count() {
    quality_.set_complete(index_.IsWhole() && facts_.run.undecodable_batches == 0);
    quality_.set_untimed(facts_.Sum(&ProcessFacts::untimed));
    quality_.set_no_launch(facts_.Sum(&ProcessFacts::no_launch));
    quality_.set_before_launch(facts_.Sum(&ProcessFacts::before_launch));
    for (size_t i = 0; i < facts_.processes.size(); ++i) {
      const IndexedStream& stream = index_.streams[i];
      const v1::Progress& progress = stream.progress;
      quality_.set_no_record(WrappingAdd(quality_.no_record(),
                                         UnansweredLaunches(index_, stream, facts_.processes[i])));
      quality_.set_dropped(
          WrappingAdd(quality_.dropped(),
                      static_cast<int64_t>(progress.dropped_work() + progress.dropped_host() +
                                           progress.dropped_by_cupti())));
    }
  }

  // A job that skips work is fast, and its steps are not those of the job that was meant.
  void AddFailedWork() {
    const int64_t failed = facts_.Sum(&ProcessFacts::failed_work);
    const int64_t sticky = facts_.Sum(&ProcessFacts::sticky_errors);
    if (failed + sticky == 0) return;
    // They are sorted by harm.
    const std::string example = report_.failures().empty()
                                    ? ""
                                    : absl::StrCat(" (", report_.failures(0).call(), ": ",
                                                   report_.failures(0).error(), ")");
    Add(Issue::kFailedWork,
        figure::kCompleteness | figure::kSteps |
            figure::If(IsMuch(failed + sticky, operations_), figure::kTotals | figure::kIdle),
        absl::StrCat(sticky > 0
                         ? "A sticky error ended all GPU work"
                         : Counted(failed, "launch or copy", "launches or copies") + " failed",
                     example, ", so the job did not do all its work."),
        failed + sticky);
  }

  void AddInputs() {
    std::map<std::pair<bool, std::string>, std::vector<std::string>> names;
    for (const LeftOutInput& input : index_.left_out)
      names[{!input.is_unreadable, input.reason}].push_back(input.name);
    size_t groups = 0;
    std::vector<std::string> repeats;
    for (const auto& [key, inputs] : names) {
      const auto& [is_harmless, reason] = key;
      if (is_harmless && ++groups > kNamedInputs) {
        repeats.insert(repeats.end(), inputs.begin(), inputs.end());
        continue;
      }
      Add(is_harmless ? Issue::kLeftOut : Issue::kUnreadableInput,
          figure::If(!is_harmless, figure::kCompleteness | figure::kSteps),
          absl::StrCat(is_harmless ? "Left out " : "The run is incomplete, as brick cannot read ",
                       SomeOf(inputs, kNamedInputs), ": ", absl::StripSuffix(reason, "."), "."),
          std::ssize(inputs));
    }
    Add(Issue::kLeftOut, figure::kNone,
        absl::StrCat("Also left out ", SomeOf(repeats, kNamedInputs), "."), std::ssize(repeats));

    std::set<int64_t> ranks;
    int64_t world_size = 0;
    for (const IndexedStream& stream : index_.streams) {
      if (stream.process.has_rank()) ranks.insert(stream.process.rank());
      world_size = std::max<int64_t>(world_size, stream.process.world_size());
    }
    // One rank's file is not meant to hold the others, nor is a live view.
    if (index_.is_live || ranks.empty() || (ranks.size() == 1 && !index_.is_folder)) return;
    int64_t missing = 0;
    const std::string gaps = RanksMissingFrom(ranks, world_size, missing);
    Add(Issue::kMissingRanks, figure::kNone,
        absl::StrCat(missing == 1 ? "Rank " : "Ranks ", gaps, " of ", world_size,
                     missing == 1 ? " is" : " are",
                     " missing. The figures cover only the other ranks."),
        missing);
  }

  void AddFileDamage() {
    int64_t batches = facts_.run.undecodable_batches;
    for (const IndexedStream& stream : index_.streams)
      batches = WrappingAdd(batches, static_cast<int64_t>(stream.missing_batches));
    Add(Issue::kDamagedFile, figure::kCompleteness,
        absl::StrCat("The file is damaged: ", index_.damaged_bytes,
                     " bytes were skipped. All that is intact is reported."),
        static_cast<int64_t>(index_.damaged_bytes));
    Add(Issue::kMissingBatches, figure::kOfLostEvents,
        Counted(batches, "batch of events is", "batches of events are") + " missing from the file.",
        batches);
    if (index_.is_excerpt) {
      Add(Issue::kTrimmed, figure::kNone,
          "These are only the events that the flight recorder kept around an anomalous step.");
    } else if (index_.is_trimmed) {
      Add(Issue::kTrimmed, figure::kNone,
          absl::StrCat(
              "The flight recorder has deleted the run's start.",
              index_.lacks_history
                  ? " It has not summarised all of that, so the numbers of steps and the figures "
                    "of earlier times may leave some out."
                  : ""));
    }
    const auto is_running = [](const IndexedStream& stream) {
      return stream.progress.state() == v1::Progress::STATE_RUNNING;
    };
    if (!index_.open_inputs.empty() && index_.lacks_end) {
      Add(Issue::kRunning, figure::kCompleteness,
          "The run is still being recorded. These are its figures so far.");
    } else if (index_.cut_off_bytes > 0) {
      Add(Issue::kCutOff, figure::kCompleteness,
          absl::StrCat("The file's last ", index_.cut_off_bytes,
                       " bytes are incomplete: it was cut off, or is being written."));
    } else if (index_.lacks_end) {
      // A process that has no end says the same.
      const bool is_said = std::ranges::any_of(index_.streams, [&](const IndexedStream& stream) {
        return is_running(stream) && stream.process.cupti_version() != 0;
      });
      if (is_said) return;
      Add(Issue::kCutOff, figure::kCompleteness,
          "The file has no end mark: it was cut off, is being written, or could not be written to "
          "its end.");
    }
  }

  void AddDrops() {
    uint64_t work = 0;
    uint64_t host = 0;
    uint64_t by_cupti = 0;
    for (const IndexedStream& stream : index_.streams) {
      by_cupti += stream.progress.dropped_by_cupti();
      // Else its process's own issue counts them.
      if (!stream.progress.loss_cause().empty()) continue;
      work += stream.progress.dropped_work();
      host += stream.progress.dropped_host();
    }
    Add(Issue::kDropped, figure::kOfLostEvents,
        absl::StrCat(work + host, work + host == 1 ? " event was" : " events were", " dropped (",
                     work, " on the GPU, ", host,
                     " on the host) for lack of room, so the totals are too low. Raise "
                     "BRICK_BUFFER_MB, or set BRICK_ON_FULL=wait."),
        static_cast<int64_t>(work + host));
    Add(Issue::kDropped, figure::kOfLostEvents,
        absl::StrCat("CUPTI dropped ", by_cupti, by_cupti == 1 ? " record" : " records",
                     ", so the totals are too low."),
        static_cast<int64_t>(by_cupti));
  }

  static std::string Operations(int64_t count) {
    return Counted(count, "GPU operation has ", "GPU operations have ");
  }

  void AddMissingRecords() {
    // A profiler's window cuts off the kernels that are queued at its end, and has all before them.
    int64_t lost = quality_.no_record();
    int64_t holes = 0;  // Launches with no work, in the midst of the judged work of a trace.
    int64_t empty_graphs = 0;
    for (size_t i = 0; i < facts_.processes.size(); ++i) {
      const ProcessFacts& own = facts_.processes[i];
      if (IsCaptured(index_.streams[i].process)) continue;
      const bool has_steps = own.steady_work + own.steady_no_record + own.steady_empty_graphs > 0;
      const int64_t last_kernels = own.unanswered_end.launches - own.unanswered_end.graphs;
      lost -= own.unanswered_end.queued;
      holes +=
          std::max<int64_t>(0, (has_steps ? own.steady_no_record : own.no_record) - last_kernels);
      // Not every CUPTI traces graphs, and the last launch may be cut off.
      const int64_t graphs = has_steps ? own.steady_empty_graphs : own.empty_graphs;
      if (own.graph_work > 0 && graphs > std::min<int64_t>(1, own.unanswered_end.graphs))
        empty_graphs += graphs;
    }
    Add(Issue::kNoRecord,
        figure::kTotals |
            figure::If(IsMuch(empty_graphs, facts_.Sum(&ProcessFacts::graph_launches)),
                       figure::kIdle | figure::kSteps),
        Counted(empty_graphs, "graph launch has", "graph launches have") + " no work on record.",
        empty_graphs);
    // Work that has no record or no time can only have run in what looks idle.
    const Figures idle = figure::If(IsMuch(WrappingAdd(lost, quality_.untimed()), operations_) &&
                                        IsMuch(budget_.idle_ns(), budget_.span_ns()),
                                    figure::kIdle);
    Add(Issue::kUntimed, figure::kCompleteness | figure::kTotals | idle,
        Operations(quality_.untimed()) +
            "no valid time. Such work was still running at exit, or CUPTI could not time it. The "
            "totals leave it out.",
        quality_.untimed());
    const bool has_steps = report_.steps().has_count();
    const bool matters =
        idle != figure::kNone || (has_steps ? IsMuch(facts_.Sum(&ProcessFacts::steady_no_record),
                                                     facts_.Sum(&ProcessFacts::steady_work))
                                            : IsMuch(lost, operations_));
    Add(Issue::kNoRecord,
        figure::If(matters, figure::kCompleteness | figure::kTotals | figure::kSteps | idle) |
            figure::If(holes > 0, figure::kTotals),
        absl::StrCat(FormatCount(quality_.no_record()),
                     quality_.no_record() == 1 ? " kernel launch has" : " kernel launches have",
                     " no kernel on record.",
                     lost == 0 ? " The recording ended before those kernels ran." : ""),
        quality_.no_record());
    Add(Issue::kBeforeLaunch, figure::kNone,
        Operations(quality_.before_launch()) +
            "a start before the launch, as the GPU's clock is off. Durations are not affected.",
        quality_.before_launch());
    const int64_t graphs = facts_.Sum(&ProcessFacts::whole_graphs);
    Add(Issue::kWholeGraphs, figure::kTotals,
        Counted(graphs, "graph launch was", "graph launches were") +
            " traced whole, as one interval each. They count as compute, and their kernels are not "
            "known: for those, "
            "record " +
            (std::ranges::any_of(
                 index_.streams,
                 [](const IndexedStream& stream) { return IsCaptured(stream.process); })
                 ? "without --graphs whole."
                 : "with nsys profile --cuda-graph-trace=node."),
        graphs);
  }

  void AddUnplacedWork() {
    const RunFacts& run = facts_.run;
    const bool has_no_calls =
        quality_.no_launch() == operations_ &&
        Percent(budget_.idle_ns(), budget_.span_ns()) >= kIdleWorthExplainingPercent;
    Add(Issue::kNoLaunch,
        figure::If(Percent(facts_.Sum(&ProcessFacts::unplaced_ns),
                           facts_.Sum(&ProcessFacts::judged_ns)) >= kUnplacedPercent,
                   figure::kBricks),
        absl::StrCat(Operations(quality_.no_launch()),
                     "no launch on record, as when the recording began after the launch. Such work "
                     "counts in the totals, but in no brick (named range).",
                     has_no_calls ? " With no CUDA calls on record, the idle time cannot be "
                                    "explained, and may not be the host's fault."
                                  : ""),
        quality_.no_launch());
    Add(Issue::kUnplacedBackward, figure::kBricks,
        "Some backward work is outside the ranges around it, as several threads may have been "
        "waiting for it. Put the call in a range named `backward`.",
        run.unplaced_handoffs);
    Add(Issue::kFoldedNames, figure::kNone,
        "The ranges have too many different names, probably because these hold ids. The later ones "
        "are counted together as `(more bricks)`. The bricks inside them keep their names.",
        run.lost_names.folded_bricks);
    Add(Issue::kTooManyNames, figure::kBricks,
        "The run has too many bricks, or nests them too deeply, so some are counted as `(more "
        "bricks)`.",
        run.lost_names.bricks);
    Add(Issue::kTooManyNames, figure::kTotals,
        "The run has too many distinct kernels, so some are counted only by their kind.",
        run.lost_names.kernels);
  }

  void AddBudgetDoubts() {
    if (Percent(facts_.run.tensor_read_ns, report_.devices(0).span_ns()) > kLoggingPercent) {
      Add(Issue::kTensorLogging, figure::kIdle | figure::kSteps,
          absl::StrCat(
              "Reading ",
              Counted(report_.totals().tensor_count(), "logged tensor", "logged tensors"),
              " held the program for ", FormatDuration(facts_.run.tensor_read_ns),
              ", so its idle time and step times are not its own. Profile it without logging."));
    }
    if (operations_ < kFewestOperations) {
      Add(Issue::kTooLittle, figure::kVerdict,
          absl::StrCat("This is too little to judge: ",
                       Counted(operations_, "GPU operation", "GPU operations"), " with ",
                       FormatDuration(budget_.busy_ns()),
                       " of work. The shares describe only those."));
    }
    const int64_t unexplained_ns = facts_.Sum(&ProcessFacts::unexplained_ns);
    if (Percent(unexplained_ns, budget_.idle_ns()) >= kUnexplainedIdlePercent &&
        IsMuch(unexplained_ns, budget_.span_ns())) {
      Add(Issue::kSampled, figure::kIdle | figure::kTotals,
          absl::StrCat("The trace looks sampled or incomplete, so do not trust its idle time: ",
                       FormatDuration(unexplained_ns), " of the whole run's ",
                       FormatDuration(budget_.idle_ns()),
                       " is in long gaps before work that was already launched. Kernels are "
                       "missing, or the GPU was shared, or it waited for another GPU.",
                       LongestWait(report_, unexplained_ns)));
    }
    const Report::Steps& steps = report_.steps();
    const double steps_ns =
        static_cast<double>(steps.mean_ns()) *
        static_cast<double>(steps.count() - steps.untraced_count() - steps.incomplete_count());
    if (steps_ns >= kLongStepsNs && !report_.has_hang() &&
        100 * static_cast<double>(budget_.span_ns()) < kShortSpanPercent * steps_ns) {
      Add(Issue::kShortSpan, figure::kNone,
          absl::StrCat("The GPU's work spans only ", FormatDuration(budget_.span_ns()),
                       ", in steps of ", FormatDuration(steps.mean_ns()),
                       ". Nothing ran in the rest of them."));
    }
  }

  void AddEmptiness() {
    if (index_.is_live || operations_ > 0) return;
    const auto used_cuda = [](const IndexedStream& stream) {
      return stream.process.cupti_version() != 0;
    };
    if (index_.streams.empty() && quality_.complete()) {
      Add(Issue::kNoGpuWork, figure::kCompleteness,
          "Nothing was captured: no process started CUDA or called NVTX.");
    } else if (quality_.issues().empty() && std::ranges::any_of(index_.streams, used_cuda)) {
      Add(Issue::kNoGpuWork, figure::kCompleteness,
          "CUDA started, but no kernel, copy or memset ran.");
    }
  }

  const RunReader& run_;
  const RunIndex& index_;
  const Facts& facts_;
  const Report& report_;
  const Report::Device budget_;
  const int64_t operations_;
  Report::Quality quality_;
};

}  // namespace

Report::Quality JudgeQuality(const RunReader& run, const Facts& facts, const Report& report) {
  return RunJudge(run, facts, report).Judge();
}

}  // namespace brick
