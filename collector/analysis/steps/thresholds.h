// Every threshold by which steps, warm-up and layers are judged, each with its reason.
#pragma once

#include <cstddef>
#include <cstdint>

namespace brick::threshold {

// Ranges.

// Ranges that hold less of the GPU time launched among them mark a part of a step, as an
// optimizer's do.
inline constexpr double kWholeStepPercent = 80;

// Graph launches.

// A graph that is this many times shorter than the busiest one only assists a step.
inline constexpr int64_t kAssistantGraphFactor = 4;
// A graph that is replayed this often in a row is a phase of the loop, and no part of a step.
inline constexpr size_t kReplaysOfAPhase = 32;

// The optimizer's updates.

// The first step is measured by the second.
inline constexpr size_t kFewestUpdates = 2;
// A GAN's step has two updates, or six.
inline constexpr size_t kMostUpdatesOfAStep = 8;
// An update that follows this many times the usual launches has an evaluation before its step.
inline constexpr size_t kLongestEvenStep = 2;

// The order of kernels.

// A step that is less above the median than this has nothing to explain.
inline constexpr double kSlowStepPercent = 2;
// A wait between steps stands out if it is longer than a step, and this many times the usual one.
inline constexpr int64_t kUnusualWaitFactor = 3;
// A lasting change is of at least this much, and has at least so many steps on either side.
inline constexpr double kLevelChangePercent = 5;
inline constexpr size_t kStepsOfALevel = 10;

// Two equal stretches may be chance, or a forward pass and its recomputation.
inline constexpr size_t kFewestRepeats = 3;
// A shorter exact repeat is an inner loop, and not the program's main one.
inline constexpr size_t kRepeatCoveragePercent = 70;
// Steps that vary have other evidence, so they may leave more kernels to a set-up.
inline constexpr size_t kAnchoredCoveragePercent = 50;
// A step runs this share of its neighbour's kernels. Growing shapes change only the variants of
// matmuls and attention, whereas a forward and a backward pass have under half in common.
inline constexpr size_t kAlikePercent = 75;
// The share of a step's kernels that follow the same kernel in its neighbour. Each variant that
// changes breaks two such pairs.
inline constexpr size_t kSameOrderPercent = 50;
// The share of steps that must be like a neighbour. The rest may be prefills or evaluations.
inline constexpr size_t kRegularPercent = 66;
// How many times a usual step's kernels a first step may launch. An optimizer makes two states for
// each of its parameters, with a kernel each.
inline constexpr size_t kLongestFirstStep = 4;

// Something that happens once in this many iterations, such as output, does not make them one step.
// A step has fewer stages than this.
inline constexpr size_t kFewestStepsBetweenExtras = 8;
// The kernels that prepare an output, such as a norm's two passes.
inline constexpr size_t kMostKernelsOfAnOutput = 2;

// Layers.

// Two kinds of layer that alternate, such as sliding and full attention, differ in a few kernels.
inline constexpr size_t kEqualLayersPercent = 90;
// The ratio of the longest layer to the shortest: a dense one among sparse ones has fewer kernels.
inline constexpr size_t kMostUnevenLayers = 2;
// An Inception block has ten.
inline constexpr size_t kMostConvolutionsOfALayer = 12;
// A decoder's layer attends to itself and to the encoder.
inline constexpr size_t kMostAttentionsOfALayer = 2;

// Warm-up.

// A step is slow if it exceeds the median by this share, and by this many median deviations, so
// that a noisy run has no warm-up by chance.
inline constexpr double kSlowShare = 0.25;
inline constexpr double kSlowDeviations = 5;
// The share of a slow step's excess that one-time work must explain. The rest may be host code that
// runs for the first time, which leaves no trace.
inline constexpr double kExplainedShare = 0.25;
// The ordinary steps that may lie between two of warm-up. torch.compile compiles in the first step,
// and captures a graph or compiles again in the third or fourth.
inline constexpr size_t kMostStepsWithinWarmUp = 3;
// A delay that this share of the later steps have too does not happen only once.
inline constexpr double kRecurringShare = 0.1;

}  // namespace brick::threshold
