#include "collector/analysis/findings/process_issues.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "collector/analysis/summary/rows/process_rows.h"
#include "collector/base/figures.h"
#include "collector/trace/model/problems.h"

namespace brick {
namespace {

// CUPTI is flushed ten times a second.
constexpr int64_t kLongSilenceNs = 2'000'000'000;

// The latest launches of a process that is still launching have no records yet, which is no loss.
// A live view goes only by the relay's count of unanswered launches, which allows for a deep queue.
bool IsStillLaunching(const RunIndex& index, const IndexedStream& stream) {
  const v1::Progress& progress = stream.progress;
  return index.open_inputs.contains(stream.input) &&
         progress.state() == v1::Progress::STATE_RUNNING &&
         progress.unanswered_launches() + progress.unanswered_graph_launches() == 0 &&
         (index.is_live ||
          WrappingSub(progress.realtime_ns(), progress.last_launch_ns()) < kLongSilenceNs);
}

constexpr absl::string_view kLoadEarlier =
    "start it with `brickctl run --`, or with LD_PRELOAD=libbrick.so";
constexpr absl::string_view kTakeover =
    "a profiler inside the program took CUPTI's buffers through calls that brick cannot see: "
    "start that profiler after CUDA, or run without it";

std::string SizeOfStep(int64_t step_ns) {
  return absl::StrCat(step_ns > 0 ? "forward" : "back", " by ",
                      FormatDuration(step_ns > 0 ? step_ns : WrappingSub(0, step_ns)));
}

// The texts go on from the process's name and a colon.
class ProcessJudge {
 public:
  ProcessJudge(const RunIndex& index, size_t position, const Facts& facts, bool run_has_work,
               int64_t span_ns)
      : index_(index),
        stream_(index.streams[position]),
        process_(stream_.process),
        progress_(stream_.progress),
        facts_(facts.processes[position]),
        is_helper_(process_.cupti_version() == 0 && facts_.work == 0 && run_has_work),
        span_ns_(span_ns) {}

  std::vector<Issue> Judge() && {
    AddProblems();
    AddEnd();
    AddOverruns();
    if (!IsCaptured(process_)) return std::move(issues_);
    AddDrops();
    AddClockSteps();
    AddSilence();
    AddPauses();
    AddCuptiDefects();
    AddAbsences();
    return std::move(issues_);
  }

 private:
  void Add(Issue::Code code, Figures invalidates, std::string text, int64_t count = 1) {
    issues_.push_back({code, invalidates, std::move(text), count});
  }

  void AddProblems() {
    for (Problem& problem : ProblemsOf(process_)) {
      std::string& text = problem.text;
      if (problem.loss == v1::Process::LOSS_DETAILS) {
        Add(Issue::kLostDetails, figure::kNone, text);
      } else if (problem.loss == v1::Process::LOSS_RANGES) {
        Add(Issue::kLostRanges, figure::kBricks, text);
      } else if (problem.loss == v1::Process::LOSS_ALLOCATIONS) {
        Add(Issue::kMemoryGap, figure::kMemory, text);
      } else if (problem.loss == v1::Process::LOSS_PERHAPS_EVENTS) {
        // Launches and work that lack each other show that the tool's doubt is right.
        Add(Issue::kPossiblyLostEvents,
            figure::kCompleteness | figure::kTotals |
                figure::If(facts_.no_record + facts_.no_launch > 0, figure::kOfLostEvents),
            text);
      } else {
        lacks_events_ = true;
        Add(Issue::kLostEvents, figure::kOfLostEvents, text);
      }
    }
  }

  // What is on record of a capture is right up to its end. A helper, such as a loader's worker that
  // leaves by _exit, has no GPU work to lose. An import that broke off lacks its later events,
  // which for PyTorch are the kernels.
  void AddEnd() {
    const Figures figures = !IsCaptured(process_) ? figure::kOfLostEvents
                                                  : figure::If(!is_helper_, figure::kCompleteness);
    if (progress_.state() == v1::Progress::STATE_RUNNING && !index_.is_live && !index_.is_excerpt &&
        !(index_.lacks_end && index_.open_inputs.contains(stream_.input))) {
      Add(Issue::kNoEnd, figures,
          "it has no end in the file: it is still running, or its last events were lost");
    } else if (progress_.state() == v1::Progress::STATE_VANISHED && IsCaptured(process_)) {
      Add(Issue::kKilled, figures,
          absl::StrCat("it was killed, or called _exit or exec",
                       process_.cupti_version() != 0
                           ? ", so GPU work that CUPTI had not delivered is missing"
                           : ""));
    }
  }

  void AddOverruns() {
    const Overruns& overruns = facts_.overruns;
    if (!overruns.longest.value) return;
    const auto& [longest_ns, longest_name] = *overruns.longest.value;
    Add(Issue::kImpossibleDuration,
        figure::kTotals | figure::If(IsMuch(overruns.excess.gpu_ns, span_ns_),
                                     figure::kShares | figure::kIdle | figure::kSteps),
        absl::StrCat(Counted(overruns.excess.count, "GPU operation has", "GPU operations have"),
                     " an impossible duration, such as one that overruns later kernels of its "
                     "stream. The longest is ",
                     FormatDuration(longest_ns), ", of ", longest_name,
                     ". Leave it out with --from or --to"),
        overruns.excess.count);
  }

  void AddDrops() {
    if (progress_.loss_cause().empty()) return;
    const auto count = static_cast<int64_t>(progress_.dropped_work() + progress_.dropped_host());
    Add(Issue::kDropped, figure::kOfLostEvents,
        absl::StrCat(count, count == 1 ? " event was" : " events were", " dropped (",
                     progress_.dropped_work(),
                     " on the GPU), so the totals are too low: ", progress_.loss_cause()),
        count);
  }

  void AddClockSteps() {
    constexpr Figures kTimes = figure::kTotals | figure::kIdle | figure::kSteps;
    if (progress_.clock_step_ns() != 0) {
      Add(Issue::kClockStep, kTimes,
          absl::StrCat("its wall clock was set ", SizeOfStep(progress_.clock_step_ns()),
                       ", so times across that moment are wrong. The counts are right"));
    }
    if (progress_.clock_steps().empty()) return;
    const auto size_of = [](const v1::ClockStep& step) {
      return std::abs(static_cast<double>(step.step_ns()));
    };
    double doubtful_ns = 0;
    for (const v1::ClockStep& step : progress_.clock_steps()) {
      if (!IsUnambiguous(step)) doubtful_ns += size_of(step);
    }
    // `diff` takes a change of 1% for real.
    const bool matters = 100 * doubtful_ns > static_cast<double>(span_ns_);
    Add(Issue::kClockStep, figure::If(matters, kTimes),
        absl::StrCat(
            "its wall clock was set ",
            SizeOfStep(std::ranges::max(progress_.clock_steps(), {}, size_of).step_ns()),
            ". The times have been corrected",
            doubtful_ns > 0
                ? ", but the step was too small to tell on which side the events near it lie"
                : ""),
        progress_.clock_steps_size());
  }

  // CUPTI has stopped delivering, and no other issue explains that.
  void AddSilence() {
    // A graph may be empty, so a few without work count only after others that had some.
    constexpr int64_t kManyGraphs = 8;
    const int64_t kernels = UnansweredLaunches(index_, stream_, facts_);
    const auto told_graphs =
        static_cast<int64_t>(index_.is_live ? progress_.unanswered_graph_launches() : 0);
    const int64_t graphs = std::max(facts_.unanswered_end.graphs, told_graphs);
    const bool has_exited = progress_.state() == v1::Progress::STATE_EXITED;
    const bool is_overdue = has_exited || facts_.unanswered_end.duration_ns >= kLongSilenceNs ||
                            (index_.is_live && progress_.state() == v1::Progress::STATE_RUNNING);
    if (!is_overdue || IsStillLaunching(index_, stream_) || lacks_events_ ||
        stream_.missing_batches > 0)
      return;
    // Drops explain as many missing kernels as there were drops, and no more.
    const auto drops =
        static_cast<int64_t>(progress_.dropped_work() + progress_.dropped_by_cupti());
    const int64_t mean_work =
        facts_.graph_work / std::max<int64_t>(facts_.graph_launches - graphs, 1);
    if (kernels > drops) {
      Add(Issue::kNoRecord,
          figure::kCompleteness | figure::kTotals |
              figure::If(IsMuch(kernels, facts_.work), figure::kOfLostEvents),
          has_exited
              ? absl::StrCat("CUPTI stopped delivering kernel records. Most likely ", kTakeover)
              : absl::StrCat("CUPTI delivered no kernel records for its last launches. Either a "
                             "kernel did not finish, or ",
                             kTakeover),
          kernels);
    } else if (graphs >= (has_exited && facts_.graph_work > 0 ? 1 : kManyGraphs) &&
               drops / std::max<int64_t>(mean_work, 1) < graphs &&
               !process_.graph_launches_are_suspect()) {
      Add(Issue::kNoRecord,
          figure::kTotals |
              figure::If(IsMuch(graphs, facts_.graph_launches), figure::kOfLostEvents),
          absl::StrCat(graphs, graphs == 1 ? " graph launch has" : " graph launches have",
                       " no work on record. Unless the graphs are empty",
                       drops > 0 ? ", or their work was dropped" : "",
                       has_exited ? "" : ", or a kernel did not finish", ", ", kTakeover),
          graphs);
    }
  }

  void AddPauses() {
    if (const auto gaps = static_cast<int64_t>(progress_.handovers()); gaps > 0) {
      const int64_t since_ns = progress_.handed_over_since_ns();
      const int64_t open_ns = since_ns != 0 ? WrappingSub(progress_.realtime_ns(), since_ns) : 0;
      Add(Issue::kHandover, figure::kMemory | figure::If(since_ns != 0, figure::kCompleteness),
          absl::StrCat("capture paused for the program's own profiler, such as torch.profiler, so "
                       "the run has ",
                       Counted(gaps, "gap", "gaps"), " of ",
                       FormatDuration(WrappingAdd(progress_.handed_over_ns(), open_ns)), " in all",
                       since_ns != 0 ? ", and that profiler still had CUPTI at its end" : ""),
          gaps);
    }
    if (facts_.paused_ns.value > 0) {
      Add(Issue::kPause, figure::kSteps,
          absl::StrCat("capture was paused, and ", FormatDuration(facts_.paused_ns.value),
                       " between two steps may hide others"));
    }
    if (process_.always_paused()) {
      Add(Issue::kNeverStarted, figure::If(!is_helper_, figure::kCompleteness),
          "nothing was recorded: BRICK_START is paused, and neither cudaProfilerStart nor "
          "`brickctl start` resumed it");
    }
    if (!process_.follows_memory() && process_.cupti_version() != 0 &&
        (process_.has_paused() || index_.is_trimmed)) {
      Add(Issue::kMemoryGap, figure::kMemory,
          absl::StrCat(
              "an older brick recorded it, so its memory figures leave out what it allocated ",
              process_.has_paused() ? "and freed while paused" : "in the deleted start"));
    }
  }

  // From NVIDIA's release notes. inject/capture/cupti/cupti_defects.h has those that capture
  // avoids.
  void AddCuptiDefects() {
    constexpr uint32_t kFirstWithSteadyCost = 130401;
    // NVIDIA does not say how fast the cost grows. A run of this length is no longer a short test.
    constexpr int64_t kLongTracingNs = 3'600'000'000'000;
    if (process_.graph_launches_are_suspect()) {
      Add(Issue::kGraphLaunchesSuspect, figure::kBricks | figure::kSteps | figure::kIdle,
          "it launched graphs after a pause, which CUPTI before 13.1 Update 1 may join to the "
          "wrong calls. The totals are right, but the bricks, steps and idle causes of that work "
          "may not be");
    }
    if (process_.graph_loops_are_suspect()) {
      Add(Issue::kGraphLoopsSuspect, figure::kTotals | figure::kIdle,
          "tracing restarted after it built a graph with conditional nodes. CUPTI 13.0 then "
          "records a loop's body once for each launch, so those kernels' counts and times may be "
          "too low");
    }
    if (process_.cupti_version() != 0 && process_.cupti_version() < kFirstWithSteadyCost &&
        process_.start_ns() != 0 &&
        WrappingSub(progress_.alive_ns(), process_.start_ns()) >= kLongTracingNs) {
      Add(Issue::kLongTrace, figure::kNone,
          "it ran for over an hour with a CUPTI before 13.4 Update 1, whose CPU use keeps growing. "
          "Late host times and idle time may be too high");
    }
  }

  void AddAbsences() {
    if (const auto count = static_cast<int64_t>(progress_.unknown_graph_work()); count > 0) {
      Add(Issue::kUnknownGraphNodes, figure::kBricks,
          absl::StrCat(count,
                       " replayed operations are of graph nodes that were not seen, and are under "
                       "their launch's brick only"),
          count);
    }
    if (process_.some_devices_only() && facts_.work == 0)
      Add(Issue::kNoGpuWork, figure::kNone, "nothing ran on the devices in BRICK_DEVICES");
    if (process_.cuda_attached_late() && process_.cupti_version() == 0 && !lacks_events_) {
      Add(Issue::kNoGpuWork, figure::kNone,
          absl::StrCat("no GPU work was recorded. If it has some, it started CUDA before NVTX "
                       "loaded brick: ",
                       kLoadEarlier));
    }
    if (facts_.ranges > 0 || facts_.work == 0) return;
    if (process_.nvtx_attached_late()) {
      Add(Issue::kNoRanges, figure::kNone,
          absl::StrCat("no NVTX ranges were recorded. If it has some, it used NVTX before CUDA "
                       "loaded brick: ",
                       kLoadEarlier));
    }
    if (IsPython(process_.command()) && !process_.has_paused()) {
      Add(Issue::kNoRanges, figure::kNone,
          "it has no ranges, and so no bricks. If it uses PyTorch, start it with `brickctl run "
          "--python --`");
    }
  }

  const RunIndex& index_;
  const IndexedStream& stream_;
  const v1::Process& process_;
  const v1::Progress& progress_;
  const ProcessFacts& facts_;
  const bool is_helper_;  // It has not started CUDA, and another process has work.
  const int64_t span_ns_;
  bool lacks_events_ = false;
  std::vector<Issue> issues_;
};

std::string SubjectOf(const RunReader& run, const IndexedStream& stream) {
  const v1::Process& process = stream.process;
  if (!IsCaptured(process)) return run.names().size() > 1 ? run.names()[stream.input] : "The trace";
  return process.pid() == 0 ? "A process"
                            : absl::StrCat(process.command(), " (pid ", process.pid(), ")");
}

}  // namespace

int64_t UnansweredLaunches(const RunIndex& index, const IndexedStream& stream,
                           const ProcessFacts& facts) {
  const int64_t pending = IsStillLaunching(index, stream)
                              ? facts.unanswered_end.launches - facts.unanswered_end.graphs
                              : 0;
  return std::max(facts.no_record - pending,
                  static_cast<int64_t>(index.is_live ? stream.progress.unanswered_launches() : 0));
}

std::string SomeOf(std::vector<std::string> names, size_t most) {
  if (const size_t count = names.size(); count > most) {
    names.resize(most);
    names.back() = absl::StrCat("and ", count - most + 1, " more");
  }
  return absl::StrJoin(names, ", ");
}

std::vector<Issue> IssuesOfProcesses(const RunReader& run, const Facts& facts, int64_t span_ns) {
  constexpr size_t kMaxNamed = 4;
  const bool has_work = facts.Sum(&ProcessFacts::work) > 0;
  std::vector<Issue> issues;
  std::vector<std::vector<std::string>> subjects;  // By issue.
  std::map<std::pair<Issue::Code, std::string>, size_t> places;
  for (size_t i = 0; i < facts.processes.size(); ++i) {
    const std::string subject = SubjectOf(run, run.index().streams[i]);
    for (const Issue& issue : ProcessJudge(run.index(), i, facts, has_work, span_ns).Judge()) {
      const auto [entry, added] = places.try_emplace({issue.code, issue.text}, issues.size());
      if (added) {
        issues.push_back(issue);
        subjects.push_back({subject});
        continue;
      }
      issues[entry->second].invalidates |= issue.invalidates;
      issues[entry->second].count = WrappingAdd(issues[entry->second].count, issue.count);
      if (subjects[entry->second].back() != subject) subjects[entry->second].push_back(subject);
    }
  }
  for (size_t i = 0; i < issues.size(); ++i)
    issues[i].text = absl::StrCat(SomeOf(subjects[i], kMaxNamed), ": ", issues[i].text, ".");
  return issues;
}

}  // namespace brick
