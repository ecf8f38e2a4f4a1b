#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/strings/match.h>

#include <algorithm>
#include <numeric>
#include <tuple>
#include <utility>

#include "collector/analysis/names/transfers.h"
#include "collector/analysis/replay/dependencies.h"
#include "collector/analysis/replay/draft.h"

namespace brick::replay {
namespace {

bool IsMigration(const Excerpt::Work& work) {
  return work.kind->shape.migration() == v1::Shape::MIGRATION_ON_DEMAND;
}

class WorkPlacer {
 public:
  explicit WorkPlacer(Draft& draft)
      : draft_(draft), excerpt_(draft.excerpt), window_(excerpt_.window) {}

  bool Place() && {
    MakeLanes();
    for (const Excerpt::Work& work : excerpt_.work) Add(work);
    if (!has_work_) return false;
    Graph& graph = draft_.graph;
    graph.streams += static_cast<uint32_t>(draft_.streams.size());
    graph.ranks.push_back({.process = excerpt_.process,
                           .counted_from_ns = std::max(window_.counted_from_ns, draft_.start_ns),
                           .page_faults = std::move(page_faults_)});
    draft_.by_end.resize(draft_.ops.size());
    std::iota(draft_.by_end.begin(), draft_.by_end.end(), 0);
    std::ranges::stable_sort(draft_.by_end, {}, [&](uint32_t op) { return draft_.ops[op].end_ns; });
    FollowRecords();
    MarkUnrecordedWaits();
    return true;
  }

 private:
  // A span begins with its first work, or with the call that launches it.
  void MakeLanes() {
    std::vector<int64_t> threads;
    draft_.start_ns = draft_.is_span ? kLatestNs : window_.start_ns;
    if (!draft_.is_span) {
      draft_.end_ns = window_.end_ns;
      threads.push_back(window_.thread);
    }
    absl::flat_hash_set<int64_t> known(threads.begin(), threads.end());
    for (const Excerpt::Work& work : excerpt_.work) {
      if (draft_.is_span && work.start_ns < window_.start_ns) continue;
      if (draft_.is_span)
        draft_.start_ns =
            std::min(draft_.start_ns, work.launch ? work.launch->start_ns : work.start_ns);
      if (work.launch && (draft_.is_span || work.launch->start_ns >= window_.start_ns) &&
          known.insert(work.launch->thread).second)
        threads.push_back(work.launch->thread);
    }
    for (const int64_t thread : threads) {
      lanes_[thread] = draft_.lanes.size();
      Draft::Lane& lane = draft_.lanes.emplace_back(
          Draft::Lane{thread, std::max(draft_.start_ns, window_.start_ns)});
      const auto own = excerpt_.threads.find(thread);
      if (own == excerpt_.threads.end()) continue;
      for (const Excerpt::Call& call : own->second.calls) {
        if (call.start_ns < draft_.start_ns) {
          lane.start_ns = std::max(lane.start_ns, call.end_ns);
          continue;
        }
        lane.start_ns = std::min(lane.start_ns, call.start_ns);
        lane.calls.push_back({call});
        if (call.correlation == 0) continue;
        correlations_ = {std::min(correlations_.first, call.correlation),
                         std::max(correlations_.second, call.correlation)};
      }
    }
  }

  Draft::Call* CallOf(const Excerpt::Work& work) {
    const auto lane = work.launch ? lanes_.find(work.launch->thread) : lanes_.end();
    if (lane == lanes_.end()) return nullptr;
    std::vector<Draft::Call>& calls = draft_.lanes[lane->second].calls;
    const auto after = std::ranges::upper_bound(
        calls, work.launch->start_ns, {}, [](const auto& call) { return call.recorded.start_ns; });
    return after != calls.begin() && after[-1].recorded.end_ns >= work.launch->start_ns ? &after[-1]
                                                                                        : nullptr;
  }

  bool IsEarlier(const Excerpt::Work& work) const {
    if (draft_.is_span) return work.start_ns < window_.start_ns;
    if (work.launch) return work.launch->start_ns < window_.start_ns;
    return work.correlation != 0 ? work.correlation < correlations_.first
                                 : work.start_ns < window_.counted_from_ns;
  }

  void Add(const Excerpt::Work& work) {
    const int64_t idle_from_ns = std::exchange(last_end_ns_, work.end_ns);
    if (IsMigration(work)) {
      const int64_t from_ns =
          std::max(idle_from_ns < work.start_ns ? idle_from_ns : last_start_ns_,
                   page_faults_.empty() ? INT64_MIN : page_faults_.back().end_ns);
      if (from_ns < work.start_ns && work.start_ns - from_ns < kLongestPageFaultNs)
        page_faults_.push_back({from_ns, work.start_ns});
      if (draft_.is_span && work.end_ns > last_finish_ns_) draft_.end_ns = work.end_ns;
      return;
    }
    last_start_ns_ = work.start_ns;
    last_finish_ns_ = std::max(last_finish_ns_, work.end_ns);
    if (draft_.is_span) draft_.end_ns.reset();
    if (!draft_.is_span && !work.launch && work.correlation > correlations_.second) return;
    const v1::Shape& shape = work.kind->shape;
    const auto [entry, added] =
        streams_.try_emplace({shape.device(), shape.context(), shape.stream()}, streams_.size());
    Draft::Stream& stream = added ? draft_.streams.emplace_back() : draft_.streams[entry->second];
    const int64_t free_ns = stream.ops.empty() ? INT64_MIN : draft_.ops[stream.ops.back()].end_ns;
    const auto id = static_cast<uint32_t>(draft_.ops.size());
    Draft::Op& op = draft_.ops.emplace_back(Draft::Op{work, std::max(work.start_ns, free_ns),
                                                      std::max(work.end_ns, free_ns), entry->second,
                                                      static_cast<uint32_t>(stream.ops.size())});
    stream.ops.push_back(id);
    if (stream.first_inside == kNone && IsEarlier(work)) return;
    stream.first_inside = std::min(stream.first_inside, op.position);
    has_work_ = true;
    Draft::Call* call = CallOf(work);
    if (call != nullptr) call->launched.push_back(id);
    op.launch = call;
    Graph& graph = draft_.graph;
    op.work = static_cast<uint32_t>(graph.work.size());
    op.task = graph.Add({.kind = Task::Kind::kWork,
                         .rank = draft_.rank,
                         .start_ns = op.start_ns,
                         .end_ns = op.end_ns,
                         .ns = op.end_ns - op.start_ns,
                         .brick = work.brick,
                         .work = op.work});
    graph.work.push_back(
        {.kind = work.kind,
         .bytes = work.bytes,
         .task = op.task,
         .stream = graph.streams + op.stream,
         .is_replayed = call != nullptr && call->recorded.kind == CallKind::kGraphLaunch});
  }

  void FollowRecords() {
    std::vector<Draft::Call*> blocking;
    for (Draft::Lane& lane : draft_.lanes) {
      for (Draft::Call& call : lane.calls) {
        const CallKind kind = call.recorded.kind;
        call.may_block = kind == CallKind::kSynchronize || kind == CallKind::kRelease ||
                         call.recorded.polls > 1 || DurationNs(call.recorded) >= kStallNs;
        if (call.may_block) blocking.push_back(&call);
      }
    }
    std::ranges::stable_sort(blocking, std::greater(),
                             [](const Draft::Call* call) { return call->recorded.end_ns; });
    Dependencies dependencies;
    auto sync = excerpt_.syncs.begin();
    const auto reach = [&](int64_t correlation) {
      for (; sync != excerpt_.syncs.end() && sync->correlation <= correlation; ++sync)
        dependencies.AddSync(*sync);
    };
    // The two clocks may differ a little, so a call is asked about only well after its end.
    const auto end_calls = [&](int64_t time_ns) {
      for (; !blocking.empty() && blocking.back()->recorded.end_ns + kLatencyNs < time_ns;
           blocking.pop_back()) {
        Draft::Call& call = *blocking.back();
        reach(call.recorded.correlation);
        const Dependencies::Awaited awaited = dependencies.AwaitedBy(call.recorded.correlation);
        call.is_wait_known = awaited.is_known;
        for (const Dependencies::Done& done : awaited.work)
          call.awaited.push_back(static_cast<uint32_t>(done.id));
      }
    };
    for (size_t id = 0; id < draft_.ops.size(); ++id) {
      Draft::Op& op = draft_.ops[id];
      end_calls(op.recorded.start_ns);
      reach(op.recorded.correlation);
      const v1::Shape& shape = op.recorded.kind->shape;
      const Dependencies::Before before =
          dependencies.AddWork({shape.context(), shape.stream()},
                               {op.recorded.correlation, op.end_ns, static_cast<int64_t>(id)});
      for (const Dependencies::Done& done : before.through_events)
        op.events.push_back(static_cast<uint32_t>(done.id));
    }
    end_calls(INT64_MAX);
  }

  void MarkUnrecordedWaits() {
    const bool has_events =
        std::ranges::count(excerpt_.syncs, Sync::kEventRecorded, &Sync::type) > 0;
    const CallTable& names = draft_.graph.catalog->names().calls;
    for (Draft::Lane& lane : draft_.lanes) {
      bool follows_stream_wait = false;
      bool follows_host_function = false;
      for (Draft::Call& call : lane.calls) {
        call.follows_stream_wait = follows_stream_wait;
        call.follows_host_function = follows_host_function;
        if (!call.launched.empty()) follows_stream_wait = follows_host_function = false;
        follows_host_function |= call.recorded.kind == CallKind::kHostFunction;
        follows_stream_wait |= !has_events && call.recorded.kind == CallKind::kOther &&
                               absl::StrContains(names[call.recorded.name], "StreamWaitEvent");
      }
    }
  }

  Draft& draft_;
  const Excerpt& excerpt_;
  const Window& window_;
  absl::flat_hash_map<int64_t, size_t> lanes_;  // By thread.
  // By device, context and stream.
  absl::flat_hash_map<std::tuple<uint32_t, uint32_t, uint32_t>, uint32_t> streams_;
  std::pair<int64_t, int64_t> correlations_ = {INT64_MAX, INT64_MIN};  // Of the step's calls.
  std::vector<Selection::Window> page_faults_;
  // These two are of work other than migrations.
  int64_t last_start_ns_ = -kLatestNs;
  int64_t last_finish_ns_ = -kLatestNs;
  int64_t last_end_ns_ = -kLatestNs;  // Of the work that started last.
  bool has_work_ = false;
};

}  // namespace

uint32_t Draft::TaskOf(uint32_t id) {
  Op& op = ops[id];
  if (op.task != kNone) return op.task;
  const Stream& stream = streams[op.stream];
  if (stream.first_inside == kNone) return op.task = graph.AddEarlier(rank, op.end_ns);
  const auto each_lap = static_cast<uint32_t>(stream.ops.size()) - stream.first_inside;
  const uint32_t back = stream.first_inside - 1 - op.position;
  const uint32_t twin = ops[stream.ops[stream.ops.size() - 1 - back % each_lap]].task;
  return op.task = graph.AddEarlier(rank, op.end_ns, twin, 1 + back / each_lap);
}

uint32_t Draft::LastEnded(const std::vector<uint32_t>& in_order_of_ends, int64_t time_ns) const {
  const auto after = std::ranges::upper_bound(in_order_of_ends, time_ns, {},
                                              [&](uint32_t op) { return ops[op].end_ns; });
  return after != in_order_of_ends.begin() ? after[-1] : kNone;
}

bool PlaceWork(Draft& draft) { return WorkPlacer(draft).Place(); }

}  // namespace brick::replay
