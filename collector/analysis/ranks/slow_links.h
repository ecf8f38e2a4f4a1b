// The communicators whose transfers take longer than those of others, and the ranks behind that.
//
// A collective's kernel waits for the last rank and then transfers. So of N ranks' kernels in each
// call one has no wait, and the quickest Nth of all of them shows the link alone. That is compared
// among communicators that have as many ranks and send as much. All ranks of a slow one are equally
// slow, so the rank at fault is the one that several slow communicators have in common.
#pragma once

#include "collector/analysis/ranks/peers.h"

namespace brick {

void AddSlowLinks(const SummarisedRun& run, const std::vector<RankLoad>& loads, v1::Report& report);

}  // namespace brick
