// The remedies for what a GPU computes.
#include <absl/container/flat_hash_map.h>
#include <absl/functional/function_ref.h>
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include <optional>

#include "collector/analysis/names/kernel_names.h"
#include "collector/analysis/names/transfers.h"
#include "collector/analysis/replay/edit.h"
#include "collector/analysis/roofline/gpu_models.h"

namespace brick::replay {
namespace {

// A fused norm is one kernel, and its backward pass two or three.
constexpr size_t kKernelsOfAnUnfusedNorm = 4;

// `factor_of` is asked once for each kernel, and gives nothing for one that stays as it is.
void ScaleByKernel(Edit& edit, absl::FunctionRef<std::optional<double>(uint32_t)> factor_of) {
  absl::flat_hash_map<uint32_t, std::optional<double>> factors;
  edit.ForEachWork([&](const GpuWork& work) {
    if (!work.kind->kernel) return;
    const auto [entry, added] = factors.try_emplace(*work.kind->kernel);
    if (added) entry->second = factor_of(entry->first);
    if (const std::optional<double>& factor = entry->second) edit.Scale(work, *factor);
  });
}

struct SpeedUp {
  double worst;
  double likely;
  double best;
};

void SpeedUpFaulty(Edit& edit, bool KernelFaults::*fault,
                   SpeedUp (*speed_up_on)(const v1::Device&)) {
  absl::flat_hash_map<const WorkKind*, double> factors;
  edit.ForEachWork([&](const GpuWork& work) {
    if (!(work.kind->faults.*fault)) return;
    const auto [entry, added] = factors.try_emplace(work.kind);
    if (added) {
      const auto [worst, likely, best] = speed_up_on(work.kind->device);
      entry->second = 1 / edit.Pick(worst, likely, best);
    }
    edit.Scale(work, entry->second);
  });
}

// Kernels that follow each other on a stream with no sync between them, and have the same group
// other than 0, become one.
void Fuse(Edit& edit, size_t fewest, absl::FunctionRef<uint32_t(const GpuWork&)> group_of) {
  struct Chain {
    std::pair<uint32_t, uint32_t> group_and_syncs;
    std::vector<const GpuWork*> links;
  };
  const auto close = [&](Chain& chain) {
    if (chain.links.size() >= fewest) {
      const GpuWork* longest = std::ranges::max(
          chain.links, {}, [&](const GpuWork* link) { return edit.TaskOf(*link).ns; });
      for (const GpuWork* link : chain.links) {
        if (link != longest) edit.Remove(*link, edit.Pick(0.5, 0, 0));
      }
    }
    chain.links.clear();
  };
  std::vector<Chain> chains(edit.graph.streams);
  edit.ForEachWork([&](const GpuWork& work) {
    const bool is_large_copy =
        IsWithTheHost(work.kind->shape) && work.bytes >= kSmallestRoundTripBytes;
    if (!work.kind->kernel && !is_large_copy) return;
    Chain& chain = chains[work.stream];
    const std::pair key(group_of(work), work.syncs);
    if (std::exchange(chain.group_and_syncs, key) != key) close(chain);
    if (key.first != 0) chain.links.push_back(&work);
  });
  std::ranges::for_each(chains, close);
}

}  // namespace

void ScaleKernels(Edit& edit) {
  const KernelTable& kernels = edit.graph.catalog->names().kernels;
  const std::string part = absl::AsciiStrToLower(edit.change.text);
  ScaleByKernel(edit, [&](uint32_t kernel) {
    const std::string& name = kernels.name(kernel);
    const std::string all_forms =
        absl::StrCat(name, "\n", Demangle(name), "\n", kernels.short_name(kernel));
    return absl::StrContains(absl::AsciiStrToLower(all_forms), part)
               ? std::optional(edit.change.factor)
               : std::nullopt;
  });
}

void ScaleBricks(Edit& edit) {
  const std::vector<bool> bricks = BricksWith(edit.graph.catalog->names().bricks, edit.change.text);
  edit.ForEachWork([&](const GpuWork& work) {
    if (bricks[edit.TaskOf(work).brick]) edit.Scale(work, edit.change.factor);
  });
}

void ScaleCategory(Edit& edit) {
  const BrickTree& bricks = edit.graph.catalog->names().bricks;
  edit.ForEachWork([&](const GpuWork& work) {
    if (NameOf(bricks.CategoryOf(edit.TaskOf(work).brick, work.kind->kind)) == edit.change.text)
      edit.Scale(work, edit.change.factor);
  });
}

void ScaleKind(Edit& edit) {
  edit.ForEachWork([&](const GpuWork& work) {
    if (NameOf(work.kind->kind) == edit.change.text) edit.Scale(work, edit.change.factor);
  });
  if (edit.change.text != NameOf(Category::kCommunication)) return;
  for (Task& task : edit.graph.tasks) {
    if (task.kind == Task::Kind::kHostCollective && edit.Has(task.rank))
      edit.Scale(task, edit.change.factor);
  }
}

// At worst a kernel gets half of the way, by the ratio of the two times.
void ScaleListedKernels(Edit& edit) {
  const KernelTable& kernels = edit.graph.catalog->names().kernels;
  const std::map<std::string, double>& factors = edit.change.kernel_factors;
  ScaleByKernel(edit, [&](uint32_t kernel) -> std::optional<double> {
    const auto listed = factors.find(kernels.name(kernel));
    if (listed == factors.end()) return std::nullopt;
    return std::pow(listed->second, edit.Pick(0.5, 1, 1));
  });
}

void FuseChains(Edit& edit) {
  Fuse(edit, 2,
       [&](const GpuWork& work) -> uint32_t { return work.kind->faults.is_fusible ? 1 : 0; });
}

void FuseNorms(Edit& edit) {
  Fuse(edit, kKernelsOfAnUnfusedNorm, [&](const GpuWork& work) {
    return work.kind->kernel ? edit.graph.catalog->NormAround(edit.TaskOf(work).brick) : 0;
  });
}

void FuseAttention(Edit& edit) {
  struct AfterMatmul {
    std::vector<const GpuWork*> kernels = {};
    bool has_softmax = false;
  };
  std::vector<std::optional<AfterMatmul>> streams(edit.graph.streams);
  edit.ForEachWork([&](const GpuWork& work) {
    if (!work.kind->kernel) return;
    std::optional<AfterMatmul>& open = streams[work.stream];
    const bool is_softmax = work.kind->faults.is_softmax;
    if (work.kind->kind == Category::kMatmul) {
      if (open && open->has_softmax) {
        for (const GpuWork* kernel : open->kernels) edit.Remove(*kernel, edit.Pick(0.5, 0, 0));
      }
      open = AfterMatmul{};
    } else if (open && (work.kind->kind == Category::kElementwise || is_softmax) &&
               open->kernels.size() < kMaxAttentionKernels) {
      open->kernels.push_back(&work);
      open->has_softmax = open->has_softmax || is_softmax;
    } else {
      open.reset();
    }
  });
}

void RemoveConversions(Edit& edit) {
  edit.ForEachWork([&](const GpuWork& work) {
    if (work.kind->faults.converts_layout) edit.Remove(work);
  });
}

// Large GEMMs gain the ratio of the two peaks, and small ones are soon bound by memory.
void UseTensorCores(Edit& edit) {
  SpeedUpFaulty(edit, &KernelFaults::is_plain_math, [](const v1::Device& device) -> SpeedUp {
    constexpr double kLeast = 1.5;
    const std::optional<GpuModel> model = GpuModel::Of(device);
    if (!model || model->tensor.f16 <= kLeast * model->plain.f32) return {kLeast, 3, 8};
    const double most = model->tensor.f16 / model->plain.f32;
    return {kLeast, std::sqrt(kLeast * most), most};
  });
}

// On Hopper and the B200, a misaligned GEMM also misses their fastest instructions.
void AlignMatrices(Edit& edit) {
  SpeedUpFaulty(edit, &KernelFaults::is_misaligned, [](const v1::Device& device) {
    const bool has_group_mma = device.compute_major() == 9 || device.compute_major() == 10;
    return has_group_mma ? SpeedUp{1.25, 4, 8} : SpeedUp{1.25, 2, 4};
  });
}

void FillDevice(Edit& edit) {
  edit.ForEachWork([&](const GpuWork& work) {
    const double blocks = FewBlocks(work.kind->shape, work.kind->device);
    if (blocks > 0 && work.kind->kind != Category::kCommunication &&
        edit.RecordedNs(work) >= kLongKernelNs)
      edit.Scale(work, std::pow(blocks / work.kind->device.sm_count(), edit.Pick(0.5, 1, 1)));
  });
}

void FillWarps(Edit& edit) {
  edit.ForEachWork([&](const GpuWork& work) {
    const double threads = FewThreads(work.kind->shape, work.kind->device);
    if (threads > 0 && work.kind->kind != Category::kCommunication &&
        edit.RecordedNs(work) >= kShortKernelNs)
      edit.Scale(work, std::pow(threads / kWarpThreads, edit.Pick(0.5, 1, 1)));
  });
}

}  // namespace brick::replay
