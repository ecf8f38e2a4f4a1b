// A run by step and by minute, in a form that every later version reads (proto/history.proto).
//
// A Summary answers any question of a report, and only to the version that made it. A History
// answers few, and lasts. A flight recorder stores one for each few files of events before it
// deletes them, so a recorder's whole past is those, and one more for the files since.
#pragma once

#include <vector>

#include "collector/analysis/steps/steps.h"
#include "history.pb.h"

namespace brick {

inline constexpr int64_t kMinuteNs = 60'000'000'000;

// Of what the run's stored histories lack, without incidents. If the run `may_go_on`, a running
// process's last steps are left for a later one, since their work may be missing.
v1::History MeasureHistory(const RunReader& run, const std::vector<Steps>& steps, bool may_go_on);

// Empty if it cannot be read.
v1::History ReadHistory(const RunReader& run, const IndexedHistory& stored);

}  // namespace brick
