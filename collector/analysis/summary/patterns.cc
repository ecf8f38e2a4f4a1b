#include "collector/analysis/summary/patterns.h"

#include <algorithm>
#include <utility>

#include "collector/analysis/names/transfers.h"
#include "collector/analysis/summary/sums.h"

namespace brick {
namespace {

constexpr size_t kMaxSuspectStacks = 1 << 17;
constexpr size_t kMostPendingSyncs = 1 << 16;
constexpr size_t kRecentDownloads = 8;

}  // namespace

[[gnu::noinline]] Tally& PatternFinder::RowOf(Pattern pattern, const Work& work,
                                              const Stretches::Place& place) {
  const int64_t stack = stacks_ < kMaxSuspectStacks ? work.stack : 0;
  const auto find = [&] {
    auto& suspects = place.own->suspects;
    const size_t rows = suspects.size();
    Tally* row = &suspects[{pattern, work.kernel, work.brick, stack}];
    if (stack != 0) stacks_ += suspects.size() - rows;
    return row;
  };
  const uint64_t who = uint64_t{work.kernel.value_or(UINT32_MAX)} << 32 | work.brick;
  return *rows_.Get(
      {place.serial, static_cast<uint64_t>(pattern), who, static_cast<uint64_t>(stack)}, find);
}

[[gnu::noinline]] void PatternFinder::Count(Pattern pattern, const WorkRow& work, int64_t ns,
                                            const Stretches::Place& place, const Site& site) {
  RowOf(pattern, site.work, place) += {1, ns};
  if (listener_) listener_(pattern, WorkIdentity::Of(work));
}

KernelFaults PatternFinder::FaultsOf(uint32_t kernel) {
  if (kernel >= faults_.size()) faults_.resize(kernel + 1);
  if (const std::optional<KernelFaults>& known = faults_[kernel]) return *known;
  const KernelTable& kernels = scan_.walk.kernels();
  return faults_[kernel].emplace(KernelFaults::Of(kernels.name(kernel), kernels.kind(kernel)));
}

PatternFinder::Site PatternFinder::Describe(const WorkSite& from) {
  Site site;
  const v1::Shape& shape = from.shape->shape;
  const DeviceTable::Device& device =
      scan_.devices.Get(scan_.walk.stream(from.process), shape.device());
  site.device = &device.description;
  site.overlaps = &overlaps_[&device];
  if (from.shape->kind != Category::kCommunication)
    site.few_blocks = FewBlocks(shape, *site.device);
  site.kind = from.shape->kind;
  site.is_kernel = from.shape->kernel.has_value();
  site.is_with_host = IsWithTheHost(shape);
  if (!from.is_placed) return site;
  site.syncs = &syncs_[from.process];
  site.work = {from.kernel, from.brick,
               HasAllStacks(scan_.walk.stream(from.process).process) ? from.stack : 0};
  site.stream = &streams_[{from.process, shape.device(), shape.stream()}];
  if (!from.kernel || from.shape->kind == Category::kCommunication) return site;
  site.faults = FaultsOf(*from.kernel).On(*site.device);
  site.few_threads = FewThreads(shape, *site.device);
  site.is_suspect = site.faults.converts_layout || site.faults.is_misaligned ||
                    site.faults.is_plain_math || site.few_threads > 0;
  return site;
}

[[gnu::noinline]] void PatternFinder::AddSync(const HostRow& call) {
  std::deque<int64_t>& pending_ns = syncs_[call.process()].pending_ns;
  if (!call.is_added && pending_ns.size() < kMostPendingSyncs) pending_ns.push_back(call.start_ns);
}

int64_t PatternFinder::SyncsBefore(const WorkRow& work, Syncs& syncs) {
  for (; !syncs.pending_ns.empty() && work.site->has_launch() &&
         syncs.pending_ns.front() < work.launch_start_ns;
       syncs.pending_ns.pop_front())
    ++syncs.passed;
  return syncs.passed;
}

void PatternFinder::AddInOrder(const WorkRow& work, PatternSums& sums, const Site& site) {
  Overlaps& overlaps = *site.overlaps;
  const bool is_small_grid = work.ns >= kLongKernelNs && site.few_blocks > 0;
  // Most kernels start after all earlier work on their GPU has ended.
  if (site.is_kernel && !is_small_grid && overlaps.busy.end_ns <= work.start_ns &&
      work.start_ns < work.end_ns) [[likely]] {
    overlaps = {{work.end_ns}, {work.end_ns}, {work.end_ns}, {work.end_ns}, work.end_ns, work.ns};
    return;
  }
  AddOverlaps(work, sums, site, is_small_grid);
}

[[gnu::noinline]] void PatternFinder::AddOverlaps(const WorkRow& work, PatternSums& sums,
                                                  const Site& site, bool is_small_grid) {
  const WorkShape& shape = *work.site->shape;
  Overlaps& overlaps = *site.overlaps;
  if (shape.kernel && work.end_ns > overlaps.kernel_end_ns) {
    overlaps.kernel_end_ns = work.end_ns;
    overlaps.kernel_ns = work.ns;
  }
  if (site.is_with_host || shape.shape.migration() != v1::Shape::MIGRATION_NONE)
    AddHostCopy(work, overlaps, sums);
  const auto add_alone = [&](Cover& all, Cover& others, bool is_in_question, int64_t& sum_ns) {
    Merge(sum_ns, WrappingSub(all.Add(work.start_ns, work.end_ns),
                              is_in_question ? 0 : others.Add(work.start_ns, work.end_ns)));
  };
  add_alone(overlaps.busy, overlaps.busy_but_for_host_copies, site.is_with_host,
            sums.host_copies_alone_ns);
  if (!shape.kernel) return;
  add_alone(overlaps.kernels, overlaps.kernels_but_for_small_grids, is_small_grid,
            sums.small_grids_alone_ns);
}

[[gnu::noinline]] void PatternFinder::AddHostCopy(const WorkRow& work, Overlaps& overlaps,
                                                  PatternSums& sums) {
  const v1::Shape::Migration migration = work.site->shape->shape.migration();
  if (migration == v1::Shape::MIGRATION_NONE) {
    const bool is_alone = overlaps.busy.end_ns <= work.start_ns;
    if (!is_alone) sums.overlapping_copies += {1, work.ns};
    FollowRoundTrips(work, is_alone, sums);
  }
  if (migration != v1::Shape::MIGRATION_ON_DEMAND) return;
  const int64_t gap_ns = WrappingSub(work.start_ns, overlaps.busy.end_ns);
  if (gap_ns > 0 && gap_ns < kLongestPageFaultNs) sums.page_fault_gaps_ns += gap_ns;
  sums.migrations += {1, work.ns};
  Merge(sums.migrated_bytes, work.bytes);
  // A kernel stalls on a page fault for much longer than the page's copy takes.
  Merge(sums.migrations_ns,
        work.start_ns < overlaps.kernel_end_ns ? std::exchange(overlaps.kernel_ns, 0) : work.ns);
}

// In a pipeline of independent chunks, an upload is queued ahead or runs beside other work.
void PatternFinder::FollowRoundTrips(const WorkRow& work, bool is_alone, PatternSums& sums) {
  if (work.bytes < kSmallestRoundTripBytes) return;
  std::deque<Download>& downloads = downloads_[work.site->process];
  if (work.site->shape->shape.direction() != v1::Shape::DIRECTION_HOST_TO_DEVICE) {
    downloads.push_back({work.bytes, work.end_ns});
    if (downloads.size() > kRecentDownloads) downloads.pop_front();
    return;
  }
  const auto same = std::ranges::find(downloads, work.bytes, &Download::bytes);
  if (same == downloads.end()) return;
  if (is_alone && (!work.site->has_launch() || work.launch_end_ns >= same->end_ns))
    sums.round_trips += {1, work.ns};
  downloads.erase(same);
}

void PatternFinder::AddPlaced(const WorkTotals& totals) {
  const WorkSite& from = totals.site();
  PatternSums& sums = totals.place.all->patterns;
  sums.has_python_stacks |= from.stack != 0 && scan_.walk.stream(from.process).process.source() ==
                                                   v1::Process::SOURCE_KINETO;
  if (from.has_launch() && !scan_.bounds[from.process].IsWarmUp(totals.first->launch_start_ns))
    (from.is_graph_launch ? sums.replayed : sums.eager) += totals.exclusive();
}

void PatternFinder::AddKernel(const WorkRow& work, const Stretches::Place& place, Site& site) {
  const int64_t ns = work.exclusive_ns();
  if (site.kind == Category::kCommunication) [[unlikely]]
    return Count(Pattern::kCollective, work, ns, place, site);
  Stream& stream = *site.stream;
  // The host may have needed a result between two kernels, so a sync keeps them apart.
  const int64_t syncs = SyncsBefore(work, *site.syncs);
  if (std::exchange(stream.syncs, syncs) != syncs || !site.faults.is_fusible)
    stream.is_in_chain = false;
  if (site.faults.is_fusible) FollowChain(work, place, site);
  if (stream.follows_matmul || site.kind == Category::kMatmul) FollowAttention(work, place, site);
  if (site.is_suspect) [[unlikely]]
    AddSuspect(work, place, site);
  if (ns >= kLongKernelNs && site.few_blocks > 0) [[unlikely]]
    AddSmallGrid(work, place, site);
}

[[gnu::noinline]] void PatternFinder::AddSuspect(const WorkRow& work, const Stretches::Place& place,
                                                 const Site& site) {
  const int64_t ns = work.exclusive_ns();
  const auto add = [&](Pattern pattern, int64_t own_ns) {
    Count(pattern, work, own_ns, place, site);
  };
  if (site.faults.converts_layout) add(Pattern::kLayoutConversion, ns);
  if (site.faults.is_misaligned) add(Pattern::kMisaligned, ns);
  if (site.few_threads > 0 && ns >= kShortKernelNs) {
    add(Pattern::kSmallBlock,
        static_cast<int64_t>(static_cast<double>(ns) * (1 - site.few_threads / kWarpThreads)));
    place.all->patterns.small_block_threads[site.work.kernel.value_or(0)].Add(
        {static_cast<int64_t>(site.few_threads)});
  }
  if (site.faults.is_plain_math) add(Pattern::kPlainMath, ns);
}

void PatternFinder::FollowChain(const WorkRow& work, const Stretches::Place& place, Site& site) {
  const int64_t ns = work.exclusive_ns();
  Stream& stream = *site.stream;
  if (!std::exchange(stream.is_in_chain, true)) {
    stream.lone_link = site.work;
    if (listener_) [[unlikely]]
      stream.lone_identity = WorkIdentity::Of(work);
    stream.longest_link_ns = ns;
    return;
  }
  int64_t counted_ns = stream.longest_link_ns;
  if (stream.lone_link) {
    RowOf(Pattern::kChain, *stream.lone_link, place) += {1, std::exchange(counted_ns, 0)};
    stream.lone_link.reset();
    if (listener_) [[unlikely]]
      listener_(Pattern::kChain, stream.lone_identity);
  }
  if (listener_) [[unlikely]]
    listener_(Pattern::kChain, WorkIdentity::Of(work));
  if (site.chain == nullptr) site.chain = &RowOf(Pattern::kChain, site.work, place);
  *site.chain += {1, ns};
  stream.longest_link_ns = std::max(stream.longest_link_ns, ns);
  Merge(place.all->patterns.fused_chains_ns, WrappingSub(stream.longest_link_ns, counted_ns));
}

[[gnu::noinline]] void PatternFinder::FollowAttention(const WorkRow& work,
                                                      const Stretches::Place& place,
                                                      const Site& site) {
  Stream& stream = *site.stream;
  const Category kind = site.kind;
  if (kind == Category::kMatmul) {
    if (stream.follows_matmul && stream.has_softmax) {
      for (const auto& [kernel, ns] : stream.after_matmul)
        RowOf(Pattern::kAttention, kernel, place) += {1, ns};
      for (const WorkIdentity& identity : stream.identities_after_matmul)
        listener_(Pattern::kAttention, identity);
    }
    stream.follows_matmul = true;
    stream.after_matmul.clear();
    stream.identities_after_matmul.clear();
    stream.has_softmax = false;
  } else if ((kind == Category::kElementwise || site.faults.is_softmax) &&
             stream.after_matmul.size() < kMaxAttentionKernels) {
    stream.after_matmul.emplace_back(site.work, work.exclusive_ns());
    if (listener_) [[unlikely]]
      stream.identities_after_matmul.push_back(WorkIdentity::Of(work));
    stream.has_softmax = stream.has_softmax || site.faults.is_softmax;
  } else {
    stream.follows_matmul = false;
  }
}

[[gnu::noinline]] void PatternFinder::AddSmallGrid(const WorkRow& work,
                                                   const Stretches::Place& place,
                                                   const Site& site) {
  const int64_t ns = work.exclusive_ns();
  const uint32_t sm_count = site.device->sm_count();
  const auto unused_ns =
      static_cast<int64_t>(static_cast<double>(ns) * (1 - site.few_blocks / sm_count));
  Count(Pattern::kSmallGrid, work, unused_ns, place, site);
  PatternSums& sums = place.all->patterns;
  Merge(sums.small_grids_filled_ns, ns - unused_ns);
  Merge(sums.small_grid_kernels[site.work.kernel.value_or(0)],
        PatternSums::SmallGrid{
            unused_ns, {static_cast<int64_t>(site.few_blocks)}, {sm_count}, {1, ns}});
}

[[gnu::noinline]] void PatternFinder::AddPlacedCopy(const WorkRow& work,
                                                    const Stretches::Place& place,
                                                    const Site& site) {
  const v1::Shape& shape = work.site->shape->shape;
  // The advice on copies is about the program's own calls.
  if (shape.migration() != v1::Shape::MIGRATION_NONE) return;
  const Tally copy{1, work.exclusive_ns()};
  Count(IsWithTheHost(shape) ? Pattern::kHostCopy : Pattern::kDeviceCopy, work, copy.gpu_ns, place,
        site);
  if (!IsWithTheHost(shape)) return;
  PatternSums& sums = place.all->patterns;
  Merge(sums.host_copy_bytes, work.bytes);
  if (IsPageable(shape)) sums.pageable_copies += copy;
  const bool is_upload = shape.direction() == v1::Shape::DIRECTION_HOST_TO_DEVICE;
  const v1::Shape::Memory on_host = is_upload ? shape.source() : shape.destination();
  if (on_host == v1::Shape::MEMORY_PINNED) sums.pinned_copies += copy;
  if (on_host == v1::Shape::MEMORY_MANAGED) sums.managed_copies += copy;
  if (IsBlockingCopy(scan_.walk, work)) sums.blocking_copies += copy;
  // What is copied in or out between two kernels keeps them apart.
  if (work.bytes >= kSmallestRoundTripBytes) site.stream->is_in_chain = false;
}

}  // namespace brick
