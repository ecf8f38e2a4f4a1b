#include "collector/analysis/summary/step_profiles.h"

#include <algorithm>

#include "collector/analysis/names/transfers.h"
#include "collector/base/utf8.h"

namespace brick {
namespace {

constexpr double kDifferencePercent = 10;  // Of the excess.
constexpr size_t kDifferences = 3;

}  // namespace

// The samples in a piece share its time.
void StepProfiles::Idle::Add(const IdleFinder::Piece& piece, uint64_t stream,
                             Selection::Window window) {
  const int64_t ns = DurationNs(window);
  Tally*& cause = causes_by_place[{piece.brick, piece.call}];
  if (cause == nullptr) cause = &causes["idle in " + piece.cause()];
  *cause += {0, ns};
  if (piece.samples == nullptr)
    return Merge(sites[{stream, piece.stack, false, HostState::kNotSampled}], ns);
  int64_t sampled_ns = 0;
  piece.samples->ForEachIn(
      window.start_ns, window.end_ns,
      [&](const auto& /*sample*/, int64_t part_ns) { Merge(sampled_ns, part_ns); });
  if (sampled_ns <= 0) return Merge(sites[{stream, piece.stack, true, HostState::kUnknown}], ns);
  piece.samples->ForEachIn(
      window.start_ns, window.end_ns, [&](const HostSamples::Sample& sample, int64_t part_ns) {
        const bool has_stack = sample.stack != 0;
        Merge(sites[{stream, has_stack ? sample.stack : piece.stack, !has_stack, sample.state}],
              ShareOf(ns, part_ns, sampled_ns));
      });
}

StepProfiles::Idle StepProfiles::Profile::IdleIn(Span span) const {
  const auto busiest =
      std::ranges::max_element(work_ns, {}, [](const auto& entry) { return entry.second; });
  Idle sum;
  for (const auto& [part, devices] : {std::pair(kStep, &inside), {kWait, &before}}) {
    const auto own = busiest != work_ns.end() ? devices->find(busiest->first) : devices->begin();
    if ((span & part) == 0 || own == devices->end()) continue;
    Merge(sum.causes, own->second.causes);
    Merge(sum.sites, own->second.sites);
  }
  return sum;
}

void StepProfiles::Watch(const Contrast& contrast) {
  std::vector<Profile>& own = profiles_[contrast.process];
  for (const size_t position : {contrast.step, contrast.usual}) {
    const auto place = std::ranges::lower_bound(own, position, {}, &Profile::position);
    if (place == own.end() || place->position != position) own.emplace(place)->position = position;
  }
}

std::vector<Selection::Window> StepProfiles::Needs() const {
  std::vector<Selection::Window> windows;
  for (size_t process = 0; process < profiles_.size(); ++process) {
    const std::vector<Step>& list = steps_[process].list;
    for (const Profile& profile : profiles_[process]) {
      // The next step's first work ends the last gap.
      const size_t at = profile.position;
      windows.push_back({list[at - std::min<size_t>(at, 1)].start_ns,
                         list[std::min(at + 1, list.size() - 1)].finish_ns()});
    }
  }
  return windows;
}

// Idle time is that of the step in whose time it falls, though the next may launch what ends it.
IdleFinder::Listener StepProfiles::Listener() {
  if (std::ranges::all_of(profiles_, &std::vector<Profile>::empty)) return {};
  IdleFinder::Listener listener;
  for (size_t process = 0; process < profiles_.size(); ++process) {
    std::vector<Selection::Window>& times = listener.times.emplace_back();
    for (const Profile& profile : profiles_[process]) {
      times.push_back({WaitBefore(steps_[process], profile.position).start_ns,
                       steps_[process].list[profile.position].finish_ns()});
    }
  }
  listener.on_piece = [this](const IdleFinder::Piece& piece) {
    const Steps& steps = steps_[piece.process];
    std::vector<Profile>& own = profiles_[piece.process];
    const auto finish_of = [&](const Profile& one) { return steps.list[one.position].finish_ns(); };
    for (auto profile = std::ranges::upper_bound(own, piece.start_ns, {}, finish_of);
         profile != own.end(); ++profile) {
      const Selection::Window wait = WaitBefore(steps, profile->position);
      if (piece.end_ns <= wait.start_ns) break;
      const auto add = [&](std::map<uint32_t, Idle>& devices, int64_t start_ns, int64_t end_ns) {
        const Selection::Window part{std::max(piece.start_ns, start_ns),
                                     std::min(piece.end_ns, end_ns)};
        if (part.start_ns < part.end_ns)
          devices[piece.device].Add(piece, index_.streams[piece.process].id, part);
      };
      add(profile->before, wait.start_ns, wait.end_ns);
      add(profile->inside, wait.end_ns, finish_of(*profile));
    }
  };
  return listener;
}

void StepProfiles::Add(const WorkRow& work, const NameTables& names) {
  const std::vector<Step>& list = steps_[work.site->process].list;
  std::vector<Profile>& own = profiles_[work.site->process];
  const auto profile = std::ranges::upper_bound(
      own, work.launch_start_ns, {}, [&](const Profile& one) { return list[one.position].end_ns; });
  if (profile == own.end() || !list[profile->position].Holds(work.launch_start_ns)) return;
  const WorkShape& shape = *work.site->shape;
  Merge(profile->work_ns[shape.shape.device()], work.ns);
  if (shape.kind == Category::kCommunication) Merge(profile->communication_ns, work.ns);
  Tally*& tally = profile->work_by_shape[shape.id];
  if (tally == nullptr) {
    tally = &profile->work[shape.kernel ? ValidUtf8(names.kernels[*shape.kernel].plain_name)
                                        : TransferName(shape.shape)];
  }
  *tally += {1, work.ns};
}

StepProfiles::Differences StepProfiles::Compare(const Contrast& contrast, Span span,
                                                int64_t excess_ns) const {
  Differences found;
  const auto times_of = [&](size_t position, int64_t sign) {
    const Profile& profile =
        *std::ranges::lower_bound(profiles_[contrast.process], position, {}, &Profile::position);
    const auto add = [&](int64_t& sum, int64_t ns) {
      sum = sign > 0 ? WrappingAdd(sum, ns) : WrappingSub(sum, ns);
    };
    Idle idle = profile.IdleIn(span);
    for (const auto& [site, ns] : idle.sites) {
      if (get<1>(site) != 0) add(found.sites[site], ns);
    }
    if (span != kWait) {
      Merge(idle.causes, profile.work);
      add(found.own_ns, WrappingSub(0, profile.communication_ns));
    }
    for (const auto& [name, tally] : idle.causes) add(found.own_ns, tally.gpu_ns);
    return std::move(idle.causes);
  };
  Times usual_times = times_of(contrast.usual, -1);
  for (const auto& [name, tally] : times_of(contrast.step, 1)) {
    const Tally usual = usual_times[name];
    const int64_t extra_ns = WrappingSub(tally.gpu_ns, usual.gpu_ns);
    if (Percent(extra_ns, excess_ns) < kDifferencePercent) continue;
    v1::Report::Steps::Difference& row = found.rows.emplace_back();
    row.set_name(name);
    row.set_extra_ns(extra_ns);
    row.set_count(tally.count);
    row.set_median_count(usual.count);
  }
  std::ranges::stable_sort(found.rows, std::greater(), &v1::Report::Steps::Difference::extra_ns);
  found.rows.resize(std::min(kDifferences, found.rows.size()));
  return found;
}

}  // namespace brick
