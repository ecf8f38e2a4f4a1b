#include "collector/analysis/replay/launch_queue.h"

#include <algorithm>
#include <map>

#include "collector/base/order_statistics.h"

namespace brick::replay {
namespace {

// NVIDIA does not document the depth. Measurements agree on about this many launches.
constexpr uint32_t kUsualDepth = 1024;
// With fewer pieces of work ahead of it, a slow launch has another cause.
constexpr uint32_t kLeastDepth = 16;
// How many times its usual time a launch must take to count as blocked: in a queue that is as deep
// as real ones get, and in a shorter one.
constexpr int64_t kSlowerIfDeep = 2;
constexpr int64_t kSlowerOtherwise = 8;

template <typename Visitor>
void ForEachLaunch(const Draft& draft, Visitor visit) {
  for (const Draft::Lane& lane : draft.lanes) {
    for (const Draft::Call& call : lane.calls) {
      if (!call.launched.empty()) visit(call);
    }
  }
}

}  // namespace

LaunchQueues::LaunchQueues(const Draft& draft) : draft_(draft), queues_(draft.streams.size()) {
  ForEachLaunch(draft, [&](const Draft::Call& call) {
    Queue& queue = queues_[LastOf(call).stream];
    queue.fullest = std::max(queue.fullest, QueuedAfter(call));
  });
  std::map<uint32_t, std::vector<int64_t>> times_ns;
  ForEachLaunch(draft, [&](const Draft::Call& call) {
    if (!IsNearlyFull(call)) times_ns[call.recorded.name].push_back(DurationNs(call.recorded));
  });
  for (auto& [name, times] : times_ns) usual_ns_[name] = MedianOf(std::move(times));
  ForEachLaunch(draft, [&](const Draft::Call& call) {
    if (OwnTimeIfFull(call)) queues_[LastOf(call).stream].has_filled = true;
  });
}

uint32_t LaunchQueues::LastToLeave(const Draft::Call& call) const {
  return draft_.LastEnded(draft_.streams[LastOf(call).stream].ops, call.recorded.end_ns);
}

uint32_t LaunchQueues::QueuedAfter(const Draft::Call& call) const {
  const uint32_t left = LastToLeave(call);
  const uint32_t gone = left != kNone ? draft_.ops[left].position + 1 : 0;
  return std::max(gone, LastOf(call).position + 1) - gone;
}

bool LaunchQueues::IsNearlyFull(const Draft::Call& call) const {
  const uint32_t fullest = queues_[LastOf(call).stream].fullest;
  const uint32_t queued = QueuedAfter(call);
  return queued >= kLeastDepth + call.launched.size() && queued >= fullest - fullest / 8;
}

std::optional<int64_t> LaunchQueues::OwnTimeIfFull(const Draft::Call& call) const {
  const Excerpt::Call& recorded = call.recorded;
  const int64_t ns = recorded.end_ns - recorded.start_ns;
  if (recorded.queue_full_ns == 0 && !IsNearlyFull(call)) return std::nullopt;
  const uint32_t left = LastToLeave(call);
  if (left == kNone || draft_.ops[left].end_ns < recorded.start_ns ||
      draft_.ops[left].position >= draft_.ops[call.launched.front()].position)
    return std::nullopt;
  if (recorded.queue_full_ns > 0) return std::max<int64_t>(0, ns - recorded.queue_full_ns);
  const auto known = usual_ns_.find(recorded.name);
  const int64_t usual_ns = known != usual_ns_.end() ? known->second : kUsualCallNs;
  const bool is_deep = queues_[LastOf(call).stream].fullest >= kUsualDepth / 2;
  return ns > usual_ns * (is_deep ? kSlowerIfDeep : kSlowerOtherwise) ? std::optional(usual_ns)
                                                                      : std::nullopt;
}

uint32_t LaunchQueues::MustLeaveFor(const Draft::Call& call) const {
  const Draft::Op& first = draft_.ops[call.launched.front()];
  const Queue& queue = queues_[first.stream];
  const uint32_t depth = queue.has_filled ? queue.fullest : std::max(kUsualDepth, queue.fullest);
  return depth > 0 && first.position >= depth
             ? draft_.streams[first.stream].ops[first.position - depth]
             : kNone;
}

}  // namespace brick::replay
