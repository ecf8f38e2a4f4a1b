#include "collector/analysis/steps/layers.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "collector/analysis/steps/thresholds.h"

namespace brick {
namespace {

// A training step may run several micro-batches, and compute each layer again in its backward pass.
// Each layer of each micro-batch has one backward attention, and each micro-batch starts with a run
// of forward ones.
void KeepFirstForwardPass(std::span<const uint32_t> kernels, const KernelRoles& roles,
                          std::vector<size_t>& places) {
  size_t backward = 0;
  size_t passes = 0;
  auto place = places.begin();
  bool is_in_attention = false;
  for (size_t i = 0; i < kernels.size(); ++i) {
    const KernelRole role = roles[kernels[i]];
    if (Multiplies(role)) is_in_attention = false;
    if (role != KernelRole::kAttentionBackward || std::exchange(is_in_attention, true)) continue;
    ++backward;
    const auto next = std::lower_bound(place, places.end(), i);
    if (next - std::exchange(place, next) > 1) ++passes;
  }
  if (passes > 0 && backward % passes == 0)
    places.resize(std::min(places.size(), backward / passes));
}

// Where only every second attention is followed by a feed-forward part, two make a layer.
void JoinCrossAttention(std::span<const uint32_t> kernels, const KernelRoles& roles,
                        std::vector<size_t>& places) {
  if (places.size() < 4 || places.size() % 2 != 0) return;
  for (size_t i = 0; i + 1 < places.size(); ++i) {
    const bool feeds_forward = std::ranges::any_of(
        kernels.subspan(places[i], places[i + 1] - places[i]), [&](uint32_t kernel) {
          return roles[kernel] == KernelRole::kActivation || roles[kernel] == KernelRole::kExperts;
        });
    if (feeds_forward != (i % 2 == 1)) return;
  }
  for (size_t i = 0; 2 * i < places.size(); ++i) places[i] = places[2 * i];
  places.resize(places.size() / 2);
}

}  // namespace

// Attention kernels with no matmul between them count once. Without any attention kernel, each
// softmax between two matmuls counts. A classifier's does not: its own backward pass follows it, or
// the next input's convolutions.
std::vector<size_t> FindAttentions(std::span<const uint32_t> kernels, const KernelRoles& roles) {
  using enum KernelRole;
  std::vector<size_t> fused;
  std::vector<size_t> unfused;
  size_t open_softmax = 0;  // Its position, which is never the first.
  bool follows_matmul = false;
  bool has_attended = false;
  for (size_t i = 0; i < kernels.size(); ++i) {
    const KernelRole role = roles[kernels[i]];
    if ((role == kAttention || role == kDecodeAttention) && !std::exchange(has_attended, true))
      fused.push_back(i);
    if (role == kSoftmax && follows_matmul) open_softmax = i;
    if (role == kBackward || role == kConvolution) open_softmax = 0;
    if (!Multiplies(role)) continue;
    if (open_softmax != 0) unfused.push_back(std::exchange(open_softmax, 0));
    follows_matmul = true;
    has_attended = false;
  }
  return fused.empty() ? unfused : fused;
}

std::optional<Layers> FindLayersByAttention(std::span<const uint32_t> kernels,
                                            const KernelRoles& roles) {
  std::vector<size_t> places = FindAttentions(kernels, roles);
  KeepFirstForwardPass(kernels, roles, places);
  JoinCrossAttention(kernels, roles, places);
  if (places.size() < 2 ||
      NetworkContent::Of(kernels.subspan(places.front(), places.back() - places.front()), roles)
          .is_recurrent)
    return std::nullopt;
  std::vector<size_t> distances;
  for (size_t i = 1; i < places.size(); ++i) distances.push_back(places[i] - places[i - 1]);
  std::ranges::sort(distances);
  if (distances.back() >= threshold::kMostUnevenLayers * distances.front()) return std::nullopt;
  return Layers{places.size(), distances[distances.size() / 2]};
}

NetworkContent NetworkContent::Of(std::span<const uint32_t> kernels, const KernelRoles& roles) {
  using enum KernelRole;
  NetworkContent content{.attentions = FindAttentions(kernels, roles).size()};
  const auto count = [&](KernelRole role) {
    return static_cast<size_t>(
        std::ranges::count(kernels, role, [&](uint32_t kernel) { return roles[kernel]; }));
  };
  content.convolutions = count(kConvolution);
  content.has_experts = count(kExperts) > 0;
  content.is_recurrent = count(kRecurrentCell) > 0;
  content.chooses_token = count(kTokenChoice) > 0;
  content.updates_weights = count(kUpdate) > 0;
  // A solver multiplies matrices by vectors too, with no activation.
  content.is_network = content.attentions > 0 || content.convolutions > 0 || content.has_experts ||
                       (count(kMatrixByMatrix) > 0 && kernels.size() > 1) ||
                       (count(kMatrixByVector) > 0 && count(kActivation) > 0);
  return content;
}

bool NetworkContent::MayBeOneLayer() const {
  return is_network && !updates_weights && convolutions <= threshold::kMostConvolutionsOfALayer &&
         attentions <= threshold::kMostAttentionsOfALayer;
}

}  // namespace brick
