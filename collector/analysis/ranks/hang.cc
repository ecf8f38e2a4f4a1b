// Finds who waits for whom in a job that has stopped.
//
// All ranks of a communicator call its collectives in one order, so their counts of calls say who
// has entered which. Those counts come from the relays, and hold however many events are missing.
// The kernels' records say less: CUPTI withholds those that share a buffer with an unfinished one.
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <functional>
#include <set>

#include "collector/analysis/names/kernel_names.h"
#include "collector/analysis/ranks/ranks.h"
#include "collector/analysis/replay/path_parts.h"
#include "collector/analysis/summary/rows/rows.h"
#include "collector/analysis/summary/rows/site_sums.h"
#include "collector/base/figures.h"
#include "collector/base/utf8.h"

namespace brick {
namespace {

using Hang = v1::Report::Hang;

// A wait is a hang once it is this long, and as long as this many steps.
constexpr int64_t kShortestHangNs = 2'000'000'000;
constexpr int64_t kFewestHungSteps = 5;
// If no rank is known to be missing, the GPUs may only be working through what is queued.
constexpr int64_t kShortestHangOfAllNs = 60'000'000'000;
constexpr int kMostExplained = 16;  // Each reads its process's stacks.

struct RankState {
  size_t process = 0;
  int32_t rank = 0;
  const IndexedStream* stream = nullptr;
  bool counts_are_exact = false;
  bool is_behind = false;  // On some communicator.
  bool is_ahead = false;
  int64_t collective_ns = INT64_MAX;  // The launch of the oldest collective that it waits for.
  int64_t work_ns = INT64_MAX;        // The same for any work.
  int64_t last_call_ns = 0;
  bool is_culprit = false;

  bool waits() const { return collective_ns != INT64_MAX; }
  // A rank that still launches work is not hung, whatever records are missing.
  int64_t StoppedNs() const { return std::max(collective_ns, stream->progress.last_launch_ns()); }
  int64_t WaitedNs() const {
    return waits() ? WrappingSub(stream->progress.realtime_ns(), StoppedNs()) : 0;
  }
  int64_t OnCommonClock(int64_t time_ns) const {
    return WrappingAdd(time_ns, stream->process.time_base_ns());
  }
};

struct Member {
  RankState* state;
  const v1::Communicator* own;
};

class HangFinder {
 public:
  explicit HangFinder(const SummarisedRun& run) : run_(run) {
    for (size_t i = 0; i < run.process_count(); ++i) {
      const IndexedStream& stream = run.stream(i);
      if (stream.progress.communicators().empty()) continue;
      states_.push_back({i, replay::RankOf(run.run().index(), i), &stream,
                         !stream.process.has_paused() && !stream.process.nvtx_attached_late() &&
                             stream.progress.dropped_host() == 0});
    }
    std::ranges::stable_sort(states_, {}, &RankState::rank);
    for (RankState& state : states_) {
      for (const v1::Communicator& own : state.stream->progress.communicators())
        communicators_[own.id()].push_back({&state, &own});
    }
    for (const auto& [id, members] : communicators_) NoteWaits(members);
  }

  std::optional<Hang> Find(int64_t step_ns) {
    const auto longest = std::ranges::max_element(states_, {}, &RankState::WaitedNs);
    if (longest == states_.end() || longest->WaitedNs() < kShortestHangNs ||
        longest->WaitedNs() / kFewestHungSteps < step_ns)
      return std::nullopt;
    Hang hang;
    hang.set_ns(longest->WaitedNs());
    const int64_t start_ns = longest->OnCommonClock(longest->StoppedNs());
    if (IsATimeOfDay(start_ns)) hang.set_start_unix_ns(start_ns);
    end_ns_ = WrappingAdd(start_ns, hang.ns());
    FindCulprits();
    for (const RankState& state : states_) {
      if (state.is_culprit)
        Describe(state, hang.culprits_size() < kMostExplained, *hang.add_culprits());
      if (!state.is_culprit && state.waits()) hang.set_waiting_count(hang.waiting_count() + 1);
    }
    std::vector<std::pair<bool, Hang::Collective>> rows;
    for (const auto& [id, members] : communicators_) {
      if (std::ranges::none_of(members, WaitsIn)) continue;
      rows.emplace_back(
          std::ranges::any_of(members, [](const Member& one) { return one.state->is_culprit; }),
          RowOf(members));
    }
    std::ranges::stable_sort(rows, std::greater(), [](const auto& row) {
      return std::tuple(row.first, row.second.unrecorded_count() > 0, !row.second.absent().empty(),
                        row.second.has_number());
    });
    if (hang.ns() < kShortestHangOfAllNs && hang.culprits().empty() &&
        std::ranges::all_of(rows, [](const auto& row) { return row.second.absent().empty(); }))
      return std::nullopt;
    for (auto& [has_a_culprit, row] : rows) *hang.add_collectives() = std::move(row);
    return hang;
  }

 private:
  // The fewest calls that any has made, if all counts are exact and they differ.
  static std::optional<uint64_t> LaggingCount(const std::vector<Member>& members) {
    const auto [least, most] =
        std::ranges::minmax(members, {}, [](const Member& one) { return one.own->count(); });
    if (least.own->count() == most.own->count() ||
        !std::ranges::all_of(members,
                             [](const Member& one) { return one.state->counts_are_exact; }))
      return std::nullopt;
    return least.own->count();
  }

  static bool WaitsIn(const Member& member) {
    return member.state->waits() &&
           (!member.own->overdue().empty() || member.own->is_in_a_graph() ||
            member.own->last_call_ns() == member.state->collective_ns);
  }

  static void NoteWaits(const std::vector<Member>& members) {
    const std::optional<uint64_t> lagging = LaggingCount(members);
    for (const auto& [state, own] : members) {
      const v1::Progress& progress = state->stream->progress;
      const bool is_ahead = lagging && own->count() > *lagging;
      state->is_ahead = state->is_ahead || is_ahead;
      state->is_behind = state->is_behind || (lagging && !is_ahead);
      state->last_call_ns = std::max(state->last_call_ns, own->last_call_ns());
      if (progress.state() == v1::Progress::STATE_EXITED) continue;
      const bool is_overdue = progress.overdue_since_ns() != 0;
      if (is_overdue) state->work_ns = progress.overdue_since_ns();
      const auto waits_since = [&, state = state](int64_t ns) {
        state->collective_ns = std::min(state->collective_ns, ns);
      };
      // A kernel whose record was dropped looks overdue for good.
      if (!own->overdue().empty() &&
          (is_overdue || progress.dropped_work() + progress.dropped_by_cupti() == 0))
        waits_since(own->overdue(0).launch_ns());
      if (own->is_in_a_graph() && is_overdue) waits_since(progress.overdue_since_ns());
      // Between the windows of a duty cycle no launch is seen.
      if (is_ahead && state->stream->process.duty_period_ns() > 0) waits_since(own->last_call_ns());
    }
  }

  bool HasEndedEarly(const RankState& state) const {
    const v1::Progress& progress = state.stream->progress;
    return progress.state() != v1::Progress::STATE_RUNNING && !state.waits() &&
           WrappingSub(end_ns_, state.OnCommonClock(progress.alive_ns())) >= kShortestHangNs;
  }

  // The first rule that fits some rank decides.
  void FindCulprits() {
    std::set<const RankState*> awaited;
    for (const auto& [id, members] : communicators_) {
      if (std::ranges::none_of(members, WaitsIn)) continue;
      for (const Member& member : members) awaited.insert(member.state);
    }
    const auto is_free = [](const RankState& state) { return !state.waits() && !state.is_ahead; };
    const auto runs_other_work = [](const RankState& state) {
      return state.work_ns < state.collective_ns;
    };
    const bool is_rare = 2 * std::ranges::count_if(states_, runs_other_work) <= std::ssize(states_);
    const std::array<std::function<bool(const RankState&)>, 4> rules = {
        [&](const RankState& state) { return HasEndedEarly(state); },
        [&](const RankState& state) { return is_free(state) && state.is_behind; },
        [&](const RankState& state) { return is_rare && runs_other_work(state); },
        // A send or a receive has no count. A rank that has called lately may not be overdue yet.
        [&](const RankState& state) {
          return is_free(state) && WrappingSub(end_ns_, state.OnCommonClock(state.last_call_ns)) >=
                                       2 * kShortestHangNs;
        }};
    for (const auto& rule : rules) {
      for (RankState& state : states_) state.is_culprit = awaited.contains(&state) && rule(state);
      if (std::ranges::any_of(states_, &RankState::is_culprit)) return;
    }
  }

  void DescribeGpu(const RankState& state, Hang::Culprit& row) const {
    row.set_text("its GPU has not finished work from before the collective");
    for (const auto& [launch, count] : run_.process(state.process).unanswered) {
      const auto& [launch_ns, kernel, is_graph, brick, stack] = launch;
      if (launch_ns < state.work_ns) continue;
      row.set_text(absl::StrCat("its GPU has not finished ",
                                is_graph         ? "a graph"
                                : kernel.empty() ? "a kernel"
                                                 : ValidUtf8(KernelName::Parse(kernel).Short()),
                                ", or work just after it"));
      run_.names().bricks.WritePath(brick, *row.mutable_path());
      if (const std::optional<uint32_t> site = run_.SiteOf(state.process, stack))
        *row.mutable_site() = run_.sites()[*site];
      return;
    }
  }

  // A worker such as autograd's runs none of the user's code, so the main thread may say more.
  void DescribeHost(const RankState& state, Hang::Culprit& row) const {
    row.set_text("its host has not made the call");
    for (const v1::ThreadPlace& place : state.stream->progress.places()) {
      const std::optional<uint32_t> site = run_.SiteOf(state.process, place.stack());
      const bool is_users = site && !run_.sites()[*site].is_library();
      if (!is_users && &place != &state.stream->progress.places(0)) continue;
      row.clear_path();
      for (const std::string& range : place.ranges())
        row.add_path(ValidUtf8(RangeName(range).label()));
      if (site) *row.mutable_site() = run_.sites()[*site];
      const std::string doing = place.state() <= static_cast<uint32_t>(HostState::kNoCore)
                                    ? DescribeState(NameOf(static_cast<HostState>(place.state())))
                                    : "";
      if (!doing.empty()) row.set_text("its host has not made the call, and is " + doing);
      if (is_users) return;
    }
  }

  void Describe(const RankState& state, bool in_full, Hang::Culprit& row) const {
    const v1::Process& process = state.stream->process;
    row.set_rank(state.rank);
    if (!process.host().empty()) row.set_host(ValidUtf8(process.host()));
    if (process.pid() != 0) row.set_pid(process.pid());
    if (HasEndedEarly(state)) {
      row.set_text(state.stream->progress.state() == v1::Progress::STATE_EXITED
                       ? "its process has exited"
                       : "its process has crashed, or was killed");
    } else if (in_full) {
      state.work_ns != INT64_MAX ? DescribeGpu(state, row) : DescribeHost(state, row);
    }
  }

  static Hang::Collective RowOf(const std::vector<Member>& members) {
    Hang::Collective row;
    row.set_communicator(absl::StrCat(absl::Hex(members[0].own->id(), absl::kZeroPad16)));
    const std::optional<uint64_t> lagging = LaggingCount(members);
    // The first that is unfinished is one of these, as finished ones may be withheld with it.
    const google::protobuf::RepeatedPtrField<v1::Communicator::Call>* fewest = nullptr;
    const v1::Communicator::Call* call = nullptr;
    for (const Member& member : members) {
      const auto& [state, own] = member;
      if (own->size() > 0) row.set_size(own->size());
      for (const v1::Communicator::Call& overdue : own->overdue()) {
        if (lagging && overdue.number() == *lagging + 1) call = &overdue;
      }
      if (!own->overdue().empty() && (fewest == nullptr || own->overdue_size() < fewest->size()))
        fewest = &own->overdue();
      if (lagging ? own->count() > *lagging : WaitsIn(member) && !state->is_culprit) {
        row.add_entered(state->rank);
      } else if (lagging || state->is_culprit) {
        row.add_absent(state->rank);
      }
    }
    const bool goes_by_records = !lagging && fewest != nullptr;
    const uint64_t number = lagging ? *lagging + 1 : goes_by_records ? fewest->Get(0).number() : 0;
    if (number > 0) row.set_number(static_cast<int64_t>(number));
    if (goes_by_records && fewest->size() == 1) call = &fewest->Get(0);
    row.set_may_be_later(goes_by_records && fewest->size() > 1);
    if (call != nullptr) row.set_name(ValidUtf8(call->name()));
    if (call != nullptr) row.set_bytes(static_cast<int64_t>(call->bytes()));
    row.set_unrecorded_count(std::max<int64_t>(0, int64_t{row.size()} - std::ssize(members)));
    return row;
  }

  const SummarisedRun& run_;
  std::vector<RankState> states_;
  std::map<uint64_t, std::vector<Member>> communicators_;
  int64_t end_ns_ = 0;  // On the common clock: how long the longest wait is known to have lasted.
};

}  // namespace

void AddHang(const SummarisedRun& run, v1::Report& report) {
  if (run.run().index().is_excerpt) return;
  // A kill ends the hung step, which may then be the median.
  const v1::Report::Steps& steps = report.steps();
  const bool is_killed =
      std::ranges::any_of(run.run().index().streams, [](const IndexedStream& stream) {
        return stream.progress.state() == v1::Progress::STATE_VANISHED;
      });
  const int64_t step_ns = is_killed && steps.count() <= 2 ? 0 : steps.p50_ns();
  if (std::optional<Hang> hang = HangFinder(run).Find(step_ns))
    *report.mutable_hang() = *std::move(hang);
}

std::string DescribeHang(const Hang& hang) {
  const std::string waiting =
      absl::StrCat(Counted(hang.waiting_count(), "rank has", "ranks have"),
                   " waited in collectives for up to ", FormatDuration(hang.ns()));
  std::vector<int32_t> ranks;
  for (const Hang::Culprit& culprit : hang.culprits()) ranks.push_back(culprit.rank());
  if (!ranks.empty()) {
    const Hang::Culprit& first = hang.culprits(0);
    const std::string who =
        absl::StrCat("rank ", first.rank(), first.has_host() ? " on " + first.host() : "");
    return absl::StrCat(waiting, ", for ", ranks.size() > 1 ? ListRanks(ranks) + ". For " : "", who,
                        ": ", first.text(),
                        first.path().empty() ? "" : ", in " + absl::StrJoin(first.path(), " > "),
                        ".");
  }
  const auto any = [&](auto has) { return std::ranges::any_of(hang.collectives(), has); };
  return absl::StrCat(
      waiting, ". ",
      any([](const Hang::Collective& row) { return row.unrecorded_count() > 0; })
          ? "They may be waiting for a rank that is not in this input."
      : any([](const Hang::Collective& row) { return !row.absent().empty(); })
          ? "The ranks wait for each other: they have called collectives in different orders, or "
            "one rank's GPU is stuck."
          : "All ranks have made the same calls. Unless that much work was queued, the network has "
            "failed, a GPU is stuck, or the calls' arguments differ.");
}

}  // namespace brick
