#include "collector/analysis/replay/remedies.h"

#include <algorithm>
#include <array>

#include "collector/analysis/replay/edit.h"
#include "collector/base/order_statistics.h"

namespace brick::replay {
namespace {

using Fault = Remedy::Fault;

// A rank is named for a fault that costs it this much of a step more than it costs the better
// ranks,
constexpr double kNoticeablePercent = 5;
// if that is also this much of the fault. All kernels of a slower GPU take longer, so a fault of
// kernels must be nearly absent from the other ranks.
constexpr double kOwnPercentOnHost = 20;
constexpr double kOwnPercentOnGpu = 80;

constexpr auto kFixes = std::to_array<Remedy>({
    {"warm_up", RemoveStartUp, Fault::kOnHost,
     "the waits before work that runs for the first time are gone"},
    {"input_pipeline", PrefetchInput, Fault::kOnHost, "each batch is ready when it is asked for"},
    {"launch_bound", CaptureGraphs, Fault::kOnHost,
     "launches that follow each other are replayed as one graph"},
    {"between_graphs", PrepareAhead, Fault::kOnHost,
     "the host code around the graphs no longer holds up the GPU"},
    {"host_stall", RemoveStalls, Fault::kOnHost, "the host's stalls of over 1 ms are gone"},
    {"needless_syncs", RemoveSyncs, Fault::kOnHost, "only the last sync of a step remains"},
    {"steady_allocation", RemoveAllocations, Fault::kOnHost, "nothing is allocated or freed"},
    {"ping_pong_copies", KeepOnDevice, Fault::kOnGpu,
     "data that goes back and forth stays on the device"},
    {"pageable_copies", PinCopies, Fault::kOnGpu,
     "pageable copies are pinned, and uploads do not block"},
    {"synchronous_copies", OverlapCopies, Fault::kOnGpu,
     "copies run beside the kernels, on streams of their own"},
    {"exposed_copies", OverlapCopies, Fault::kOnGpu,
     "copies run beside the kernels, on streams of their own"},
    {"unified_memory", PrefetchPages, Fault::kOnGpu,
     "managed memory is prefetched, and nothing waits for a page fault"},
    {"device_copies", RemoveDeviceCopies, Fault::kOnGpu,
     "memsets and copies on the device are gone"},
    {"unfused_elementwise", FuseChains, Fault::kOnGpu,
     "each chain is one kernel, as long as its longest"},
    {"fusible_chain", ScaleListedKernels, Fault::kOnGpu,
     "the chains no longer write and read their intermediates"},
    {"unfused_norm", FuseNorms, Fault::kOnGpu, "each norm is one kernel, as long as its longest"},
    {"unfused_attention", FuseAttention, Fault::kOnGpu,
     "softmax and masking are fused into the matmuls"},
    {"layout_conversions", RemoveConversions, Fault::kOnGpu, "no tensor's layout is converted"},
    {"no_tensor_cores", UseTensorCores, Fault::kOnGpu,
     "tensor cores speed those kernels up by between 1.5 and the ratio of the GPU's two peaks"},
    {"misaligned_gemm", AlignMatrices, Fault::kOnGpu,
     "alignment makes those GEMMs 2 times as fast, or 4 times on a GPU such as the H100"},
    {"small_grid", FillDevice, Fault::kOnGpu, "small grids spread their work over all SMs"},
    {"small_blocks", FillWarps, Fault::kOnGpu, "small blocks fill their warps"},
    {"below_roof", ScaleListedKernels, Fault::kOnGpu,
     "the kernels that are far below their roof reach it"},
    {"uncoalesced", ScaleListedKernels, Fault::kOnGpu,
     "global requests touch only the sectors that they need"},
    {"bank_conflicts", ScaleListedKernels, Fault::kOnGpu, "shared requests have no bank conflicts"},
    {"exposed_communication", OverlapCollectives, Fault::kNone,
     "collectives run beside the compute that follows them"},
    {"late_rank", ArriveOnTime, Fault::kLateness, "the late rank keeps up with the others"},
    {"uneven_ranks", BalanceRanks, Fault::kLateness, "all ranks compute for their mean time"},
});

constexpr auto kScales = std::to_array<Remedy>({
    {"kernel", ScaleKernels, Fault::kNone, "kernels with this in their name"},
    {"brick", ScaleBricks, Fault::kNone, "the GPU work of bricks with this in their name"},
    {"category", ScaleCategory, Fault::kNone, "the GPU work of this category"},
    {"kind", ScaleKind, Fault::kNone, "the GPU work of this kind"},
    {"host", ScaleHost, Fault::kNone,
     "the host's time in ranges and CUDA calls with this in their name"},
});

const Remedy* Named(std::span<const Remedy> remedies, absl::string_view name) {
  const auto found =
      std::ranges::find_if(remedies, [&](const Remedy& remedy) { return name == remedy.name; });
  return found != remedies.end() ? &*found : nullptr;
}

// `excess_ns` is by rank.
Culprits StandingOut(const Graph& graph, const std::vector<int64_t>& excess_ns, int64_t step_ns) {
  std::vector<size_t> processes;
  const int64_t most_ns = std::ranges::max(excess_ns);
  for (size_t rank = 0; rank < excess_ns.size(); ++rank) {
    if (Percent(excess_ns[rank], step_ns) >= kNoticeablePercent)
      processes.push_back(graph.ranks[rank].process);
  }
  return {processes, most_ns};
}

Culprits FindLateRanks(const Graph& graph, int64_t step_ns) {
  std::vector<int64_t> late_ns;
  late_ns.reserve(graph.ranks.size());
  for (const Rank& rank : graph.ranks) late_ns.push_back(rank.late_ns);
  const int64_t usual_ns = PercentileOf(kBetterPercentile, late_ns);
  for (int64_t& ns : late_ns) ns -= usual_ns;
  // A rank may be late only because it has waited for a partner in a smaller group.
  std::vector<int64_t> own_ns = late_ns;
  for (size_t rank = 0; rank < own_ns.size(); ++rank) own_ns[rank] -= graph.ranks[rank].waiting_ns;
  Culprits culprits = StandingOut(graph, own_ns, step_ns);
  return culprits.processes.empty() ? StandingOut(graph, late_ns, step_ns) : culprits;
}

}  // namespace

const Remedy* Remedy::OfFinding(absl::string_view id) { return Named(kFixes, id); }
const Remedy* Remedy::OfScale(absl::string_view target) { return Named(kScales, target); }
std::span<const Remedy> Remedy::ForFindings() { return kFixes; }
std::span<const Remedy> Remedy::ForScales() { return kScales; }

bool Remedy::NeedsPtx() const { return apply == ScaleListedKernels; }

const Remedy& Remedy::FewerBytes() {
  static constexpr Remedy kRemedy{"exposed_copies", HalveCopies, Fault::kOnGpu,
                                  "the copies move half as many bytes"};
  return kRemedy;
}

bool Apply(const Change& change, Estimate estimate, Graph& graph) {
  Edit edit(change, estimate, graph);
  change.remedy->apply(edit);
  edit.Finish();
  return edit.has_changed();
}

Culprits FindCulprits(const Change& fix, const Graph& graph, int64_t step_ns) {
  const Remedy::Fault fault = fix.remedy->fault;
  if (graph.ranks.size() < 2 || fault == Fault::kNone) return {};
  if (fault == Fault::kLateness) return FindLateRanks(graph, step_ns);
  Graph fixed = graph;
  Apply(fix, Estimate::kLikely, fixed);
  std::vector<int64_t> removed_ns(graph.ranks.size());
  for (size_t id = 0; id < graph.tasks.size(); ++id)
    Merge(removed_ns[graph.tasks[id].rank], graph.tasks[id].ns - fixed.tasks[id].ns);
  const int64_t usual_ns = PercentileOf(kBetterPercentile, removed_ns);
  for (int64_t& ns : removed_ns) {
    const int64_t own_ns = WrappingSub(ns, usual_ns);
    ns = Percent(own_ns, ns) >= (fault == Fault::kOnHost ? kOwnPercentOnHost : kOwnPercentOnGpu)
             ? own_ns
             : 0;
  }
  return StandingOut(graph, removed_ns, step_ns);
}

}  // namespace brick::replay
