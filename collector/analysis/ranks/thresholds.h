// The limits by which ranks are compared, each with its reason.
#pragma once

#include <cstddef>

namespace brick::rank_limit {

// Peers. A distance is the share of two ranks' work that only one of them does.

// Ranks of one program differ by a step that a recording has cut, or by work that is done now and
// then. One layer in 40 is more than this.
inline constexpr double kSameWorkDistance = 0.02;
// Beyond this, a rank has another job, and not more of the same one.
inline constexpr double kOtherJobDistance = 0.5;
// Ranks that differ from this many times as many are an exception, and no role of their own.
inline constexpr size_t kMajorityFactor = 4;
// A communicator that carries less of a rank's bytes, such as one for a gradient's norm, may span
// the stages of a pipeline.
inline constexpr double kMainCommunicatorShare = 0.1;
// The same beside its sends, which with many microbatches are far more than its gradients.
inline constexpr double kMainShareOfSends = 0.001;

// Stragglers.

// Of a step. As for findings, less is not worth a change.
inline constexpr double kLeastExtraShare = 0.05;
// The slowest of 10,000 equal ranks is about four deviations from their median by chance, and a
// host's delays have a longer tail than that assumes.
inline constexpr double kDeviations = 6;
// Fewer values have no deviation to go by.
inline constexpr size_t kFewestForADeviation = 5;
// Ranks whose steps differ by more do not wait for each other, as the replicas of a server do not.
inline constexpr double kSamePaceShare = 0.1;
// With this many steps, a rank's longest stall is taken for an accident. It is a slow step instead.
inline constexpr double kFewestStepsForAnAccident = 3;

// Links.

// Sizes that are compared differ by up to a fifth, and routes through a healthy network by as much.
inline constexpr double kSlowLinkFactor = 1.5;
inline constexpr size_t kFewestCalls = 3;

}  // namespace brick::rank_limit
