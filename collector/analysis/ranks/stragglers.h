// The ranks whose own GPU or host takes longer than their peers'.
#pragma once

#include "collector/analysis/names/vocabulary.h"
#include "collector/analysis/ranks/peers.h"
#include "collector/analysis/ranks/ranks.h"

namespace brick {

// The report has the group of each process.
void AddStragglers(const SummarisedRun& run, const Peers& peers, RankTrust trust,
                   v1::Report& report);

// Adds a row with all but its name and its text. `suspects` are in order of rank.
v1::Report::Straggler& AddStraggler(Slowness kind, const std::vector<const RankLoad*>& suspects,
                                    double extra_ns, v1::Report& report);

// "12.3 ms a step".
std::string PerStep(const RankLoad& load, double ns);

}  // namespace brick
