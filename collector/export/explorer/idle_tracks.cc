#include "collector/export/explorer/idle_tracks.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <span>
#include <string>
#include <utility>

namespace brick::explorer {
namespace {

using Wait = IdleTracks::Wait;

// All of `judged`, and the parts of `others` that lie outside those, in order of time.
std::vector<Wait> Overlay(std::span<const Wait> judged, std::span<const Wait> others) {
  std::vector<Wait> all(judged.begin(), judged.end());
  for (Wait wait : others) {
    while (!judged.empty() && judged.front().end_ns <= wait.start_ns) judged = judged.subspan(1);
    for (const Wait& over : judged) {
      if (over.start_ns >= wait.end_ns) break;
      if (wait.start_ns < over.start_ns)
        all.push_back({wait.start_ns, over.start_ns, wait.subject, wait.marks});
      wait.start_ns = over.end_ns;
    }
    if (wait.start_ns < wait.end_ns) all.push_back(wait);
  }
  std::ranges::sort(all, {}, &Wait::start_ns);
  return all;
}

// The longest wait of the cause that takes most of a gap.
const Wait& MainWait(std::span<const Wait> gap, const Catalog& catalog) {
  if (gap.size() == 1) return gap.front();
  absl::flat_hash_map<absl::string_view, int64_t> causes_ns;
  for (const Wait& wait : gap)
    Merge(causes_ns[catalog.subject(wait.subject).name()], DurationNs(wait));
  return *std::ranges::max_element(gap, {}, [&](const Wait& wait) {
    return std::pair(causes_ns[catalog.subject(wait.subject).name()], DurationNs(wait));
  });
}

// By GPU and start.
absl::flat_hash_map<std::pair<size_t, int64_t>, uint32_t> WorkByStart(Tracks& tracks) {
  absl::flat_hash_map<std::pair<size_t, int64_t>, uint32_t> work;
  for (const Tracks::Track& track : tracks.all()) {
    if (track.key.type != Tracks::Type::kStream) continue;
    for (const uint32_t id : track.events)
      work.try_emplace({track.key.group, tracks.event(id).start_ns}, id);
  }
  return work;
}

}  // namespace

void IdleTracks::Add(uint32_t gpu, const Wait& wait) {
  Waits& waits = gpus_[gpu][wait.marks & Tracks::kJudged];
  if (!waits.list.empty() && waits.list.back().end_ns != wait.start_ns) EndGap(waits);
  waits.list.push_back(wait);
}

void IdleTracks::EndGap(Waits& waits) const {
  std::vector<Wait>& list = waits.list;
  if (waits.last_gap < list.size() &&
      !windows_.Overlaps(list[waits.last_gap].start_ns, list.back().end_ns - 1))
    list.resize(waits.last_gap);
  waits.last_gap = list.size();
}

void IdleTracks::WriteTo(Tracks& tracks, Catalog& catalog) {
  const auto work = WorkByStart(tracks);
  absl::flat_hash_map<uint32_t, uint32_t> subjects;  // Of gaps, by that of their main wait.
  for (auto& [gpu, both] : gpus_) {
    for (Waits& waits : both) EndGap(waits);
    const std::vector<Wait> all = Overlay(both[1].list, both[0].list);
    both = {};
    for (size_t first = 0, i = 0; i < all.size(); ++i) {
      const Wait& wait = all[i];
      tracks.Add({.group = gpu, .type = Tracks::Type::kWaits}, {.start_ns = wait.start_ns,
                                                                .end_ns = wait.end_ns,
                                                                .subject = wait.subject,
                                                                .marks = wait.marks});
      if (i + 1 < all.size() && all[i + 1].start_ns == wait.end_ns) continue;
      const uint32_t main = MainWait(std::span(all).subspan(first, i + 1 - first), catalog).subject;
      const auto [subject, added] = subjects.try_emplace(main);
      if (added)
        subject->second =
            catalog.Named("idle", catalog.subject(main).name(), catalog.subject(main).brick());
      const auto next = work.find({gpu, wait.end_ns});
      tracks.Add({.group = gpu, .type = Tracks::Type::kIdle},
                 {.start_ns = all[std::exchange(first, i + 1)].start_ns,
                  .end_ns = wait.end_ns,
                  .subject = subject->second,
                  .launch = next != work.end() ? std::optional(next->second) : std::nullopt});
    }
  }
}

}  // namespace brick::explorer
