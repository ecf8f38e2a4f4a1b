#include "collector/analysis/summary/sums.h"

#include <absl/strings/match.h>

#include "collector/analysis/names/transfers.h"

namespace brick {
namespace {

constexpr size_t kMaxRemembered = 1 << 17;

[[gnu::noinline]] void AddBlockingCall(const HostRow& call, Summary& all) {
  all.syncs[{call.kind == CallKind::kSynchronize, call.name, call.brick}] += {1, DurationNs(call)};
}

Setup SetupOf(const WorkSite& site) {
  Setup setup{site.shape->shape,   site.kernel,       site.shape->kind,
              site.shape->is_lost, site.is_sampled(), {}};
  setup.shape.clear_name();
  setup.shape.clear_context();
  if (site.kernel && site.invoked != nullptr && site.invoked->content.has_arguments())
    setup.arguments = site.invoked->content.arguments();
  return setup;
}

}  // namespace

bool IsBlockingCopy(const v1::Shape& shape, absl::string_view call, bool returns_after) {
  if (shape.type() != v1::Shape::TYPE_COPY) return false;
  if (absl::StrContains(call, "Async")) return IsPageable(shape) && returns_after;
  return shape.direction() != v1::Shape::DIRECTION_DEVICE_TO_DEVICE &&
         shape.direction() != v1::Shape::DIRECTION_PEER_TO_PEER;
}

bool IsBlockingCopy(const Walk& walk, const WorkRow& work) {
  const WorkSite& site = *work.site;
  return site.has_launch() && !site.is_graph_launch &&
         IsBlockingCopy(site.shape->shape, walk.call_name(site.launch_name),
                        work.launch_end_ns >= work.end_ns);
}

Tally& Sums::RangesOf(uint32_t brick, const Stretches::Place& place) {
  return ranges_[brick].In(
      place, [ all = place.all, brick ]() -> auto& { return all->ranges[brick]; });
}

void Sums::AddRange(const HostRow& range, const Stretches::Place& place) {
  ++place.own->facts.ranges;
  // A brick's calls and host time go with its GPU time.
  if (range.brick != HostRow::kNoBrick && !range.is_untraced)
    RangesOf(range.brick, place) += {1, DurationNs(range)};
}

void Sums::AddReplayed(const WorkTotals& totals) {
  for (const uint32_t brick : totals.site().replayed)
    RangesOf(brick, totals.place).count += totals.all.count;
}

void Sums::CountCall(const HostRow& call, const Stretches::Place& place) {
  Summary::Calls& calls = calls_[call.name].In(
      place, [ all = place.all, name = call.name ]() -> auto& { return all->calls[name]; });
  const int64_t host_ns = DurationNs(call);
  calls.tally += {1, host_ns};
  calls.max_ns.Add({host_ns});
  if (call.is_overhead) calls.is_overhead = true;
  if (call.kind == CallKind::kKernelLaunch && !call.is_nested) ++place.all->counts.launches;
}

void Sums::AddEach(std::span<const HostRow> rows, const Stretches::Place& own_place) {
  const Stretches::Place place = own_place;  // A copy stays in registers.
  for (const HostRow& row : rows) row.is_range ? AddRange(row, place) : CountCall(row, place);
}

void Sums::AddCall(const HostRow& call, const Stretches::Place& place) {
  if ((call.is_nested && !call.is_overhead) || call.is_added) return;
  Summary& all = *place.all;
  CountCall(call, place);
  const bool is_sync = call.kind == CallKind::kSynchronize;
  if (is_sync || call.kind == CallKind::kRelease) [[unlikely]]
    AddBlockingCall(call, all);
  if (call.is_nested) return;
  if (call.kind == CallKind::kGraphLaunch) {
    ++all.counts.launches;
    ++place.own->facts.graph_launches;
  }
  if (is_sync) ++all.counts.syncs;
}

Sums::Site Sums::Describe(const WorkSite& site, const Stretches::Place& place) {
  if (setups_.size() == kMaxRemembered) setups_.clear();
  const auto [setup, added] =
      setups_.try_emplace({site.shape->id, site.invoked != nullptr ? site.invoked->id : 0});
  if (added) setup->second = scan_.walk.names()->setups.IdOf(SetupOf(site));
  const Summary::WorkKey key(setup->second, site.brick, site.stack);
  Summary::Work& sums = place.own->work[key];
  if (!site.kernel) return {key, &sums};
  KernelTimes& kernel = place.all->kernels[*site.kernel];
  kernel.is_sampled |= site.is_sampled();
  return {key, &sums, &kernel};
}

void Sums::Add(const WorkTotals& totals, const Site& site) {
  Summary::Work& sums = *site.work;
  sums.all += totals.all;
  Merge(sums.overlapped_ns, totals.overlapped_ns);
  Merge(sums.bytes, totals.bytes);
  sums.first_ns.Add({totals.first_ns});
  if (site.kernel == nullptr) return;
  site.kernel->tally += totals.all;
  Merge(site.kernel->exclusive_ns, totals.exclusive().gpu_ns);
}

[[gnu::noinline]] void Sums::AddTransfer(const WorkRow& work, const Stretches::Place& place) {
  if (!IsBlockingCopy(scan_.walk, work)) return;
  place.all->syncs[{false, work.site->launch_name, work.site->brick}] +=
      {1, DurationNs(Selection::Window{work.launch_start_ns, work.launch_end_ns})};
}

}  // namespace brick
