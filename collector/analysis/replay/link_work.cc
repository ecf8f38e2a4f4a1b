#include <algorithm>
#include <utility>

#include "collector/analysis/replay/draft.h"
#include "collector/base/order_statistics.h"

namespace brick::replay {
namespace {

// For a step that has no example of them. Both are typical of traced data-centre GPUs.
constexpr int64_t kUsualQueuedGapNs = 800;
constexpr int64_t kUsualLatencyNs = 2'000;
constexpr size_t kMostGuessedStreams = 16;
// A GPU that also drives a display stops now and then, for less than a stall. No change to the
// program removes that, so such pauses stay. More of them, or a larger share of the step, are
// waits.
constexpr size_t kMostPauses = 2;
constexpr double kLargestPausePercent = 15;

class WorkLinker {
 public:
  explicit WorkLinker(Draft& draft)
      : draft_(draft), graph_(draft.graph), rank_(graph_.ranks[draft.rank]) {}

  void Link() && {
    MeasureLatencies();
    for (uint32_t op = 0; op < draft_.ops.size(); ++op) {
      if (draft_.ops[op].work != kNone) Link(op);
    }
    rank_.finish = graph_.Add({.rank = draft_.rank});
    int64_t finish_ns = rank_.counted_from_ns;
    const auto await = [&](uint32_t task) {
      graph_.Link(task, rank_.finish);
      finish_ns = std::max(finish_ns, graph_.tasks[task].end_ns);
    };
    if (draft_.end_ns && !draft_.lanes.empty()) await(draft_.lanes.front().tasks.back());
    for (const Draft::Stream& stream : draft_.streams) {
      if (stream.first_inside != kNone) await(draft_.ops[stream.ops.back()].task);
    }
    graph_.tasks[rank_.finish].start_ns = graph_.tasks[rank_.finish].end_ns = finish_ns;
    KeepRarePauses(finish_ns - rank_.counted_from_ns);
  }

 private:
  struct Cause {
    uint32_t task;
    Dependency::Kind kind;
    int64_t end_ns;
    int64_t usual_lag_ns;
  };

  void MeasureLatencies() {
    std::vector<int64_t> gaps_ns;
    std::vector<int64_t> latencies_ns;
    for (const Draft::Op& op : draft_.ops) {
      const uint32_t previous = draft_.Previous(op);
      if (op.launch == nullptr || previous == kNone || !op.events.empty()) continue;
      const int64_t launched_ns = graph_.tasks[op.launch->task].end_ns;
      const int64_t free_ns = draft_.ops[previous].end_ns;
      if (launched_ns + 2 * kUsualCallNs < free_ns) gaps_ns.push_back(op.start_ns - free_ns);
      if (launched_ns > free_ns) latencies_ns.push_back(op.start_ns - launched_ns);
    }
    const auto usual = [](std::vector<int64_t> times_ns, int64_t otherwise_ns) {
      std::erase_if(times_ns, [](int64_t ns) { return ns > kLatencyNs; });
      return times_ns.empty() ? otherwise_ns : std::max<int64_t>(0, MedianOf(std::move(times_ns)));
    };
    rank_.queued_gap_ns = usual(std::move(gaps_ns), kUsualQueuedGapNs);
    rank_.latency_ns = usual(std::move(latencies_ns), kUsualLatencyNs);
  }

  void Follow(uint32_t op, Dependency::Kind kind) {
    causes_.push_back({draft_.TaskOf(op), kind, draft_.ops[op].end_ns, rank_.queued_gap_ns});
  }

  // On each other stream, the last work that was launched before it and had ended by its start.
  void GuessEvents(const Draft::Op& op) {
    const size_t known = causes_.size();
    for (uint32_t i = 0; i < std::min(draft_.streams.size(), kMostGuessedStreams); ++i) {
      const std::vector<uint32_t>& others = draft_.streams[i].ops;
      const auto after = std::ranges::partition_point(others, [&](uint32_t other) {
        return draft_.ops[other].recorded.correlation < op.recorded.correlation;
      });
      if (i != op.stream && after != others.begin() && draft_.ops[after[-1]].end_ns <= op.start_ns)
        Follow(after[-1], Dependency::Kind::kAssumedEvent);
    }
    if (causes_.size() > known) ++graph_.assumed.stream_waits;
  }

  void ListCauses(const Draft::Op& op) {
    causes_.clear();
    if (op.launch != nullptr) {
      graph_.work[op.work].launch = op.launch->task;
      causes_.push_back({op.launch->task, Dependency::Kind::kLaunch,
                         graph_.tasks[op.launch->task].end_ns, rank_.latency_ns});
    } else {
      ++graph_.assumed.unlaunched;
    }
    const Draft::Stream& stream = draft_.streams[op.stream];
    if (op.position > 0) {
      Follow(draft_.Previous(op), Dependency::Kind::kStream);
    } else if (!draft_.is_span) {
      const int64_t long_ago_ns = -2 * kLatestNs;
      causes_.push_back(
          {graph_.AddEarlier(draft_.rank, long_ago_ns, draft_.ops[stream.ops.back()].task),
           Dependency::Kind::kStream, long_ago_ns, rank_.queued_gap_ns});
    }
    for (const uint32_t event : op.events) Follow(event, Dependency::Kind::kEvent);
    const bool is_first = op.launch != nullptr && &draft_.ops[op.launch->launched.front()] == &op;
    const bool is_collective = op.recorded.kind->kind == Category::kCommunication;
    if (is_first && op.events.empty() && (op.launch->follows_stream_wait || is_collective))
      GuessEvents(op);
    if (op.launch != nullptr || op.position > 0) return;
    // Nothing says when it could have started.
    causes_.push_back(draft_.is_span ? Cause{graph_.AddEarlier(draft_.rank, op.start_ns),
                                             Dependency::Kind::kOrder, op.start_ns, 0}
                                     : Cause{draft_.start, Dependency::Kind::kOrder,
                                             graph_.tasks[draft_.start].end_ns, 0});
  }

  const Cause& Last() const {
    return *std::ranges::max_element(
        causes_, {}, [](const Cause& cause) { return cause.end_ns + cause.usual_lag_ns; });
  }

  // Work that starts later than it could, and just after other work has ended, waited for that.
  void InferWait(uint32_t id) {
    const Draft::Op& op = draft_.ops[id];
    const int64_t ready_ns = Last().end_ns;
    const int64_t delay_ns = op.start_ns - ready_ns;
    if (delay_ns <= 2 * Last().usual_lag_ns + kUsualLatencyNs) return;
    const uint32_t other = draft_.LastEnded(op.start_ns);
    if (other >= id || draft_.ops[other].end_ns <= ready_ns ||
        op.start_ns - draft_.ops[other].end_ns > std::min(kLatencyNs, delay_ns / 2))
      return;
    Follow(other, Dependency::Kind::kAssumedEvent);
    ++graph_.assumed.stream_waits;
  }

  // The dependency that held the work up keeps its recorded lag, unless that is too long to be a
  // latency. The others get the usual one.
  void Link(uint32_t id) {
    const Draft::Op& op = draft_.ops[id];
    ListCauses(op);
    InferWait(id);
    const Cause& last = Last();
    const uint32_t returns = graph_.work[op.work].returns;
    const bool is_staged = returns != kNone && graph_.tasks[returns].blocks;
    const bool follows_host_function = op.launch != nullptr && op.launch->follows_host_function;
    for (const Cause& cause : causes_) {
      const int64_t slack_ns = op.start_ns - cause.end_ns;
      const bool is_long = &cause == &last && slack_ns > kLatencyNs;
      if (is_long && follows_host_function) {
        graph_.Link(cause.task, op.task, Dependency::Kind::kHostFunction, slack_ns);
      } else {
        const bool keeps = &cause == &last && (!is_long || is_staged);
        graph_.Link(cause.task, op.task, cause.kind,
                    keeps ? slack_ns : std::min(slack_ns, cause.usual_lag_ns));
        if (is_long && !keeps) delays_.emplace_back(graph_.dependencies.size() - 1, slack_ns);
      }
    }
  }

  void KeepRarePauses(int64_t step_ns) {
    int64_t all_ns = 0;
    for (const auto& [dependency, ns] : delays_) {
      if (ns >= kStallNs) return;
      all_ns += ns;
    }
    if (delays_.size() > kMostPauses || Percent(all_ns, step_ns) > kLargestPausePercent) return;
    for (const auto& [dependency, ns] : delays_) graph_.dependencies[dependency].lag_ns = ns;
    graph_.assumed.pauses += std::ssize(delays_);
  }

  Draft& draft_;
  Graph& graph_;
  Rank& rank_;
  std::vector<Cause> causes_;                       // Of the work at hand.
  std::vector<std::pair<size_t, int64_t>> delays_;  // The dependencies whose lags were too long.
};

}  // namespace

void LinkWork(Draft& draft) { WorkLinker(draft).Link(); }

}  // namespace brick::replay
