// The marks that brick adds to a run.
#pragma once

#include <absl/strings/string_view.h>

namespace brick {

// At the end of a pause. What a GPU did in the gap that holds it is unknown, so that is not idle.
inline constexpr absl::string_view kResumedMark = "(capture resumed)";

// A duty cycle's window ends, and the next begins. Between them, marks stand for the calls that
// show the pace of the steps: a graph's launch, and the end of a synchronization.
inline constexpr absl::string_view kRestMark = "(tracing rests)";
inline constexpr absl::string_view kWindowMark = "(tracing resumes)";
inline constexpr absl::string_view kUntracedReplayMark = "(untraced graph launch)";
inline constexpr absl::string_view kUntracedSyncMark = "(untraced sync)";

inline bool IsOfADutyCycle(absl::string_view mark) {
  return mark == kRestMark || mark == kWindowMark || mark == kUntracedReplayMark ||
         mark == kUntracedSyncMark;
}

}  // namespace brick
