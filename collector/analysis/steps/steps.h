// Finds the iterations of a run's main loop.
//
// Four detectors watch one pass over the run, through the interface in detector.h. Each proposes
// steps from its own evidence: ranges, graph launches, the optimizer's updates, or the order of the
// kernels. The rule in choice.h picks one proposal. Steps that no range marks get their work
// afterwards, in a long run by a second pass. Then all are measured, sorted into classes and
// checked for warm-up. Frameworks' names are in names/framework_names.cc, and the thresholds in
// thresholds.h.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "collector/analysis/join/columns.h"
#include "collector/analysis/names/vocabulary.h"
#include "collector/analysis/steps/launched_work.h"
#include "collector/analysis/steps/seams.h"

namespace brick {

// Work belongs to the step that is open at its launch, on any thread.
struct Step {
  // How well its range fits the name that was asked for. The best that occurs makes the steps.
  enum class Fit : uint8_t { kSibling, kWithoutDetails, kExact };

  bool Holds(int64_t time_ns) const { return start_ns <= time_ns && time_ns < end_ns; }
  // The end of its range and its work.
  int64_t finish_ns() const { return std::max(end_ns, done_ns); }
  int64_t counted_from_ns() const { return WrappingSub(finish_ns(), length_ns); }
  void Add(const WorkTimes& work, PassClue clue);

  int64_t start_ns = 0;
  int64_t end_ns = 0;
  int64_t thread = 0;
  int64_t begun_ns = INT64_MAX;  // When its first work started,
  int64_t done_ns = 0;           // and when its last ended.
  // From its start, or the end of the last one's work, to the end of it and its own work. A host
  // that runs ahead of the GPU then gets the GPU's pace.
  int64_t length_ns = 0;
  int64_t work_count = 0;
  // When a step of another name followed it, as `step[EXTEND]` may follow `step[DECODE]`. The time
  // from there to the next step is not between steps.
  int64_t until_ns = INT64_MAX;
  Fit fit = Fit::kExact;
  // No next step shows where an inferred step ends, and it is shorter than the one before.
  bool is_cut_short = false;
  // Its process is still running or was killed, and CUPTI may not have delivered all of its work.
  // Every later step then lacks work too.
  bool lacks_work = false;
  // In a part of a run: its range, or else its first work, is only context.
  bool is_context = false;
  bool is_warm_up = false;
  uint16_t kind = 0;  // Its place in Steps::classes.
  PassEvidence pass = {};
};

// One process's.
struct Steps {
  // The position of the one that holds the time.
  std::optional<size_t> At(int64_t time_ns) const;
  // The position of the one with this number.
  absl::StatusOr<size_t> Numbered(size_t number) const;
  // The number of steps before the first that lacks work.
  size_t CompleteCount() const;
  bool IsCutShort() const {
    return list.size() > 1 && list.back().is_cut_short && !list.back().lacks_work;
  }
  // The number of steps that statistics use: CompleteCount, less a last step that was cut short. If
  // every step lacks work, there is nothing better, so all are used.
  size_t WholeCount() const;
  // Of the whole steps that were not cut short, and after them of the untraced ones.
  std::vector<int64_t> Lengths() const;
  // These two take in the untraced steps. The second needs a step.
  int64_t Count() const { return std::ssize(list) + std::ssize(untraced); }
  Selection::Window Starts() const;
  void EraseContext();
  // The position after the last step of warm-up. 0 if no whole step follows that.
  size_t FirstSteady() const;
  // Gives the work to the step that holds its launch, and returns that step or null.
  Step* AddWork(const WorkTimes& work, PassClue clue);
  // Adds a step that so far spans only its first launch, and ends the one before at its start.
  void Append(const Step& launch);

  StepSource source = StepSource::kRanges;
  std::string name = {};        // Of the ranges.
  std::vector<Step> list = {};  // In order of time, with no overlap.
  // Those between the windows of a duty cycle. They have only times, so they count in the figures
  // of steps and in nothing else.
  std::vector<Step> untraced = {};
  std::optional<StepSeams> seams = {};  // Only in an epoch.
  std::vector<std::string> classes = {""};
  size_t first_number = 0;            // Above 0 if a flight recorder has deleted steps.
  int64_t next_start_ns = INT64_MAX;  // Of the first step after those that were selected.
  int64_t backlog_end_ns = 0;         // Of the work that was queued before the recording began.
  bool hold_most_work = true;
  bool has_open_end = false;  // Each ends where the next starts, so the last one's end is a guess.
  size_t warm_up_within = SIZE_MAX;  // No later step is warm-up. It saves a pass over the list.
  size_t latest = 0;                 // The position of the step that AddWork found last.
};

// Each process's `first_number`.
std::vector<size_t> FirstNumbers(const std::vector<Steps>& steps);

// Steps are the ranges called `name`, or if there are none, those that add details to it: `step`
// stands for `step[DECODE]`. With no name they are detected, unless the run stores them.
std::vector<Steps> FindSteps(const RunReader& run, const std::string& name = "");
// The same with a walk that selects all events, and gives the name. `others` read that walk too.
std::vector<Steps> FindSteps(Walk& walk, std::vector<ColumnReader*> others);

}  // namespace brick
