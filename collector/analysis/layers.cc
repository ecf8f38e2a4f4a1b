#include "collector/analysis/layers.h"

#include <absl/container/flat_hash_map.h>
#include <re2/re2.h>

#include <algorithm>
#include <utility>
#include <vector>

namespace brick {
namespace {

// A dense layer among sparse ones has fewer kernels. Attention to an encoder follows a layer's own
// much more closely than this.
constexpr double kMostUneven = 2;
// An Inception block has ten.
constexpr int64_t kMostConvolutionsOfALayer = 12;
// A decoder's attends to itself, and to its encoder.
constexpr size_t kMostAttentionsOfALayer = 2;

// The places where a forward pass attends. Attention kernels with no matmul between them are one.
std::vector<size_t> Attentions(std::span<const uint32_t> kernels, const KernelTable& table) {
  static const auto& beside = *new RE2("(?i)rope|rotary|bwd|backward|dot_do_o|convert_dq|cutlassB");
  static const auto& softmax = *new RE2("(?i)soft_?max");
  absl::flat_hash_map<uint32_t, std::pair<bool, bool>> known;
  std::vector<size_t> fused;
  std::vector<size_t> unfused;  // A softmax that has a matmul on either side.
  size_t open_softmax = 0;      // Its place, which is never the first.
  bool follows_matmul = false;
  bool has_attended = false;
  for (size_t i = 0; i < kernels.size(); ++i) {
    const Category kind = table.kind(kernels[i]);
    const auto [entry, added] = known.try_emplace(kernels[i]);
    if (const std::string& name = table.short_name(kernels[i]);
        added && !RE2::PartialMatch(name, beside))
      entry->second = {kind == Category::kAttention,
                       kind == Category::kReduction && RE2::PartialMatch(name, softmax)};
    const auto [attends, is_softmax] = entry->second;
    if (attends && !std::exchange(has_attended, true)) fused.push_back(i);
    if (is_softmax && follows_matmul) open_softmax = i;
    if (kind != Category::kMatmul && kind != Category::kMoe) continue;
    if (open_softmax != 0) unfused.push_back(std::exchange(open_softmax, 0));
    follows_matmul = true;
    has_attended = false;
  }
  return fused.empty() ? unfused : fused;
}

}  // namespace

std::optional<Layers> FindLayersByAttention(std::span<const uint32_t> kernels,
                                            const KernelTable& table) {
  const std::vector<size_t> places = Attentions(kernels, table);
  if (places.size() < 2) return std::nullopt;
  std::vector<size_t> distances;
  for (size_t i = 1; i < places.size(); ++i) distances.push_back(places[i] - places[i - 1]);
  std::ranges::sort(distances);
  if (static_cast<double>(distances.back()) >= kMostUneven * static_cast<double>(distances.front()))
    return std::nullopt;
  return Layers{places.size(), distances[distances.size() / 2]};
}

bool MayBeOneLayer(std::span<const uint32_t> kernels, const KernelTable& table) {
  const auto count = [&](Category kind) {
    return std::ranges::count(kernels, kind, [&](uint32_t kernel) { return table.kind(kernel); });
  };
  const bool is_network = count(Category::kAttention) > 0 || count(Category::kConvolution) > 0 ||
                          (count(Category::kMatmul) > 0 && kernels.size() > 1);
  return is_network && count(Category::kConvolution) <= kMostConvolutionsOfALayer &&
         Attentions(kernels, table).size() <= kMostAttentionsOfALayer;
}

}  // namespace brick
