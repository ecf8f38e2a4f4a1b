#include "collector/service/live/live.h"

#include <absl/time/clock.h>

#include <algorithm>
#include <condition_variable>
#include <list>
#include <mutex>
#include <thread>

#include "collector/analysis/roofline/ptx_cache.h"
#include "collector/base/utf8.h"
#include "collector/service/live/metrics.h"
#include "collector/service/live/view.h"
#include "collector/service/live/windows.h"

namespace brick {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::milliseconds;

// Work is usually here this long after its end: CUPTI's flush and the relay's batch.
constexpr int64_t kDeliveryNs = 350'000'000;
// For the epochs that one view or one scrape catches up on.
constexpr milliseconds kViewBudget{400};
constexpr milliseconds kScrapeBudget{2000};
constexpr milliseconds kBusyScrapeBudget{40};
constexpr milliseconds kCountingPeriod{200};
constexpr milliseconds kLongestOnce{30'000};
constexpr size_t kMaxFilters = 8;
// A run's opening is an eighth of the store's bytes, which is quick to summarise for every view.
constexpr size_t kOpeningShare = 8;

bool IsActive(const LiveStream& stream) { return stream.connections > 0 && stream.is_running(); }

bool IsRecording(const LiveStream& stream) {
  return IsActive(stream) && !stream.indexed.progress.paused();
}

// Once all processes have ended or lost their links, time stands still, so that their last work
// stays in view.
int64_t PresentNs(const LiveStore::Snapshot& snapshot, int64_t now_ns) {
  int64_t ended_ns = 0;
  for (const LiveStream& stream : snapshot.streams) {
    if (IsActive(stream)) return now_ns - kDeliveryNs;
    const v1::Progress& progress = stream.indexed.progress;
    ended_ns = std::max(ended_ns, WrappingAdd(progress.realtime_ns(), progress.clock_offset_ns()));
  }
  return ended_ns > 0 ? std::min(ended_ns, now_ns) : now_ns;
}

ProcessDetails DetailsOf(const LiveStore::Snapshot& snapshot, uint64_t id) {
  ProcessDetails details;
  for (const LiveStream& stream : snapshot.streams) {
    if (stream.indexed.id != id || stream.details == nullptr) continue;
    for (const SharedChunk& chunk : stream.details->chunks())
      details.Extend(chunk->batch().details()).IgnoreError();
  }
  return details;
}

// Of the newest batch, if that is fresh.
std::optional<int64_t> EndOfNewsNs(const LiveStore::Snapshot& snapshot, int64_t now_ns) {
  if (snapshot.tail.pieces.empty()) return std::nullopt;
  const LiveBatch& newest = *snapshot.tail.pieces.back().batch;
  for (const LiveStream& stream : snapshot.streams) {
    if (stream.indexed.id == newest.batch().stream() && now_ns - newest.arrived_ns < kSecondNs)
      return WrappingAdd(newest.batch().last_ns(), stream.indexed.process.time_base_ns());
  }
  return std::nullopt;
}

}  // namespace

struct Live::State {
  explicit State(Tuning tuning)
      : has_real_clock(!tuning.now_ns),
        now_ns(has_real_clock ? SteadyNs : std::move(tuning.now_ns)),
        opening_bytes(tuning.kept_bytes / kOpeningShare),
        store({tuning.kept_bytes, tuning.epoch_bytes}) {}

  // The latest used is first.
  LiveWindows& WindowsFor(const Filter& filter) {
    const auto known = std::ranges::find(windows, filter, &std::pair<Filter, LiveWindows>::first);
    if (known != windows.end()) {
      windows.splice(windows.begin(), windows, known);
    } else {
      windows.emplace_front(filter, LiveWindows(filter, parts, opening_bytes));
      if (windows.size() > kMaxFilters) windows.pop_back();
    }
    return windows.front().second;
  }

  absl::StatusOr<v1::View> View(const v1::ViewRequest& request, bool& is_final);
  // Returns false if there is no epoch left to count.
  bool CountOne();
  void KeepCounting(const std::stop_token& stop);

  const bool has_real_clock;
  const std::function<int64_t()> now_ns;
  const size_t opening_bytes;
  LiveStore store;
  PtxCache ptx_cache;
  EpochParts parts;

  std::mutex view_mutex;
  std::list<std::pair<Filter, LiveWindows>> windows;

  std::mutex counting_mutex;
  int64_t next_counted = 0;  // An epoch's number.
  std::mutex metrics_mutex;
  MetricCounters counters;
  // Scrapes ask the counting thread to catch up, and it tells them when it has.
  std::condition_variable_any counting_changed;
  uint64_t scrapes = 0;
  uint64_t served_scrapes = 0;
  std::jthread counter;
};

absl::StatusOr<v1::View> Live::State::View(const v1::ViewRequest& request, bool& is_final) {
  const std::lock_guard lock(view_mutex);
  const int64_t begun_ns = now_ns();
  LiveStore::Snapshot snapshot = store.Take(begun_ns);
  snapshot.is_flooded =
      snapshot.is_flooded && !request.once() && std::ranges::any_of(snapshot.streams, IsRecording);
  const int64_t present_ns = PresentNs(snapshot, begun_ns);
  const bool is_all = request.window_ns() == 0;
  LiveWindows& whole = WindowsFor({});
  whole.Update(snapshot, is_all, present_ns, kViewBudget);

  std::map<uint64_t, Backlog> backlogs;
  int64_t end_ns = present_ns;
  for (const LiveStream& stream : snapshot.streams) {
    const Backlog backlog = IsRecording(stream) ? whole.BacklogOf(stream.indexed.id) : Backlog();
    if (backlog.empty()) continue;
    backlogs[stream.indexed.id] = backlog;
    if (backlog.known_until_ns() > present_ns - kLongestShiftNs)
      end_ns = std::min(end_ns, backlog.known_until_ns());
  }
  const int64_t from_ns = is_all ? INT64_MIN : end_ns - request.window_ns();
  LiveWindows::Window all = whole.Take(snapshot, from_ns, present_ns, request.once());
  const RunReader all_processes = all.events ? *all.events : ReadEpoch(snapshot, {}, {});
  const absl::StatusOr<Filter> filter = FilterOf(request, all_processes.index(), all.activity);
  is_final = !all.catching_up;
  if (!filter.ok()) return filter.status();
  std::optional<LivePart> chosen;
  std::optional<RunReader> chosen_events;
  bool has_holes = all.truncated || all.catching_up;
  if (*filter != Filter()) {
    LiveWindows& own = WindowsFor(*filter);
    own.Update(snapshot, is_all, present_ns, kViewBudget);
    LiveWindows::Window filtered = own.Take(snapshot, from_ns, present_ns, request.once());
    chosen_events = std::move(filtered.events);
    chosen = std::move(filtered.part);
    all.catching_up = filtered.catching_up;
    all.truncated = filtered.truncated;
    has_holes = has_holes || all.truncated || all.catching_up;
  }

  const uint64_t misses = ptx_cache.misses();
  v1::View view = MakeView(
      request,
      {.all = std::move(all.part),
       .chosen = std::move(chosen),
       .all_processes = all_processes,
       .chosen_processes = chosen_events ? *chosen_events : ReadEpoch(snapshot, {}, *filter),
       .activity = all.activity,
       .from_ns = from_ns,
       .until_ns = std::ranges::any_of(snapshot.streams, IsRecording) ? present_ns : INT64_MIN,
       .backlogs = backlogs,
       .history_begin_ns = all.whole_from_ns,
       .history_end_ns = present_ns,
       .has_holes = has_holes,
       .details_of = [&](uint64_t id) { return DetailsOf(snapshot, id); },
       .stack_of = [&](const std::string& kernel) { return whole.StackOf(kernel); },
       .ptx_cache = &ptx_cache});
  is_final = is_final && !all.catching_up && ptx_cache.misses() == misses;
  for (size_t i = 0; i < snapshot.streams.size(); ++i) {
    v1::View::Process& row = *view.mutable_processes(static_cast<int>(i));
    row.set_run(ValidUtf8(snapshot.streams[i].run));
    row.set_run_name(snapshot.streams[i].indexed.run_name);
    row.set_connected(IsActive(snapshot.streams[i]));
  }
  view.set_catching_up(all.catching_up);
  view.set_truncated(all.truncated);
  std::optional<int64_t> news_ns = EndOfNewsNs(snapshot, begun_ns);
  for (const LiveStream& stream : snapshot.streams) {
    const auto backlog = backlogs.find(stream.indexed.id);
    if (backlog != backlogs.end() && filter->Has(stream.indexed))
      news_ns = std::min(news_ns.value_or(INT64_MAX), backlog->second.known_until_ns());
  }
  if (news_ns) view.set_lag_ns(std::max<int64_t>(0, WrappingSub(now_ns(), *news_ns)));
  return view;
}

bool Live::State::CountOne() {
  const std::lock_guard counting(counting_mutex);
  const LiveStore::Snapshot snapshot = store.Take(now_ns(), /*for_counters=*/true);
  const int64_t missed = std::max<int64_t>(0, snapshot.first_epoch() - next_counted);
  next_counted += missed;
  const Epoch* epoch =
      next_counted < snapshot.tail.number
          ? snapshot.epochs[static_cast<size_t>(next_counted++ - snapshot.first_epoch())].get()
          : nullptr;
  const std::shared_ptr<const LivePart> part =
      epoch != nullptr ? parts.Of(snapshot, *epoch, {}) : nullptr;
  const std::lock_guard lock(metrics_mutex);
  // A scrape may have seen a later snapshot meanwhile.
  counters.Follow(store.Take(now_ns(), /*for_counters=*/true), now_ns());
  if (missed > 0) counters.AddMissed(missed);
  if (epoch != nullptr) counters.Add(*part, snapshot, *epoch);
  return epoch != nullptr;
}

void Live::State::KeepCounting(const std::stop_token& stop) {
  std::unique_lock lock(metrics_mutex);
  while (!stop.stop_requested()) {
    const uint64_t asked = scrapes;
    lock.unlock();
    const bool has_counted = CountOne();
    lock.lock();
    if (has_counted) continue;
    served_scrapes = asked;
    counting_changed.notify_all();
    counting_changed.wait_for(lock, stop, kCountingPeriod, [&] { return scrapes != asked; });
  }
}

Live::Live(bool counts_always) : Live(counts_always, Tuning()) {}

Live::Live(bool counts_always, Tuning tuning) : state_(std::make_unique<State>(std::move(tuning))) {
  if (!counts_always) return;
  state_->counter =
      std::jthread([&state = *state_](const std::stop_token& stop) { state.KeepCounting(stop); });
}

Live::~Live() = default;

void Live::Connect(uint64_t stream, const v1::Process& process, const std::string& run,
                   uint64_t run_id) {
  state_->store.Connect(stream, process, run, run_id, state_->now_ns());
}

void Live::Add(const v1::Batch& batch) {
  const int64_t now_ns = state_->now_ns();
  state_->store.Add(batch, now_ns, state_->has_real_clock ? absl::GetCurrentTimeNanos() : now_ns);
}

void Live::Disconnect(uint64_t stream) { state_->store.Disconnect(stream); }

size_t Live::Reset(int64_t pid) { return state_->store.Reset(pid, state_->now_ns()); }

absl::StatusOr<v1::View> Live::View(const v1::ViewRequest& request,
                                    const std::function<bool()>& is_cancelled) {
  if (request.window_ns() < 0 || request.window_ns() > kLongestWindowNs)
    return absl::InvalidArgumentError("a live window is at most 60 s, or all");
  const Clock::time_point deadline = Clock::now() + kLongestOnce;
  for (bool is_final = false;; state_->ptx_cache.WaitUntilIdle(kViewBudget)) {
    absl::StatusOr<v1::View> view = state_->View(request, is_final);
    if (is_final || !request.once() || Clock::now() > deadline || (is_cancelled && is_cancelled()))
      return view;
  }
}

// While a process is recording, the counting thread may never catch up. So a scrape then hardly
// waits for it, and says how far behind it is.
std::string Live::Metrics() {
  State& state = *state_;
  state.store.Cut(state.now_ns());
  if (state.counter.joinable()) {
    const bool is_busy = std::ranges::any_of(state.store.Take(state.now_ns()).streams, IsRecording);
    const milliseconds budget = is_busy ? kBusyScrapeBudget : kScrapeBudget;
    std::unique_lock lock(state.metrics_mutex);
    const uint64_t own = ++state.scrapes;
    state.counting_changed.notify_all();
    state.counting_changed.wait_for(lock, budget, [&] { return state.served_scrapes >= own; });
  } else {
    for (const Clock::time_point deadline = Clock::now() + kLongestOnce;
         state.CountOne() && Clock::now() < deadline;) {
    }
  }
  const RunReader processes = ReadEpoch(state.store.Take(state.now_ns()), {}, {});
  const std::lock_guard lock(state.metrics_mutex);
  const LiveStore::Snapshot counted = state.store.Take(state.now_ns(), /*for_counters=*/true);
  state.counters.Follow(counted, state.now_ns());
  return state.counters.Text(counted, processes);
}

}  // namespace brick
