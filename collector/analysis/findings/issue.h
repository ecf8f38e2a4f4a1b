// A reason to doubt a run, and the figures that it invalidates. docs/report.md explains both lists.
#pragma once

#include <absl/strings/string_view.h>

#include <array>
#include <cstdint>
#include <string>

#include "report.pb.h"

namespace brick {

// A set of the flags below.
using Figures = uint32_t;

namespace figure {

inline constexpr Figures kNone = 0;
// The run holds all work that the job meant to do.
inline constexpr Figures kCompleteness = 1 << 0;
inline constexpr Figures kTotals = 1 << 1;  // Counts, and sums of time.
inline constexpr Figures kShares = 1 << 2;  // Of GPU time, and so hotspots.
inline constexpr Figures kIdle = 1 << 3;
inline constexpr Figures kSteps = 1 << 4;   // Their times and rates.
inline constexpr Figures kBricks = 1 << 5;  // Which work is under which.
inline constexpr Figures kMemory = 1 << 6;
inline constexpr Figures kVerdict = 1 << 7;  // It falls with the shares and with idle time too.

// For events that are missing at unknown places. What is left still shows where GPU time goes.
inline constexpr Figures kOfLostEvents =
    kCompleteness | kTotals | kIdle | kSteps | kBricks | kMemory;

// In the order of the flags.
inline constexpr auto kNames = std::to_array<absl::string_view>(
    {"completeness", "totals", "shares", "idle", "steps", "bricks", "memory", "verdict"});

constexpr Figures If(bool condition, Figures figures) { return condition ? figures : kNone; }

}  // namespace figure

struct Issue {
  enum Code : uint8_t {
    kHang,
    kFailedWork,
    kUnreadableInput,
    kDamagedFile,
    kMissingBatches,
    kCutOff,
    kNoEnd,
    kRunning,
    kKilled,
    kDropped,
    kLostEvents,
    kPossiblyLostEvents,
    kLostRanges,
    kLostDetails,
    kMemoryGap,
    kClockStep,
    kImpossibleDuration,
    kNoRecord,
    kUntimed,
    kNoLaunch,
    kBeforeLaunch,
    kSampled,
    kHandover,
    kPause,
    kDutyCycle,
    kNeverStarted,
    kGraphLaunchesSuspect,
    kGraphLoopsSuspect,
    kLongTrace,
    kUnknownGraphNodes,
    kWholeGraphs,
    kUnplacedBackward,
    kFoldedNames,
    kTooManyNames,
    kTensorLogging,
    kTooLittle,
    kShortSpan,
    kNoGpuWork,
    kNoRanges,
    kTrimmed,
    kLeftOut,
    kMissingRanks,
    kPartialView,
  };
  static constexpr auto kCodeNames = std::to_array<absl::string_view>({"hang",
                                                                       "failed_work",
                                                                       "unreadable_input",
                                                                       "damaged_file",
                                                                       "missing_batches",
                                                                       "cut_off",
                                                                       "no_end",
                                                                       "running",
                                                                       "killed",
                                                                       "dropped",
                                                                       "lost_events",
                                                                       "possibly_lost_events",
                                                                       "lost_ranges",
                                                                       "lost_details",
                                                                       "memory_gap",
                                                                       "clock_step",
                                                                       "impossible_duration",
                                                                       "no_record",
                                                                       "untimed",
                                                                       "no_launch",
                                                                       "before_launch",
                                                                       "sampled",
                                                                       "handover",
                                                                       "pause",
                                                                       "duty_cycle",
                                                                       "never_started",
                                                                       "graph_launches_suspect",
                                                                       "graph_loops_suspect",
                                                                       "long_trace",
                                                                       "unknown_graph_nodes",
                                                                       "whole_graphs",
                                                                       "unplaced_backward",
                                                                       "folded_names",
                                                                       "too_many_names",
                                                                       "tensor_logging",
                                                                       "too_little",
                                                                       "short_span",
                                                                       "no_gpu_work",
                                                                       "no_ranges",
                                                                       "trimmed",
                                                                       "left_out",
                                                                       "missing_ranks",
                                                                       "partial_view"});
  static_assert(kCodeNames.size() == kPartialView + 1);

  Code code;
  Figures invalidates;
  std::string text;
  int64_t count = 1;
};

// Something that is missing or wrong changes the picture from a tenth of the whole on.
inline bool IsMuch(int64_t part, int64_t whole) { return part > 0 && part >= (whole - 1) / 10 + 1; }

void AddIssue(const Issue& issue, v1::Report::Quality& quality);

// The first issue with this code. Null if there is none.
const v1::Report::Issue* FindIssue(const v1::Report& report, Issue::Code code);

// The first issue that invalidates any of these figures. Null if they can all be trusted.
const v1::Report::Issue* Invalidating(const v1::Report& report, Figures figures);

}  // namespace brick
