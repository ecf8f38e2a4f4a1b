// The part of IdleFinder that cuts a gap of any kind into pieces, each with one cause.
#include <algorithm>
#include <bit>

#include "collector/analysis/summary/idle.h"
#include "collector/analysis/summary/idle_causes.h"

namespace brick {

[[gnu::noinline, gnu::flatten]] void IdleFinder::AddUnusualPiece(
    const WorkRow& work, const Stretches::Place& place, const Site& site, Selection::Window on_host,
    const Activity& activity, Selection::Window piece) {
  AddHostPiece(GapBefore(work, place, site), on_host, activity, piece.start_ns, piece.end_ns);
}

[[gnu::noinline, gnu::flatten]] Summary::Idle& IdleFinder::RowOf(const Stretches::Place& place,
                                                                 uint32_t brick, uint32_t call,
                                                                 int64_t stack) {
  return *rows_.Get({place.serial, uint64_t{brick} << 32 | call, static_cast<uint64_t>(stack) << 1},
                    [&] {
                      return &place.own->idle[{brick, call, stack, Summary::Role::kAlone}];
                    });
}

IdleFinder::Gap IdleFinder::GapBefore(const WorkRow& work, const Stretches::Place& place,
                                      const Site& site) {
  const WorkSite& from = *work.site;
  return {.process = from.process,
          .gpu = site.gpu,
          .device = from.shape->shape.device(),
          .place = place,
          .launch = {site.thread, site.main_thread, work.launch_start_ns, work.launch_end_ns,
                     from.is_graph_launch, from.launch_stack},
          .is_stall = WrappingSub(work.start_ns, site.gpu->busy.end_ns) >= kStallNs};
}

[[gnu::noinline, gnu::flatten]] void IdleFinder::ExplainGapBefore(const WorkRow& work,
                                                                  const Stretches::Place& place,
                                                                  Site& site, bool is_new,
                                                                  bool follows_host_function,
                                                                  bool is_listened_to) {
  const WorkSite& from = *work.site;
  const int64_t from_ns = site.gpu->busy.end_ns;
  const int64_t gap_ns = WrappingSub(work.start_ns, from_ns);
  Gap gap = GapBefore(work, place, site);
  gap.is_first_wait = is_new && gap_ns >= kFirstUseNs;
  gap.follows_host_function = follows_host_function;
  gap.is_listened_to = is_listened_to;
  // CUPTI joins a migration to no call, so it is put down to the latest.
  const bool is_migration = from.shape->shape.migration() != v1::Shape::MIGRATION_NONE;
  if (HostTimeline* last = site.process->last_thread; is_migration && last != nullptr)
    gap.launch = {last, last, work.start_ns, work.start_ns};
  gap.is_warm_up =
      gap.launch.thread != nullptr && scan_.bounds[from.process].IsWarmUp(gap.launch.start_ns);
  Explain(gap, from_ns, work.start_ns);
  if (gap.is_stall && !gap.is_warm_up)
    place.own->stalls[static_cast<uint32_t>(std::bit_width(static_cast<uint64_t>(gap_ns)))] +=
        {1, gap_ns};
  if (gap.is_first_wait)
    scan_.stretches.Ending(from.process).own->first_waits_end_ns.Add({work.start_ns});
}

[[gnu::noinline]] bool IdleFinder::FollowsAnotherGpu(const Gap& gap, int64_t to_ns) const {
  return std::ranges::any_of(processes_[gap.process].all_devices, [&](const Gpu* other) {
    return other != gap.gpu && other->has_begun && other->busy.end_ns <= to_ns &&
           WrappingSub(to_ns, other->busy.end_ns) <= kLatencyNs;
  });
}

void IdleFinder::Explain(const Gap& gap, int64_t from_ns, int64_t to_ns) {
  const GapEnd& launch = gap.launch;
  if (launch.thread == nullptr)
    return AddPiece(gap, {.call = CallTable::kNoLaunch}, from_ns, to_ns);
  // A blocking copy's call that began long before the gap was waiting for its stream all along.
  const bool was_waiting =
      launch.end_ns > to_ns && !launch.is_graph && WrappingSub(from_ns, launch.start_ns) > kStallNs;
  const int64_t launched_ns = was_waiting ? from_ns : std::clamp(launch.end_ns, from_ns, to_ns);
  const int64_t steady_ns =
      std::clamp(scan_.bounds[gap.process].warm_up_end_ns, from_ns, launched_ns);
  if (from_ns < steady_ns) ExplainWarmUp(gap, from_ns, steady_ns);
  if (steady_ns < launched_ns) ExplainOnHost(gap, steady_ns, launched_ns);
  if (launched_ns < to_ns) {
    AddPiece(
        gap,
        {.call = gap.follows_host_function ? CallTable::kBehindHostFunction : CallTable::kQueued},
        launched_ns, to_ns);
  }
  if (const int64_t queued_ns = WrappingSub(to_ns, launched_ns);
      queued_ns > kLatencyNs && !gap.follows_host_function && !FollowsAnotherGpu(gap, to_ns))
    Merge(gap.place.own->facts.unexplained_ns, queued_ns);
}

[[gnu::noinline]] void IdleFinder::ExplainWarmUp(const Gap& gap, int64_t from_ns, int64_t to_ns) {
  Gap early = gap;
  early.is_warm_up = true;
  ExplainOnHost(early, from_ns, to_ns);
}

// `on_host` is the part of the gap that is put down to the host.
void IdleFinder::AddHostPiece(const Gap& gap, Selection::Window on_host, const Activity& activity,
                              int64_t start_ns, int64_t end_ns) {
  if (gap.follows_host_function && activity.kind == CallKind::kSynchronize)
    return AddPiece(gap, {.call = CallTable::kBehindHostFunction}, start_ns, end_ns);
  const bool has_waited = activity.kind == CallKind::kSynchronize ||
                          activity.kind == CallKind::kRelease ||
                          (activity.kind == CallKind::kTransfer && gap.gpu->last.is_blocking_copy);
  const bool begins_gap = has_waited && start_ns == on_host.start_ns && !gap.is_warm_up;
  AddPiece(gap, activity, start_ns, end_ns,
           begins_gap ? Tally{1, WrappingSub(on_host.end_ns, on_host.start_ns)} : Tally{});
}

void IdleFinder::ExplainOnHost(const Gap& gap, int64_t from_ns, int64_t to_ns) {
  const auto add = [&](const Activity& activity, int64_t start_ns, int64_t end_ns) {
    AddHostPiece(gap, {from_ns, to_ns}, activity, start_ns, end_ns);
  };
  const GapEnd& launch = gap.launch;
  launch.thread->ForEachPiece(from_ns, to_ns,
                              [&](const Activity& activity, int64_t start_ns, int64_t end_ns) {
                                // A worker, such as autograd's, that is in no range waits for the
                                // step's thread.
                                if (activity.IsUntraced() && launch.main_thread != launch.thread) {
                                  launch.main_thread->ForEachPiece(start_ns, end_ns, add);
                                } else {
                                  add(activity, start_ns, end_ns);
                                }
                              });
}

[[gnu::always_inline]] inline void IdleFinder::AddPiece(const Gap& gap, const Activity& activity,
                                                        int64_t start_ns, int64_t end_ns,
                                                        Tally after_sync) {
  const int64_t ns = WrappingSub(end_ns, start_ns);
  const GapEnd& launch = gap.launch;
  const bool is_in_code = activity.call == Activity::kNoCall;
  const int64_t stack = is_in_code ? launch.stack : activity.stack;
  // Work that is queued waits for no thread.
  const bool is_workers =
      launch.thread != launch.main_thread && activity.call != CallTable::kQueued;
  const Summary::Role role = is_workers ? Summary::Role::kWorker : Summary::Role::kAlone;
  if (is_in_code && launch.thread->samples().MayHaveFrom(start_ns))
    AddSamples(gap, launch.thread->samples(), role, activity.brick, start_ns, end_ns);
  if (is_workers && launch.main_thread->samples().MayHaveFrom(start_ns)) {
    AddSamples(gap, launch.main_thread->samples(), Summary::Role::kWorkersOwner, activity.brick,
               start_ns, end_ns);
  }
  const Summary::IdleKey key(activity.brick, activity.call, stack, role);
  Summary::Idle& row = *rows_.Get({gap.place.serial, uint64_t{activity.brick} << 32 | activity.call,
                                   static_cast<uint64_t>(stack) << 1 | (is_workers ? 1 : 0)},
                                  [&] { return &gap.place.own->idle[key]; });
  if (!gap.is_stall && !gap.is_warm_up && after_sync.count == 0 && !gap.is_listened_to)
    return Merge(row.ns, ns);
  AddRarely(gap, key, IdleOf(gap, ns, after_sync), start_ns);
}

Summary::Idle IdleFinder::IdleOf(const Gap& gap, int64_t ns, Tally after_sync) {
  return {ns, gap.is_stall && !gap.is_warm_up ? ns : 0, gap.is_warm_up ? ns : 0, after_sync};
}

[[gnu::noinline]] void IdleFinder::AddSamples(const Gap& gap, const HostSamples& samples,
                                              Summary::Role role, uint32_t brick, int64_t start_ns,
                                              int64_t end_ns) {
  // A piece that is as long as a period was sure to be sampled, so its samples stand for just that.
  const int64_t piece_ns = WrappingSub(end_ns, start_ns);
  int64_t sampled_ns = 0;
  int64_t period_ns = 0;
  samples.ForEachIn(start_ns, end_ns, [&](const HostSamples::Sample& sample, int64_t ns) {
    Merge(sampled_ns, ns);
    period_ns = std::max(period_ns, sample.period_ns);
  });
  const bool is_covered = period_ns > 0 && period_ns <= piece_ns && piece_ns / 2 <= sampled_ns;
  samples.ForEachIn(start_ns, end_ns, [&](const HostSamples::Sample& sample, int64_t ns) {
    if (is_covered) ns = ShareOf(piece_ns, ns, sampled_ns);
    const bool has_stack = sample.stack != 0;
    if (gap.is_stall && !gap.is_warm_up && role != Summary::Role::kWorkersOwner &&
        !sample.is_exact())
      ++gap.place.own->stall_samples;
    if (!gap.is_stall && !gap.is_warm_up && role != Summary::Role::kWorkersOwner)
      Merge(gap.place.own->short_gap_samples, sample.is_exact() ? Summary::kEnoughSamples : 1);
    Merge(gap.place.own->samples[{brick, role, has_stack ? sample.stack : gap.launch.stack,
                                  !has_stack, sample.state}],
          IdleOf(gap, ns));
  });
}

[[gnu::noinline]] void IdleFinder::AddRarely(const Gap& gap, const Summary::IdleKey& key,
                                             const Summary::Idle& idle, int64_t start_ns) {
  Merge(gap.place.own->idle[key], idle);
  const auto launch_ns =
      gap.launch.thread != nullptr ? gap.launch.start_ns : std::optional<int64_t>();
  if (gap.is_first_wait)
    Merge(scan_.stretches.Ending(gap.process).own->first_waits[{launch_ns, key}], idle);
  if (!gap.is_listened_to) return;
  const BrickId brick = get<BrickId>(key);
  const CallId call = get<CallId>(key);
  on_piece_({gap.process, gap.device, start_ns, WrappingAdd(start_ns, idle.ns), brick, call,
             [&] { return IdleCause::Of(*scan_.walk.names(), step_names_, brick, call).name; },
             get<Summary::StackId>(key),
             call == Activity::kNoCall ? &gap.launch.main_thread->samples() : nullptr, idle,
             gap.is_first_wait, launch_ns});
}

}  // namespace brick
