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
#include "events.pb.h"

namespace brick {

// An invocation, with its name looked up. It may outlive its dictionary.
struct Invoked {
  std::string name;
  v1::Invocation content;
  uint32_t id = 0;  // No other has it.
};

struct HostThread;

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
  int64_t thread = 0;
  int64_t step_ns = 0;  // The start of the latest range that is named as a step.
  int64_t stack = 0;
  int64_t operator_ns = 0;  // The start of the range with its operands.
  std::shared_ptr<const Invoked> invoked = {};
  bool starts_work = false;   // A launch, copy or memset call: its work may come much later.
  bool is_graph = false;      // And may keep coming.
  bool expects_work = false;  // It should have some.
  bool matched = false;
};

// A call is never forgotten at its first match, since one call may start any amount of work. Recent
// calls sit in a table indexed by their ids' low bits. One that is pushed out while work may still
// come for it moves to a larger, slower store. Both stores are capped, far above the depth of any
// CUDA launch queue, so memory does not grow with the run.
//
// The listener has Place(work, launch), where the launch is null if there is none, and
// NoteUnanswered(launch), for one that expected work and got nothing.
template <typename Work, typename Listener>
class LaunchJoin {
 public:
  explicit LaunchJoin(Listener& listener) : listener_(listener) {}

  // Returns where the caller is to put the call, before it calls Added.
  Launch& MakeRoom(int64_t correlation) {
    if (PlaceOf(correlation) == 0 || mask_ + 1 < kMaxRecent) [[unlikely]]
      AddSlot(correlation);
    Launch& slot = Slot(correlation);
    // Calls, and their work, mostly come in the order in which the slots were made.
    PrefetchAhead(slot);
    if (slot.starts_work && (!slot.matched || slot.is_graph)) [[unlikely]]
      Retire(slot);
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
    if (correlation == 0) [[unlikely]]
      return nullptr;
    if (Launch& slot = Slot(correlation); slot.correlation == correlation) [[likely]]
      return &slot;
    return FindOlder(correlation);
  }

  // Reports all that is still without its other half.
  void Finish() {
    for (const auto& [correlation, work] : waiting_) listener_.Place(work, nullptr);
    for (const auto& [correlation, launch] : older_) Forget(launch);
    for (const Launch& launch : recent_) Forget(launch);
  }

 private:
  static constexpr size_t kMaxRecent = 1 << 16;
  static constexpr size_t kMaxStored = 1 << 20;

  uint32_t& PlaceOf(int64_t correlation) {
    return places_[static_cast<size_t>(correlation) & mask_];
  }
  Launch& Slot(int64_t correlation) { return recent_[PlaceOf(correlation)]; }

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

  // In a small table, a call that is pushed out may be a very recent one. So it grows instead.
  [[gnu::noinline]] void AddSlot(int64_t correlation) {
    if (Slot(correlation).correlation == correlation) return;
    while (mask_ + 1 < kMaxRecent && PlaceOf(correlation) != 0) {
      mask_ = 4 * mask_ + 3;
      recent_.reserve(mask_ + 2);
      places_.assign(mask_ + 1, 0);
      for (uint32_t i = 1; i < recent_.size(); ++i) PlaceOf(recent_[i].correlation) = i;
    }
    if (PlaceOf(correlation) != 0) return;
    PlaceOf(correlation) = static_cast<uint32_t>(recent_.size());
    recent_.emplace_back();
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
  size_t mask_ = 255;
  std::vector<uint32_t> places_ = std::vector<uint32_t>(mask_ + 1);  // In `recent_`.
  std::vector<Launch> recent_ = std::vector<Launch>(1);              // The first stays empty.
  absl::btree_map<int64_t, Launch> older_;
  absl::btree_multimap<int64_t, Work> waiting_;
  int64_t highest_awaited_ = INT64_MIN;
  absl::btree_map<int64_t, int64_t> aliases_;  // From waiting work's second id to its first.
};

}  // namespace brick
