#include "collector/analysis/summary/rows/folded_rows.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>

#include <algorithm>

#include "collector/analysis/names/brick_rules.h"
#include "collector/analysis/names/fusions.h"
#include "collector/analysis/names/kernel_names.h"
#include "collector/analysis/summary/rows/rows.h"

namespace brick {
namespace {

using Report = v1::Report;

void WriteLayerBricks(Report& report) {
  absl::node_hash_map<std::string, std::string> plain_names;
  absl::flat_hash_map<std::vector<absl::string_view>, Report::LayerBrick*> rows;
  for (const Report::Brick& brick : report.bricks()) {
    std::vector<absl::string_view> path;
    for (const std::string& name : brick.path()) {
      const auto [plain, added] = plain_names.try_emplace(name);
      if (added) plain->second = WithoutIndexes(name);
      path.emplace_back(plain->second);
    }
    Report::LayerBrick*& row = rows[path];
    if (row == nullptr) {
      row = report.add_layer_bricks();
      for (const absl::string_view name : path) row->add_path(std::string(name));
    }
    row->set_instances(row->instances() + 1);
    row->set_count(row->count() + brick.count());
    row->set_gpu_ns(WrappingAdd(row->gpu_ns(), brick.gpu_ns()));
    row->set_self_gpu_ns(WrappingAdd(row->self_gpu_ns(), brick.self_gpu_ns()));
    row->set_exclusive_ns(WrappingAdd(row->exclusive_ns(), brick.exclusive_ns()));
    row->set_self_exclusive_ns(WrappingAdd(row->self_exclusive_ns(), brick.self_exclusive_ns()));
    row->set_host_ns(WrappingAdd(row->host_ns(), brick.host_ns()));
  }
  SortRows(*report.mutable_layer_bricks(), &Report::LayerBrick::gpu_ns);
}

void WriteFusions(Report& report) {
  for (int i = 0; i < report.kernels_size(); ++i) {
    const Report::Kernel& kernel = report.kernels(i);
    const std::optional<Fusion> fusion = FusionOf(KernelName::Parse(kernel.name()).function);
    if (!fusion) continue;
    Report::Fusion& row = *report.add_fusions();
    row.set_index(static_cast<uint32_t>(i));
    row.set_short_name(kernel.short_name());
    row.set_compiler(fusion->compiler);
    if (!fusion->kind.empty()) row.set_fusion(fusion->kind);
    row.mutable_ops()->Add(fusion->ops.begin(), fusion->ops.end());
    if (!fusion->ops.empty()) row.set_op_count(std::ssize(fusion->ops));
    row.set_count(kernel.count());
    row.set_gpu_ns(kernel.total_ns());
    row.set_exclusive_ns(kernel.exclusive_ns());
  }
}

}  // namespace

void AddLayersAndFusions(Report& report) {
  WriteLayerBricks(report);
  WriteFusions(report);
}

const v1::Report::LayerBrick* LongestLayer(const v1::Report& report) {
  const auto layer = std::ranges::find_if(report.layer_bricks(), [](const auto& row) {
    const std::string name(WithoutClass(*row.path().rbegin()));
    return name.ends_with('*') && NamesALayer(name.substr(0, name.size() - 1) + "0");
  });
  return layer == report.layer_bricks().end() || layer->gpu_ns() == 0 || layer->count() == 0
             ? nullptr
             : &*layer;
}

std::vector<FoldedBrick> FoldByName(const v1::Report& report) {
  absl::flat_hash_map<absl::string_view, FoldedBrick> by_name;
  for (const v1::Report::Brick& brick : report.bricks()) {
    const std::string& name = *brick.path().rbegin();
    // A brick that is no one part of the model has the kinds of its own kernels.
    const auto kind = [&](const v1::Report::BrickKernel& kernel) -> absl::string_view {
      return report.kernels(static_cast<int>(kernel.index())).kind();
    };
    const absl::string_view category = brick.has_category()      ? brick.category()
                                       : brick.kernels().empty() ? NameOf(Category::kTransfer)
                                                                 : kind(brick.kernels(0));
    const bool is_mixed = !brick.has_category() && std::ranges::count(brick.kernels(), category,
                                                                      kind) < brick.kernels_size();
    const auto [entry, added] = by_name.try_emplace(name);
    FoldedBrick& folded = entry->second;
    if (added) folded.name = name;
    if (folded.self_gpu_ns == 0) folded.category.assign(category.data(), category.size());
    folded.mixed =
        folded.mixed || (brick.self_gpu_ns() > 0 && (is_mixed || category != folded.category));
    folded.count += brick.count();
    folded.self_gpu_ns = WrappingAdd(folded.self_gpu_ns, brick.self_exclusive_ns());
    folded.host_ns = WrappingAdd(folded.host_ns, brick.host_ns());
  }
  std::vector<FoldedBrick> bricks;
  for (auto& [name, folded] : by_name) bricks.push_back(std::move(folded));
  std::sort(bricks.begin(), bricks.end(), [](const FoldedBrick& a, const FoldedBrick& b) {
    return std::tie(a.self_gpu_ns, a.host_ns, b.name) > std::tie(b.self_gpu_ns, b.host_ns, a.name);
  });
  return bricks;
}

}  // namespace brick
