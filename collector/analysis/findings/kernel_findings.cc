// The findings about what a GPU computes.
#include <absl/container/node_hash_map.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <algorithm>

#include "collector/analysis/findings/finding.h"
#include "collector/analysis/names/brick_rules.h"
#include "collector/analysis/names/vocabulary.h"
#include "collector/analysis/summary/rows/hotspots.h"
#include "collector/base/figures.h"
#include "collector/base/utf8.h"

namespace brick {
namespace {

// A fused norm is one kernel, and its backward pass two or three.
constexpr double kKernelsOfAnUnfusedNorm = 4;
constexpr double kWorthNamingPercent = 25;
constexpr double kBigKernelPercent = 5;
constexpr double kFarBelowRoofPercent = 25;
constexpr double kWastefulTilesPercent = 60;
constexpr double kRereadFactor = 8;  // Of its blocks' bytes over the grid's.

std::string OfGpuTime(const Case& run, int64_t ns) {
  return absl::StrFormat("%s (%.0f%% of GPU time)", FormatDuration(ns),
                         Percent(ns, SummedGpuNs(run.report)));
}

// Where bricks hold the lesser part of the work, the kernels are the best that can be named.
std::string PlacesOf(const Suspects& suspects) {
  const std::vector<Place> places = suspects.Places();
  int64_t placed_ns = 0;
  for (const Place& place : places) placed_ns = WrappingAdd(placed_ns, place.ns);
  return ListPlaces(placed_ns > suspects.total().gpu_ns / 2 ? places : suspects.Kernels());
}

}  // namespace

Found FindLayoutConversions(const Case& run) {
  const Suspects conversions = run.Showing(Pattern::kLayoutConversion);
  return Finding{
      "layout_conversions",
      {Pattern::kLayoutConversion},
      conversions.total().gpu_ns,
      absl::StrCat("Tensors are converted between NCHW and NHWC around convolutions, which takes ",
                   OfGpuTime(run, conversions.total().gpu_ns), "."),
      PlacesOf(conversions),
      "Keep the model and its inputs in NHWC" +
          run.InPyTorch(" (memory_format=torch.channels_last)") + ".",
      conversions.LaunchSites()};
}

Found FindUnfusedChains(const Case& run) {
  const Tally total = run.Showing(Pattern::kChain).total();
  std::string first_in;
  for (const Place& place : run.Showing(Pattern::kChain).Places()) {
    if (Percent(place.ns, total.gpu_ns) >= kWorthNamingPercent && !NamesAnOperator(place.name))
      absl::StrAppend(&first_in, first_in.empty() ? " Start with " : ", then ", place.name);
  }
  return Finding{
      "unfused_elementwise",
      {Pattern::kChain},
      WrappingSub(total.gpu_ns, run.patterns.fused_chains_ns),
      absl::StrCat(FormatCount(total.count),
                   " unfused elementwise kernels and reductions run back to back, and take ",
                   OfGpuTime(run, total.gpu_ns), "."),
      PlacesOf(run.Showing(Pattern::kChain)),
      "Fuse the chains of elementwise kernels" + run.InPyTorch(", with torch.compile or by hand") +
          "." + (first_in.empty() ? "" : first_in + "."),
      run.Showing(Pattern::kChain).LaunchSites()};
}

Found FindUnfusedNorms(const Case& run) {
  struct Norm {
    int64_t calls = 0;
    Tally kernels;
  };
  std::map<std::string, Norm> norms;
  absl::node_hash_map<std::string, bool> is_norm;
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
      norm.kernels += {kernel.count(), kernel.exclusive_ns()};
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
  const auto is_inside = [places](const BrickTree& bricks, uint32_t brick) {
    while (brick != BrickTree::kRoot && !places.contains(WithoutIndexes(bricks.name(brick))))
      brick = bricks.parent(brick);
    return brick != BrickTree::kRoot;
  };
  return Finding{
      "unfused_norm",
      {.has_work =
           [is_inside](const Grounds::Work& work) {
             return work.kernel && is_inside(work.names.bricks, work.brick);
           }},
      all.kernels.gpu_ns - all.kernels.gpu_ns / all.kernels.count * all.calls,
      absl::StrCat("Unfused norms launch ", all.kernels.count / all.calls,
                   " kernels a call, and take ", OfGpuTime(run, all.kernels.gpu_ns), "."),
      ListPlaces(Ranked(places)),
      "Use a fused norm kernel" +
          run.InPyTorch(" (torch.nn.RMSNorm or LayerNorm, or torch.compile)") + ".",
      run.LaunchSites([&](const Setup& /*setup*/, uint32_t brick) {
        return is_inside(run.source.names().bricks, brick);
      })};
}

Found FindUnfusedAttention(const Case& run) {
  const int64_t ns = run.Showing(Pattern::kAttention).total().gpu_ns;
  return Finding{
      "unfused_attention",
      {Pattern::kAttention},
      ns,
      absl::StrCat("Attention is unfused: the softmax and masking between its two matmuls take ",
                   OfGpuTime(run, ns), "."),
      PlacesOf(run.Showing(Pattern::kAttention)),
      "Use a fused attention kernel (" + run.InPyTorch("scaled_dot_product_attention, ") +
          "FlashAttention).",
      run.Showing(Pattern::kAttention).LaunchSites()};
}

Found FindPlainMath(const Case& run) {
  const Suspects math = run.Showing(Pattern::kPlainMath);
  return Finding{
      "no_tensor_cores",
      {Pattern::kPlainMath},
      math.total().gpu_ns,
      absl::StrCat("GEMMs and convolutions that do not use the tensor cores, such as ",
                   math.Longest(), ", take ", OfGpuTime(run, math.total().gpu_ns), "."),
      PlacesOf(math),
      "Use mixed precision (FP16 or BF16 instead of FP32), or allow TF32 on Ampere and later "
      "GPUs.",
      math.LaunchSites()};
}

Found FindMisaligned(const Case& run) {
  const Suspects math = run.Showing(Pattern::kMisaligned);
  return Finding{"misaligned_gemm",
                 {Pattern::kMisaligned},
                 math.total().gpu_ns,
                 absl::StrCat("GEMMs that fall back to unaligned kernels, such as ", math.Longest(),
                              ", take ", OfGpuTime(run, math.total().gpu_ns), "."),
                 PlacesOf(math),
                 "Pad the matrices' dimensions to multiples of 8.",
                 math.LaunchSites()};
}

Found FindSmallGrids(const Case& run) {
  const auto& kernels = run.patterns.small_grid_kernels;
  const auto worst = std::ranges::max_element(kernels, {}, [&](const auto& entry) {
    return std::pair(entry.second.unused_ns, run.source.names().kernels.name(entry.first));
  });
  if (worst == kernels.end() || worst->second.tally.count <= 0) return std::nullopt;
  const PatternSums::SmallGrid& grid = worst->second;
  // Kernels that run side by side fill the device together.
  return Finding{
      "small_grid",
      {Pattern::kSmallGrid},
      WrappingSub(run.patterns.small_grids_alone_ns, run.patterns.small_grids_filled_ns),
      absl::StrCat("Grids are too small for the device: ",
                   ValidUtf8(run.source.names().kernels.short_name(worst->first)), " has ",
                   Counted(grid.blocks.value, "block", "blocks"), " for ", grid.sm_count.value,
                   " SMs, and takes ", FormatDuration(grid.tally.gpu_ns / grid.tally.count),
                   " a call."),
      PlacesOf(run.Showing(Pattern::kSmallGrid)),
      "Split the kernel's work into at least as many blocks as there are SMs, or batch the "
      "launches.",
      run.Showing(Pattern::kSmallGrid).LaunchSites()};
}

Found FindSmallBlocks(const Case& run) {
  const Suspects small = run.Showing(Pattern::kSmallBlock);
  if (small.total().count == 0) return std::nullopt;
  const std::string name = small.Longest();
  int64_t threads = 0;
  for (const auto& [kernel, own] : run.patterns.small_block_threads) {
    if (ValidUtf8(run.source.names().kernels.short_name(kernel)) == name)
      threads = std::max(threads, own.value);
  }
  return Finding{"small_blocks",
                 {Pattern::kSmallBlock},
                 small.total().gpu_ns,
                 absl::StrCat("Blocks are smaller than a warp: ", name, " has ",
                              Counted(threads, "thread", "threads"), " in each, so ", 32 - threads,
                              " of a warp's 32 lanes do nothing."),
                 PlacesOf(small),
                 "Give each block a multiple of 32 threads, such as 128 or 256.",
                 small.LaunchSites()};
}

Found FindFarBelowRoof(const Case& run) {
  const v1::Report::Intensity* worst = nullptr;
  std::map<std::string, int64_t> kernels;
  Tally saving;
  std::map<std::string, int64_t> savings_ns;
  for (const v1::Report::Intensity& row : run.report.intensity()) {
    if (!row.has_roof_percent() || row.roof_percent() >= kFarBelowRoofPercent ||
        row.bound() == Limit::kLatency || run.explained_kernels.contains(row.name()) ||
        Percent(row.gpu_ns(), SummedGpuNs(run.report)) <= kBigKernelPercent)
      continue;
    saving += {1, row.saves_at_most_ns()};
    Merge(savings_ns[row.short_name()], row.saves_at_most_ns());
    kernels[row.short_name()] = WrappingAdd(kernels[row.short_name()], row.gpu_ns());
    if (worst == nullptr || row.saves_at_most_ns() > worst->saves_at_most_ns()) worst = &row;
  }
  if (worst == nullptr) return std::nullopt;
  const bool is_on_memory = worst->bound() == Limit::kMemory;
  const bool rereads = worst->has_midi_intensity() &&
                       kRereadFactor * worst->midi_intensity() < worst->macro_intensity();
  const bool wastes_tiles = worst->has_wave_efficiency_percent() &&
                            worst->tile_efficiency_percent() * worst->wave_efficiency_percent() <
                                100 * kWastefulTilesPercent;
  // Only a library's operators tell their shapes.
  const bool is_a_librarys = worst->basis() == Basis::kShapes;
  const char* fix = wastes_tiles
                        ? "Choose GEMM sizes that fill whole tiles, and whole waves of them."
                    : is_a_librarys ? "Give this library kernel sizes that suit it better, such as "
                                      "a larger batch, or try another backend."
                    : is_on_memory  ? "Check the kernel's memory accesses: coalesce and vectorize "
                                      "them, and keep enough in flight."
                    : rereads && !worst->has_tile_efficiency_percent()
                        ? "Reuse the kernel's data in larger tiles, in shared memory and "
                          "registers, or call a library."
                        : "Tune the kernel's inner loop and its occupancy, or call a library.";
  return Finding{
      "below_roof",
      run.Launches(kernels),
      saving.gpu_ns,
      absl::StrFormat(
          "%s is far below its roof: at %.3g FLOP/B it is %s-bound, and reaches %.0f%% of that "
          "limit%s.",
          worst->short_name(), worst->macro_intensity(), worst->bound(), worst->roof_percent(),
          worst->has_occupancy_percent()
              ? absl::StrFormat(", with %.0f%% theoretical occupancy", worst->occupancy_percent())
              : ""),
      ListPlaces(Ranked(kernels)),
      fix,
      run.LaunchSites(kernels),
      run.Shortening(savings_ns)};
}

}  // namespace brick
