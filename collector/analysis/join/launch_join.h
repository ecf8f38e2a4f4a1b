// Finds the host call behind each piece of GPU work in one process, whichever of them comes first.
#pragma once

#include <absl/container/btree_map.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "collector/base/prefetch.h"
#include "collector/trace/model/events.h"
#include "events.pb.h"

namespace brick {

// An invocation, with its name looked up. It may outlive its dictionary.
struct Invoked {
  std::string name;
  v1::Invocation content;
  uint32_t id = 0;  // No other has it.
};

struct HostThread {
  size_t process = 0;
  int64_t id = 0;
  uint32_t number = 0;  // From 0, among all threads of the walk.
};

// What all work of one site has in common of its launch.
struct LaunchKey {
  bool operator==(const LaunchKey& other) const {
    static_assert(std::has_unique_object_representations_v<LaunchKey>);
    return std::memcmp(this, &other, sizeof(other)) == 0;
  }
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const LaunchKey& key) {
    return Hash::combine(std::move(hash), key.host_thread, key.main_thread, key.invoked_id,
                         key.name, key.brick, key.operands);
  }

  const HostThread* host_thread = nullptr;
  // That of the step around it, or else the one that its thread works for.
  const HostThread* main_thread = nullptr;
  uint32_t invoked_id = 0;
  uint32_t name = 0;  // An id of NameTables::calls.
  uint32_t brick = 0;
  uint32_t operands = 0;  // Those of the innermost range around it that has any.
};

struct Launch : LaunchKey {
  [[gnu::noinline]] void SetInvoked(const std::shared_ptr<const Invoked>& own) { invoked = own; }

  int64_t correlation = 0;
  int64_t outer_correlation = 0;  // For a nested launch: its work answers that call too.
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  int64_t step_ns = 0;      // The start of the latest range that is named as a step.
  int64_t operator_ns = 0;  // The start of the range with its operands.
  std::shared_ptr<const Invoked> invoked = {};
  EntryId stack = 0;
  bool starts_work = false;   // A launch, copy or memset call: its work may come much later.
  bool is_graph = false;      // And may keep coming.
  bool expects_work = false;  // It should have some.
  bool matched = false;
};

// A call is never forgotten at its first match, since one call may start any amount of work. The
// latest calls sit in a ring, so that memory is written in order whatever their ids, with an index
// by the ids' low bits. A call that is pushed out of either while work may still come for it moves
// to a larger, slower store. Both stores are capped, far above the depth of any CUDA launch queue,
// so memory does not grow with the run.
//
// The listener has Place(work, launch), where the launch is null if there is none, and
// NoteUnanswered(launch), for one that expected work and got nothing.
template <typename Work, typename Listener>
class LaunchJoin {
 public:
  explicit LaunchJoin(Listener& listener) : listener_(listener) {}

  // Returns where the caller is to put the call, before it calls Added.
  Launch& MakeRoom(int64_t correlation) {
    if (next_ == end_) [[unlikely]]
      ExtendOrWrap();
    Launch& slot = *next_++;
    PrefetchAhead(slot);
    if (IsAwaited(slot)) [[unlikely]]
      Retire(slot);
    if (Launch*& old = PlaceOf(slot.correlation); old == &slot) old = nullptr;
    slot.correlation = 0;
    if (PlaceOf(correlation) != nullptr) [[unlikely]]
      FreePlace(correlation);
    PlaceOf(correlation) = &slot;
    return slot;
  }

  void Added(Launch& launch) {
    if (launch.correlation <= highest_awaited_) [[unlikely]]
      MatchWaiting(launch);
  }

  // For a launch whose work has come.
  void NoteMatch(Launch& launch) {
    launch.matched = true;
    PrefetchAhead(launch);
    if (launch.outer_correlation == 0) [[likely]]
      return;
    if (Launch* outer = Find(launch.outer_correlation)) outer->matched = true;
  }

  // For work whose call was not found. `other_correlation` is a second id that it may have, or 0.
  void Await(Work work, int64_t correlation, int64_t other_correlation) {
    if (correlation == 0) return listener_.Place(work, nullptr);
    highest_awaited_ = std::max({highest_awaited_, correlation, other_correlation});
    waiting_.emplace(correlation, std::move(work));
    if (other_correlation != 0) aliases_[other_correlation] = correlation;
    if (aliases_.size() > waiting_.size()) aliases_.erase(aliases_.begin());
    if (waiting_.size() > kMaxStored) {
      listener_.Place(waiting_.begin()->second, nullptr);
      waiting_.erase(waiting_.begin());
    }
  }

  Launch* Find(int64_t correlation) {
    if (Launch* launch = PlaceOf(correlation);
        launch != nullptr && launch->correlation == correlation) [[likely]]
      return launch;
    return FindOlder(correlation);
  }

  // Reports all that is still without its other half.
  void Finish() {
    for (const auto& [correlation, work] : waiting_) listener_.Place(work, nullptr);
    for (const auto& [correlation, launch] : older_) Forget(launch);
    for (const Launch& launch : ring_) Forget(launch);
  }

 private:
  static constexpr size_t kRingSize = 1 << 16;
  // Calls that are not recorded take ids too, so the index has more places than the ring.
  static constexpr size_t kMostPlaces = 1 << 18;
  static constexpr size_t kMaxStored = 1 << 20;

  static bool IsAwaited(const Launch& launch) {
    return launch.starts_work && (!launch.matched || launch.is_graph);
  }
  Launch*& PlaceOf(int64_t correlation) {
    return places_[static_cast<size_t>(correlation) & mask_];
  }

  [[gnu::noinline]] Launch* FindOlder(int64_t correlation) {
    const auto entry = older_.find(correlation);
    return entry == older_.end() ? nullptr : &entry->second;
  }

  [[gnu::noinline]] void MatchWaiting(Launch& launch) {
    MatchWaiting(launch.correlation, launch);
    if (const auto alias = aliases_.extract(launch.correlation))
      MatchWaiting(alias.mapped(), launch);
  }

  void MatchWaiting(int64_t correlation, Launch& launch) {
    const auto [first, last] = waiting_.equal_range(correlation);
    for (auto entry = first; entry != last; ++entry) {
      NoteMatch(launch);
      listener_.Place(entry->second, &launch);
    }
    waiting_.erase(first, last);
  }

  // The ring and the index both grow only as far as a process needs.
  [[gnu::noinline]] void ExtendOrWrap() {
    constexpr size_t kSlotsAtOnce = 64;
    const size_t used = ring_.size();
    if (used == ring_.capacity() && used < kRingSize) {
      ring_.reserve(std::max(kSlotsAtOnce, 4 * used));
      IndexAnew(places_.size());
    }
    ring_.resize(std::min(used + kSlotsAtOnce, kRingSize));
    next_ = &ring_[used % kRingSize];
    end_ = ring_.data() + ring_.size();
  }

  void IndexAnew(size_t places) {
    places_.assign(places, nullptr);
    mask_ = places - 1;
    for (Launch& launch : ring_) {
      if (launch.correlation != 0) PlaceOf(launch.correlation) = &launch;
    }
  }

  [[gnu::noinline]] void FreePlace(int64_t correlation) {
    while (Launch* displaced = PlaceOf(correlation)) {
      if (displaced->correlation != correlation && places_.size() < kMostPlaces) {
        IndexAnew(4 * places_.size());
        continue;
      }
      if (IsAwaited(*displaced)) Retire(*displaced);
      *displaced = {};
      return;
    }
  }

  [[gnu::noinline]] void Retire(const Launch& launch) {
    older_.insert_or_assign(launch.correlation, launch);
    if (older_.size() > kMaxStored) {
      Forget(older_.begin()->second);
      older_.erase(older_.begin());
    }
  }

  void Forget(const Launch& launch) {
    if (launch.expects_work && !launch.matched) listener_.NoteUnanswered(launch);
  }

  Listener& listener_;
  std::vector<Launch> ring_;  // A slot with no correlation id is empty.
  Launch* next_ = nullptr;    // The oldest.
  Launch* end_ = nullptr;
  size_t mask_ = 255;
  std::vector<Launch*> places_ = std::vector<Launch*>(mask_ + 1);
  absl::btree_map<int64_t, Launch> older_;
  absl::btree_multimap<int64_t, Work> waiting_;
  int64_t highest_awaited_ = INT64_MIN;
  absl::btree_map<int64_t, int64_t> aliases_;  // From waiting work's second id to its first.
};

}  // namespace brick
