#include <absl/strings/match.h>

#include <algorithm>
#include <utility>

#include "collector/analysis/names/transfers.h"
#include "collector/analysis/replay/draft.h"
#include "collector/analysis/replay/launch_queue.h"

namespace brick::replay {
namespace {

// A sync that goes on for longer than this after its work has ended waits for something else.
constexpr int64_t kLongestWakeUpNs = kStallNs;
constexpr size_t kMostAwaited = 32;  // Streams that end earlier are left out of a device's sync.
// Fewer queries in a row, or in less time, are no loop that waits.
constexpr int kFewestPolls = 4;
constexpr int64_t kShortestPollingNs = kLatencyNs;

class LaneCutter {
 public:
  LaneCutter(Draft& draft, const LaunchQueues& queues, Draft::Lane& lane)
      : draft_(draft), graph_(draft.graph), queues_(queues), lane_(lane), now_ns_(lane.start_ns) {
    const auto own = draft.excerpt.threads.find(lane.thread);
    if (own != draft.excerpt.threads.end()) all_ranges_ = own->second.ranges;
    // A range around a helper's whole loop does not tell its work from its waiting.
    const Window& window = draft.excerpt.window;
    if (&lane != &draft.lanes.front()) {
      std::erase_if(all_ranges_, [&](const Excerpt::Range& range) {
        return range.start_ns < window.start_ns && range.end_ns > window.end_ns;
      });
    }
    ranges_ = all_ranges_;
  }

  void Cut() && {
    const uint32_t earlier = graph_.AddEarlier(draft_.rank, now_ns_);
    const uint32_t start = Append({}, now_ns_, now_ns_);
    graph_.Link(earlier, start);
    const bool is_main = draft_.start == kNone;
    if (is_main) draft_.start = start;
    // A helper that is in the middle of a range goes on at its own pace.
    const bool is_at_work = !all_ranges_.empty() && all_ranges_.front().start_ns < now_ns_;
    if (!is_main && !is_at_work && graph_.tasks[draft_.start].end_ns <= now_ns_)
      graph_.Link(draft_.start, start);
    for (Draft::Call& call : lane_.calls) {
      AddCodeUpTo(call.recorded.start_ns);
      call.launched.empty() ? AddOtherCall(call) : AddLaunch(call);
    }
    if (draft_.end_ns)
      AddCodeUpTo(is_main ? *draft_.end_ns : std::min(*draft_.end_ns, LastRangeEndNs()));
    graph_.tasks[earlier].twin = lane_.tasks.back();
  }

 private:
  int64_t LastRangeEndNs() const {
    return all_ranges_.empty() ? now_ns_
                               : std::ranges::max(all_ranges_, {}, &Excerpt::Range::end_ns).end_ns;
  }

  uint32_t Append(Task task, int64_t start_ns, int64_t end_ns) {
    task.rank = draft_.rank;
    task.start_ns = std::max(start_ns, now_ns_);
    task.end_ns = now_ns_ = std::max(end_ns, task.start_ns);
    task.ns = task.end_ns - task.start_ns;
    const uint32_t id = graph_.Add(task);
    if (!lane_.tasks.empty()) graph_.Link(lane_.tasks.back(), id);
    return lane_.tasks.emplace_back(id);
  }

  uint32_t Append(const Draft::Call& call, int64_t start_ns, int64_t end_ns) {
    return Append({.kind = Task::Kind::kCall,
                   .call = call.recorded.kind,
                   .brick = call.recorded.brick,
                   .name = call.recorded.name,
                   .work = call.launched.empty() ? kNone : draft_.ops[call.launched.front()].work},
                  start_ns, end_ns);
  }

  // A clock that is a little off may have the work end after the task's start.
  void Await(uint32_t op, uint32_t task, Dependency::Kind kind) {
    const int64_t lag_ns =
        std::min<int64_t>(0, graph_.tasks[task].start_ns - draft_.ops[op].end_ns);
    graph_.Link(draft_.TaskOf(op), task, kind, lag_ns);
  }

  void AddCodeUpTo(int64_t time_ns) {
    if (time_ns <= now_ns_) return;
    for (; !ranges_.empty() && ranges_.front().start_ns < time_ns; ranges_ = ranges_.subspan(1)) {
      const Excerpt::Range& range = ranges_.front();
      const HostRow row{.start_ns = range.start_ns,
                        .end_ns = range.end_ns,
                        .thread = nullptr,
                        .brick = range.brick,
                        .name = 0,
                        .kind = CallKind::kOther,
                        .is_range = true};
      timeline_.Enter({&row, 1});
    }
    timeline_.ForgetBefore(now_ns_);
    timeline_.ForEachPiece(
        now_ns_, time_ns,
        [&](const HostTimeline::Activity& doing, int64_t start_ns, int64_t end_ns) {
          const bool waits = graph_.catalog->IsHostCollective(doing.brick);
          Append({.kind = waits ? Task::Kind::kHostCollective : Task::Kind::kHostCode,
                  .brick = doing.brick},
                 start_ns, end_ns);
        });
  }

  const std::string& NameOf(const Draft::Call& call) const {
    return graph_.catalog->names().calls[call.recorded.name];
  }

  // A copy from pageable memory returns once it is staged, which is shortly before its end. A
  // launch blocks under CUDA_LAUNCH_BLOCKING.
  bool BlocksOnItsWork(const Draft::Call& call) const {
    const Draft::Op& last = draft_.ops[call.launched.back()];
    const v1::Shape& shape = last.recorded.kind->shape;
    if (call.recorded.kind == CallKind::kKernelLaunch)
      return DurationNs(last) >= kLongKernelNs && ReturnsRightAfter(call.recorded, last);
    return call.recorded.kind == CallKind::kTransfer && shape.type() == v1::Shape::TYPE_COPY &&
           call.recorded.end_ns > last.start_ns &&
           (IsPageable(shape) || (!absl::StrContains(NameOf(call), "Async") &&
                                  call.recorded.end_ns + kLatencyNs >= last.end_ns));
  }

  static bool ReturnsRightAfter(const Excerpt::Call& call, const Draft::Op& op) {
    return op.end_ns <= call.end_ns && call.end_ns - op.end_ns <= kLatencyNs;
  }

  // The driver may drain a stream inside any call, such as one that loads code or allocates.
  bool WaitsForItsStream(const Draft::Call& call) const {
    const uint32_t previous = draft_.Previous(draft_.ops[call.launched.front()]);
    return DurationNs(call.recorded) >= kStallNs && previous != kNone &&
           ReturnsRightAfter(call.recorded, draft_.ops[previous]);
  }

  void AddLaunch(Draft::Call& call) {
    const Excerpt::Call& recorded = call.recorded;
    const Draft::Op& first = draft_.ops[call.launched.front()];
    const uint32_t last = call.launched.back();
    const bool blocks = BlocksOnItsWork(call);
    uint32_t& returns = graph_.work[draft_.ops[last].work].returns;
    if (blocks) {
      int64_t free_ns = INT64_MIN;
      if (const uint32_t previous = draft_.Previous(first); previous != kNone)
        free_ns = draft_.ops[previous].end_ns;
      for (const uint32_t op : first.events) free_ns = std::max(free_ns, draft_.ops[op].end_ns);
      const bool is_held_up =
          free_ns > recorded.start_ns || first.start_ns - recorded.start_ns > kLatencyNs;
      call.task = Append(call, recorded.start_ns,
                         std::min(first.start_ns,
                                  is_held_up ? recorded.start_ns + kUsualCallNs : recorded.end_ns));
      returns = Append(call, std::min(draft_.ops[last].end_ns, recorded.end_ns), recorded.end_ns);
      graph_.tasks[returns].blocks = true;
      Await(last, returns, Dependency::Kind::kResult);
    } else if (const std::optional<int64_t> own_ns = queues_.OwnTimeIfFull(call)) {
      const uint32_t left = queues_.LastToLeave(call);
      call.task = Append(call, recorded.end_ns - *own_ns, recorded.end_ns);
      graph_.Link(draft_.TaskOf(left), call.task, Dependency::Kind::kQueue,
                  std::min(kLatencyNs, graph_.tasks[call.task].start_ns - draft_.ops[left].end_ns));
    } else if (WaitsForItsStream(call)) {
      const uint32_t previous = draft_.Previous(first);
      call.task = Append(call, draft_.ops[previous].end_ns, recorded.end_ns);
      Await(previous, call.task, Dependency::Kind::kResult);
    } else {
      // A graph's first nodes may start before its call returns.
      call.task = Append(call, recorded.start_ns, std::min(recorded.end_ns, first.start_ns));
      if (const uint32_t ahead = queues_.MustLeaveFor(call); ahead != kNone)
        Await(ahead, call.task, Dependency::Kind::kQueue);
      if (now_ns_ < recorded.end_ns) returns = Append(call, now_ns_, recorded.end_ns);
    }
    last_stream_ = draft_.ops[last].stream;
    draft_.stops.push_back({recorded.start_ns, recorded.end_ns, blocks, &call});
  }

  void AddOtherCall(const Draft::Call& call) {
    const Excerpt::Call& recorded = call.recorded;
    const Draft::Ops awaited = AwaitedBy(call);
    int64_t ready_ns = recorded.start_ns;
    for (const uint32_t op : awaited) ready_ns = std::max(ready_ns, draft_.ops[op].end_ns);
    const bool is_sync = recorded.kind == CallKind::kSynchronize;
    if (is_sync && !call.follows_host_function && recorded.end_ns - ready_ns > kLongestWakeUpNs)
      ready_ns = recorded.end_ns - kUsualCallNs;
    const uint32_t task = Append(call, std::min(ready_ns, recorded.end_ns), recorded.end_ns);
    if (!is_sync && awaited.empty()) return;
    graph_.tasks[task].blocks = true;
    for (const uint32_t op : awaited) Await(op, task, Dependency::Kind::kResult);
    draft_.stops.push_back({recorded.start_ns, recorded.end_ns, true, &call});
  }

  Draft::Ops AwaitedBy(const Draft::Call& call) {
    const Excerpt::Call& recorded = call.recorded;
    if (!call.may_block) return {};
    Draft::Ops done = call.awaited;
    const auto end_of = [&](uint32_t op) { return draft_.ops[op].end_ns; };
    // What went on after the call had returned was not waited for.
    const auto runs_on = [&](uint32_t op) { return end_of(op) > recorded.end_ns + kLatencyNs; };
    if (recorded.kind == CallKind::kRelease && std::ranges::any_of(done, runs_on)) return {};
    done.erase(std::remove_if(done.begin(), done.end(), runs_on), done.end());
    std::ranges::sort(done, std::greater(), end_of);
    if (done.size() > kMostAwaited) done.resize(kMostAwaited);
    if (recorded.polls > 0) {
      const bool is_a_loop =
          recorded.polls >= kFewestPolls && DurationNs(recorded) >= kShortestPollingNs;
      const auto ended_it = std::ranges::find_if(done, [&](uint32_t op) {
        return recorded.last_failed_poll_ns <= end_of(op) && end_of(op) <= recorded.end_ns;
      });
      return is_a_loop && ended_it != done.end() ? Draft::Ops{*ended_it} : Draft::Ops();
    }
    if (recorded.kind != CallKind::kSynchronize && recorded.kind != CallKind::kRelease) {
      const bool has_waited =
          !done.empty() && ReturnsRightAfter(recorded, draft_.ops[done.front()]);
      return has_waited ? Draft::Ops{done.front()} : Draft::Ops();
    }
    const std::string& name = NameOf(call);
    if (call.is_wait_known ||
        !(absl::StrContains(name, "Stream") || absl::StrContains(name, "Event")))
      return done;
    ++graph_.assumed.syncs;
    return GuessAwaited(recorded, done);
  }

  // The stream that the thread has used last, and whatever ended just before the call did.
  Draft::Ops GuessAwaited(const Excerpt::Call& call, const Draft::Ops& done) const {
    Draft::Ops awaited;
    int64_t ready_ns = call.start_ns;
    const auto own =
        std::ranges::find(done, last_stream_, [&](uint32_t op) { return draft_.ops[op].stream; });
    if (own != done.end()) {
      awaited.push_back(*own);
      ready_ns = std::max(ready_ns, draft_.ops[*own].end_ns);
    }
    const uint32_t last = draft_.LastEnded(call.end_ns);
    if (last != kNone && call.end_ns - ready_ns > 2 * kUsualCallNs &&
        draft_.ops[last].end_ns > ready_ns &&
        draft_.ops[last].recorded.correlation < call.correlation)
      awaited.push_back(last);
    return awaited;
  }

  Draft& draft_;
  Graph& graph_;
  const LaunchQueues& queues_;
  Draft::Lane& lane_;
  int64_t now_ns_;
  std::vector<Excerpt::Range> all_ranges_;
  std::span<const Excerpt::Range> ranges_;  // Those that are not in the timeline yet.
  HostTimeline timeline_;
  uint32_t last_stream_ = kNone;
};

}  // namespace

void AddHostTasks(Draft& draft) {
  const LaunchQueues queues(draft);
  for (Draft::Lane& lane : draft.lanes) LaneCutter(draft, queues, lane).Cut();
}

}  // namespace brick::replay
