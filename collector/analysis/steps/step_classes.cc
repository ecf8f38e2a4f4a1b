#include "collector/analysis/steps/step_classes.h"

#include <algorithm>

#include "collector/analysis/names/brick_rules.h"
#include "collector/analysis/steps/steps.h"

namespace brick {

namespace {

using Named = PassClue::Named;

void Vote(int vote, int16_t& lead) {
  lead = static_cast<int16_t>(std::clamp(lead + vote, INT16_MIN, INT16_MAX));
}

bool TakeClassesFromRanges(Steps& steps) {
  const auto named = [](const Step& step) { return step.pass.named(); };
  if (std::ranges::count(steps.list, Named::kDecode, named) == 0 ||
      std::ranges::count(steps.list, Named::kPrefill, named) == 0)
    return false;
  steps.classes = {"", "decode", "prefill"};
  for (Step& step : steps.list)
    step.kind = named(step) == Named::kDecode ? 1 : named(step) == Named::kPrefill ? 2 : 0;
  return true;
}

}  // namespace

// A parent has a lower id.
[[gnu::noinline]] PassClue PassClues::Of(const WorkSite& site) {
  for (auto next = static_cast<uint32_t>(named_.size()); next <= site.launch_brick; ++next) {
    const std::string own =
        NamesAnOperator(bricks_.name(next)) ? "" : ClassOfStep(bricks_.name(next));
    named_.push_back(own == "prefill"            ? Named::kPrefill
                     : own.starts_with("decode") ? Named::kDecode
                                                 : named_[bricks_.parent(next)]);
  }
  return {roles_[site.shape->kernel], named_[site.launch_brick]};
}

void PassEvidence::Add(PassClue clue) {
  using enum KernelRole;
  const KernelRole role = clue.role;
  if (clue.brick != Named::kNeither) Vote(static_cast<int>(clue.brick), decode_lead_);
  if (role == kNone) return;
  if (Multiplies(role)) Vote(role == kMatrixByVector ? 1 : -1, vector_lead_);
  if (role == kAttention || role == kDecodeAttention || role == kSoftmax) attends_ = true;
  if (role == kDecodeAttention) has_decode_attention_ = true;
  if (role == kFewTokensLookup) looks_up_few_tokens_ = true;
  if (role == kTokenChoice || role == kCacheAppend) generates_ = true;
  if (role == kBackward || role == kAttentionBackward || role == kUpdate) trains_ = true;
}

Named PassEvidence::named() const {
  return decode_lead_ > 0 ? Named::kDecode : decode_lead_ < 0 ? Named::kPrefill : Named::kNeither;
}

void InferClasses(Steps& steps) {
  if (steps.classes.size() > 1 || TakeClassesFromRanges(steps)) return;
  const auto decodes = [](const Step& step) {
    return step.pass.IsInference() && step.pass.TakesOneToken();
  };
  const auto takes_several = [](const Step& step) {
    return step.pass.IsInference() && !step.pass.TakesOneToken();
  };
  std::vector<Step>& list = steps.list;
  const auto first_decode = std::ranges::find_if(list, decodes);
  if (first_decode == list.end() || std::ranges::none_of(list, takes_several)) return;
  // Decoding a batch multiplies matrices too. It takes many steps in a row, and a prefill one.
  const bool may_be_batches =
      std::adjacent_find(first_decode, list.end(), [&](const Step& step, const Step& next) {
        return takes_several(step) && takes_several(next);
      }) != list.end();
  steps.classes = {"", "decode", may_be_batches ? "prefill or batched decode" : "prefill"};
  for (Step& step : list) step.kind = decodes(step) ? 1 : takes_several(step) ? 2 : 0;
}

}  // namespace brick
