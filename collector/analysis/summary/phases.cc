#include "collector/analysis/summary/phases.h"

#include <algorithm>

#include "collector/analysis/names/brick_rules.h"

namespace brick {

Phases::Phases(Scan& scan) : scan_(scan), processes_(scan.bounds.size()) {
  for (size_t i = 0; i < processes_.size(); ++i) {
    processes_[i].inferred = scan.bounds[i].inferred;
    if (processes_[i].inferred != nullptr) processes_[i].known_steps = {0, 0};
  }
}

// A parent has a lower id. What the backward pass computes again is a part of it.
Phase Phases::PhaseOf(const WorkSite& site) {
  using enum Phase;
  const BrickTree& tree = scan_.walk.bricks();
  for (auto next = static_cast<uint32_t>(phases_.size()); next <= site.brick; ++next) {
    const std::string& name = tree.name(next);
    const Phase outer = phases_[tree.parent(next)];
    phases_.push_back(outer == kBackward || NamesABackwardPass(name) ||
                              name.starts_with("autograd::engine")
                          ? kBackward
                      : NamesTheInput(name) ? kData
                      : NamesAPass(name)    ? kOther
                      : tree.part(next) == Category::kOptimizer &&
                              tree.part(tree.parent(next)) != Category::kOptimizer
                          ? kOptimizer
                          : outer);
  }
  const Phase phase = phases_[site.brick];
  return phase == kOther && site.shape->kind == Category::kOptimizer ? kOptimizer : phase;
}

[[gnu::noinline]] void Phases::Process::GoToStep(int64_t step_ns) {
  auto* step = std::ranges::find(pending_ns, step_ns, &std::pair<int64_t, int64_t>::first);
  if (step == pending_ns.end()) *(step = std::ranges::min_element(pending_ns)) = {step_ns, 0};
  latest = static_cast<size_t>(step - pending_ns.begin());
}

[[gnu::noinline]] bool Phases::Process::FindStep(int64_t launch_ns) {
  if (inferred == nullptr) return true;
  const std::optional<size_t> step = inferred->At(launch_ns);
  if (step) known_steps = {inferred->list[*step].start_ns, inferred->list[*step].end_ns};
  return step.has_value();
}

void Phases::Add(const WorkRow& work, const Site& site) {
  using enum Phase;
  const auto add = [&](Phase to, int64_t ns) { Merge(site.sums_ns[static_cast<size_t>(to)], ns); };
  const int64_t ns = work.exclusive_ns();
  add(site.phase, ns);
  Process& own = *site.process;
  if (own.pending_ns[own.latest].first != work.step_ns) [[unlikely]]
    own.GoToStep(work.step_ns);
  int64_t& pending_ns = own.pending_ns[own.latest].second;
  if (site.phase == kOther) [[likely]] {
    if (own.IsInAStep(work.launch_start_ns)) Merge(pending_ns, ns);
    return;
  }
  if (site.phase == kBackward) {
    add(kForward, pending_ns);
    add(kOther, WrappingSub(0, pending_ns));
  }
  // An optimizer may also zero the gradients between the two passes.
  if (site.phase == kBackward || (site.phase == kOptimizer && own.follows_backward)) {
    pending_ns = 0;
    own.follows_backward = site.phase == kBackward;
  }
}

}  // namespace brick
