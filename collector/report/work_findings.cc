// The findings about what a GPU does.
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <algorithm>

#include "collector/analysis/brick_rules.h"
#include "collector/analysis/figures.h"
#include "collector/analysis/utf8.h"
#include "collector/report/finding.h"
#include "collector/report/hotspots.h"

namespace brick {
namespace {

constexpr int64_t kFewestRoundTrips = 2;
// A fused norm is one kernel, and its backward pass two or three.
constexpr double kKernelsOfAnUnfusedNorm = 4;
constexpr double kUnevenPercent = 20;

std::string OfGpuTime(const Case& run, int64_t ns) {
  return absl::StrFormat("%s (%.0f%% of GPU time)", FormatDuration(ns),
                         Percent(ns, SummedGpuNs(run.report)));
}

// Without bricks, the kernels are the best that can be named.
std::string PlacesOf(const Case& run, const Suspects& suspects) {
  const std::vector<Place> places = suspects.Places(run.walk);
  return ListPlaces(places.empty() ? suspects.Kernels(run.walk) : places);
}

std::string Longest(const Case& run, const Suspects& suspects) {
  const std::vector<Place> kernels = suspects.Kernels(run.walk);
  return kernels.empty() ? "" : kernels.front().name;
}

std::string NameOfProcess(const v1::Report::Process& process) {
  if (process.has_rank()) return absl::StrCat("rank ", process.rank());
  return process.has_file() && !process.has_pid() ? process.file()
                                                  : absl::StrCat("pid ", process.pid());
}

}  // namespace

// One finding, as the three ways of copying badly mostly come together.
Found FindCopies(const Case& run) {
  const Patterns& patterns = run.patterns;
  const Tally& copies = patterns.host_copies.total();
  if (copies.gpu_ns == 0) return std::nullopt;
  int64_t exposed_ns = std::min(copies.gpu_ns, SummedBudget(run.report).transfer_ns());
  const int64_t hidden_ns = WrappingSub(copies.gpu_ns, exposed_ns);
  for (const v1::Report::Idle& row : run.report.idle()) {
    if (row.cause() == "copy")
      exposed_ns = WrappingAdd(exposed_ns, WrappingSub(row.ns(), row.warm_up_ns()));
  }
  const bool goes_back = patterns.round_trips.count >= kFewestRoundTrips;
  const bool is_pageable = Percent(patterns.pageable_copies.gpu_ns, copies.gpu_ns) > 50;
  const bool blocks = Percent(patterns.blocking_copies.gpu_ns, copies.gpu_ns) > 50;
  std::string evidence = absl::StrFormat(
      "%s %scopies between host and device move %s at %.1f GB/s, and hold up the GPU for %s.",
      is_pageable ? "Pageable" : "Pinned", blocks ? "synchronous " : "",
      FormatBytes(patterns.host_copy_bytes),
      static_cast<double>(patterns.host_copy_bytes) / static_cast<double>(copies.gpu_ns),
      run.Cost(exposed_ns));
  if (goes_back)
    absl::StrAppend(&evidence, " Data goes back and forth: ", patterns.round_trips.count,
                    " uploads have the size of a download just before.");
  std::string place = ListPlaces(patterns.host_copies.Places(run.walk));
  if (goes_back)
    return Finding{"ping_pong_copies", exposed_ns, evidence, place,
                   "Keep the data on the device between kernels, and copy only inputs and results, "
                   "from pinned memory."};
  if (is_pageable)
    return Finding{"pageable_copies", exposed_ns, evidence, place,
                   "Keep the data on the device, or use pinned memory (cudaMallocHost, "
                   "pin_memory=True) and cudaMemcpyAsync on a stream of its own."};
  const int64_t compute_ns = SummedBudget(run.report).compute_ns();
  if (blocks && compute_ns >= exposed_ns / 2)
    return Finding{"synchronous_copies", exposed_ns, evidence, place,
                   "Use cudaMemcpyAsync on a stream of its own, so that copies overlap kernels."};
  absl::StrAppend(&evidence, hidden_ns > 0 ? " Only " + FormatDuration(hidden_ns) : " None",
                  " of that time overlaps the ", FormatDuration(compute_ns), " of kernels.");
  return Finding{blocks ? "synchronous_copies" : "exposed_copies", exposed_ns, evidence, place,
                 compute_ns < exposed_ns / 2
                     ? absl::StrFormat("Keep the data resident on the device, or shrink it: "
                                       "overlap with asynchronous copies could save only %.0f%%.",
                                       Percent(compute_ns, run.span_ns))
                     : "Copy on a stream of its own, ahead of the kernels that need the data."};
}

Found FindLayoutConversions(const Case& run) {
  const Suspects& conversions = run.patterns.layout_conversions;
  return Finding{
      "layout_conversions", conversions.total().gpu_ns,
      absl::StrCat("Tensors are converted between NCHW and NHWC around convolutions, which takes ",
                   OfGpuTime(run, conversions.total().gpu_ns), "."),
      PlacesOf(run, conversions),
      "Keep the model and its inputs in NHWC (memory_format=torch.channels_last)."};
}

Found FindUnfusedChains(const Case& run) {
  const Tally& total = run.patterns.chains.total();
  return Finding{
      "unfused_elementwise", total.gpu_ns,
      absl::StrCat(FormatCount(total.count),
                   " unfused elementwise kernels and reductions run back to back, and take ",
                   OfGpuTime(run, total.gpu_ns), "."),
      PlacesOf(run, run.patterns.chains),
      "Fuse the chains of elementwise kernels, with torch.compile or by hand."};
}

Found FindUnfusedNorms(const Case& run) {
  struct Norm {
    int64_t calls = 0;
    Tally kernels;
  };
  std::map<std::string, Norm> norms;
  std::map<std::string, bool> is_norm;
  for (const v1::Report::Brick& brick : run.report.bricks()) {
    const auto outermost = std::ranges::find_if(brick.path(), [&](const std::string& name) {
      const auto [entry, added] = is_norm.try_emplace(name);
      if (added) entry->second = PartNamedBy(name) == Category::kNorm;
      return entry->second;
    });
    if (outermost == brick.path().end()) continue;
    Norm& norm = norms[WithoutIndexes(*outermost)];
    if (std::next(outermost) == brick.path().end()) norm.calls += brick.count();
    for (const v1::Report::BrickKernel& kernel : brick.kernels())
      norm.kernels += {kernel.count(), kernel.gpu_ns()};
  }
  Norm all;
  std::map<std::string, int64_t> places;
  for (const auto& [name, norm] : norms) {
    if (norm.calls == 0 || static_cast<double>(norm.kernels.count) <
                               kKernelsOfAnUnfusedNorm * static_cast<double>(norm.calls))
      continue;
    all.calls += norm.calls;
    all.kernels += norm.kernels;
    places[name] = norm.kernels.gpu_ns;
  }
  if (all.calls == 0) return std::nullopt;
  return Finding{
      "unfused_norm", all.kernels.gpu_ns,
      absl::StrCat("Unfused norms launch ", all.kernels.count / all.calls,
                   " kernels a call, and take ", OfGpuTime(run, all.kernels.gpu_ns), "."),
      ListPlaces(Ranked(places)),
      "Use a fused norm kernel (torch.nn.RMSNorm or LayerNorm, or torch.compile)."};
}

Found FindUnfusedAttention(const Case& run) {
  const int64_t ns = run.patterns.attention.total().gpu_ns;
  return Finding{
      "unfused_attention", ns,
      absl::StrCat("Attention is unfused: the softmax and masking between its two matmuls take ",
                   OfGpuTime(run, ns), "."),
      PlacesOf(run, run.patterns.attention),
      "Use a fused attention kernel (scaled_dot_product_attention, FlashAttention)."};
}

Found FindPlainMath(const Case& run) {
  const Suspects& math = run.patterns.plain_math;
  return Finding{
      "no_tensor_cores", math.total().gpu_ns,
      absl::StrCat("GEMMs and convolutions that do not use the tensor cores, such as ",
                   Longest(run, math), ", take ", OfGpuTime(run, math.total().gpu_ns), "."),
      PlacesOf(run, math),
      "Use mixed precision (FP16 or BF16 instead of FP32), or allow TF32 on Ampere and later "
      "GPUs."};
}

Found FindMisaligned(const Case& run) {
  const Suspects& math = run.patterns.misaligned;
  return Finding{
      "misaligned_gemm", math.total().gpu_ns,
      absl::StrCat("GEMMs that fall back to unaligned kernels, such as ", Longest(run, math),
                   ", take ", OfGpuTime(run, math.total().gpu_ns), "."),
      PlacesOf(run, math), "Pad the matrices' dimensions to multiples of 8."};
}

Found FindSmallGrids(const Case& run) {
  const auto& kernels = run.patterns.small_grid_kernels;
  const auto worst = std::ranges::max_element(kernels, {}, [](const auto& entry) {
    return std::pair(entry.second.unused_ns, entry.first);
  });
  if (worst == kernels.end()) return std::nullopt;
  const Patterns::SmallGrid& grid = worst->second;
  // Kernels that run side by side fill the device together.
  const double alone = std::min(
      1.0, Percent(SummedBudget(run.report).compute_ns(), run.report.totals().kernel_ns()) / 100);
  if (alone <= 0.5) return std::nullopt;
  return Finding{
      "small_grid",
      static_cast<int64_t>(alone * static_cast<double>(run.patterns.small_grids.total().gpu_ns)),
      absl::StrCat("Grids are too small for the device: ",
                   ValidUtf8(run.walk.kernels().short_name(worst->first)), " has ",
                   Counted(grid.blocks, "block", "blocks"), " for ", grid.sm_count,
                   " SMs, and takes ", FormatDuration(grid.tally.gpu_ns / grid.tally.count),
                   " a call."),
      PlacesOf(run, run.patterns.small_grids),
      "Split the kernel's work into at least as many blocks as there are SMs, or batch the "
      "launches."};
}

Found FindExposedCommunication(const Case& run) {
  const Suspects& collectives = run.patterns.collectives;
  const int64_t exposed_ns =
      std::min(collectives.total().gpu_ns, SummedBudget(run.report).communication_ns());
  return Finding{
      "exposed_communication", exposed_ns,
      absl::StrCat("Communication takes ", FormatDuration(collectives.total().gpu_ns), ", mostly ",
                   Longest(run, collectives), ". It is exposed, with no compute beside it, for ",
                   run.Cost(exposed_ns), "."),
      ListPlaces(collectives.Places(run.walk)),
      "Overlap communication with compute, or send less. It includes waiting for other ranks, so "
      "check that they are balanced."};
}

// A collective ends on all ranks together, so the rank that arrives last spends least time in it.
// That needs every rank's collectives on record. Without them, only their loads can be compared.
Found FindLateRank(const Case& run) {
  std::vector<int> ranks;
  for (int i = 0; i < run.report.processes_size(); ++i) {
    if (run.report.processes(i).communication_ns() > 0) ranks.push_back(i);
  }
  if (ranks.size() < 2) return std::nullopt;
  const auto facts = [&](int rank) -> const ProcessFacts& {
    return run.processes[static_cast<size_t>(rank)];
  };
  const auto name = [&](int rank) { return NameOfProcess(run.report.processes(rank)); };
  const auto collectives = [&](int rank) { return facts(rank).kinds[Category::kCommunication]; };
  const auto waiting_ns = [&](int rank) { return collectives(rank).gpu_ns; };
  const auto compute_ns = [&](int rank) { return facts(rank).compute_ns(); };
  const bool can_pair = !run.trust.lacks_work && std::ranges::all_of(ranks, [&](int rank) {
    return collectives(rank).count == collectives(ranks[0]).count;
  });
  const int late =
      can_pair ? std::ranges::min(ranks, {}, waiting_ns) : std::ranges::max(ranks, {}, compute_ns);
  const int early =
      can_pair ? std::ranges::max(ranks, {}, waiting_ns) : std::ranges::min(ranks, {}, compute_ns);
  const int64_t extra_ns = WrappingSub(compute_ns(late), compute_ns(early));
  const int64_t late_ns = can_pair ? WrappingSub(waiting_ns(early), waiting_ns(late)) : extra_ns;
  if (Percent(late_ns, can_pair ? waiting_ns(early) : compute_ns(early)) < kUnevenPercent)
    return std::nullopt;

  std::string evidence =
      can_pair ? absl::StrCat("One rank is late: ", name(early), " spends ",
                              FormatDuration(waiting_ns(early)), " in collectives, waiting for ",
                              name(late), ", which spends ", FormatDuration(waiting_ns(late)), ".")
               : absl::StrCat("The ranks are uneven: ", name(late), " computes for ",
                              FormatDuration(compute_ns(late)), ", and ", name(early), " for ",
                              FormatDuration(compute_ns(early)), ".");
  const bool has_more_work = extra_ns > late_ns / 2;
  if (has_more_work) {
    Category most = Category::kOther;
    const auto lead_ns = [&](Category kind) {
      return WrappingSub(facts(late).kinds[kind].gpu_ns, facts(early).kinds[kind].gpu_ns);
    };
    facts(late).kinds.ForEach([&](Category kind, const Tally& /*tally*/) {
      if (kind != Category::kCommunication && lead_ns(kind) > lead_ns(most)) most = kind;
    });
    absl::StrAppend(&evidence, " Most of its extra work is ", NameOf(most), ": ",
                    FormatDuration(facts(late).kinds[most].gpu_ns), " against ",
                    FormatDuration(facts(early).kinds[most].gpu_ns), ".");
  }
  Tally all_ranks;
  for (size_t i = 0; i < ranks.size(); ++i) all_ranks += {1, late_ns};
  return Finding{can_pair ? "late_rank" : "uneven_ranks", all_ranks.gpu_ns, evidence, name(late),
                 has_more_work ? "Balance the work, or the sharding, among the ranks."
                               : "It has no more GPU work than the others, so see what its host "
                                 "waits for: report on its GPU alone, with --device."};
}

}  // namespace brick
