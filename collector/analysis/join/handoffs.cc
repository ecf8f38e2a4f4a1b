#include "collector/analysis/join/handoffs.h"

#include <absl/strings/match.h>

#include <algorithm>
#include <functional>

#include "collector/analysis/names/brick_rules.h"

namespace brick {
namespace {

constexpr absl::string_view kAutogradNode = "autograd::engine::evaluate_function";
constexpr size_t kMaxLaunchers = 256;
// A thread launches the loss's gradient just before it hands over. Another that launched within
// this time may be at work beside it, and one that did not has finished, as a loader of weights
// has.
constexpr int64_t kRecentLaunchNs = 5'000'000'000;

}  // namespace

Handoffs::Thread& Handoffs::Add(int64_t id, const HostThread& host, const Dictionary& dictionary) {
  // A PyTorch trace has "thread 12 (pt_autograd_0)".
  const auto name = dictionary.thread_names().find(id);
  const bool is_helper =
      name != dictionary.thread_names().end() && absl::StrContains(name->second, "pt_autograd");
  return threads_.emplace_back(Thread{&host, is_helper});
}

// PyTorch's threads have had names only since 2.3, and these ranges only since 1.10.
bool Handoffs::ShowsAHelper(const RangeName& range, int64_t sequence) {
  return absl::StartsWith(range.label(), kAutogradNode) ||
         (absl::StrContains(range.label(), "Backward") &&
          (sequence != 0 || range.Has(Attribute::kSequence)));
}

[[gnu::noinline]] void Handoffs::AddLauncher(Thread& thread) {
  if (launchers_.size() == kMaxLaunchers) {
    const auto stalest = std::ranges::min_element(launchers_, {}, &Thread::last_launch_ns);
    (*stalest)->last_launch_ns = INT64_MIN;
    launchers_.erase(stalest);
  }
  launchers_.push_back(&thread);
}

uint32_t Handoffs::BrickOf(Thread& thread, int64_t time_ns) {
  const auto innermost =
      std::find_if(thread.open.rbegin(), thread.open.rend(),
                   [&](const Thread::Open& one) { return one.end_ns > time_ns; });
  if (innermost == thread.open.rend()) return BrickTree::kRoot;
  if (const std::optional<uint32_t> known = innermost->helpers_brick) return *known;
  const auto [id, is_path] = innermost->place;
  uint32_t place = is_path ? bricks_.FollowNodePath(BrickTree::kRoot, id) : id;
  // While it waits, the thread runs the nodes that are on the CPU, beside the helper's.
  for (uint32_t brick = place; brick != BrickTree::kRoot; brick = bricks_.parent(brick)) {
    if (absl::StartsWith(bricks_.name(brick), kAutogradNode)) place = bricks_.parent(brick);
  }
  return innermost->helpers_brick.emplace(place);
}

[[gnu::noinline]] std::vector<Handoffs::Thread*> Handoffs::LikelyOwners(int64_t time_ns,
                                                                        int64_t sequence,
                                                                        const Thread* last_owner) {
  std::vector<Thread*> candidates;
  for (Thread* thread : launchers_) {
    const bool is_recent = WrappingSub(time_ns, thread->last_launch_ns) < kRecentLaunchNs;
    if ((is_recent || thread == last_owner) && thread->in_call_until_ns <= time_ns)
      candidates.push_back(thread);
  }
  if (candidates.size() <= 1) return candidates;
  const auto prefer = [&](auto is_likely) {
    if (candidates.size() > 1 && std::ranges::any_of(candidates, is_likely))
      std::erase_if(candidates, std::not_fn(is_likely));
  };
  prefer([&](const Thread* thread) {
    return thread->first_sequence <= sequence && sequence <= thread->last_sequence;
  });
  prefer([&](Thread* thread) {
    for (uint32_t brick = BrickOf(*thread, time_ns); brick != BrickTree::kRoot;
         brick = bricks_.parent(brick)) {
      if (NamesABackwardPass(bricks_.name(brick))) return true;
    }
    return false;
  });
  // The last to launch, if no other is in a brick. A thread that prepares batches seldom is.
  const auto is_in_a_brick = [&](Thread* thread) {
    return BrickOf(*thread, time_ns) != BrickTree::kRoot;
  };
  const auto in_bricks = std::ranges::count_if(candidates, is_in_a_brick);
  if (in_bricks == 0 && candidates.size() > 1) return {};
  prefer([&](Thread* thread) {
    return last_owner == nullptr && in_bricks == 1 && thread->last_launch_ns == last_launch_ns_ &&
           is_in_a_brick(thread);
  });
  return candidates;
}

uint32_t Handoffs::BrickAround(Thread& helper, int64_t time_ns, int64_t sequence) {
  Thread*& owner = helper.owner;
  if (owner != nullptr && owner->last_event_ns > helper.owned_since_ns) owner = nullptr;
  // A thread that has launched since may have begun a pass of its own.
  if (owner == nullptr || last_launch_ns_ > helper.owned_since_ns) {
    const std::vector<Thread*> likely = LikelyOwners(time_ns, sequence, owner);
    if (likely.size() == 1) owner = likely.front();
    if (likely.size() > 1 && owner == nullptr) ++unplaced_;
    helper.owned_since_ns = time_ns;
  }
  return owner != nullptr ? BrickOf(*owner, time_ns) : BrickTree::kRoot;
}

}  // namespace brick
