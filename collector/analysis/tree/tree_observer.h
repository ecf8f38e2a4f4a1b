// Gathers each brick's kernels, transfers and syncs, and what they followed and waited for.
#pragma once

#include <absl/container/btree_set.h>
#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <optional>
#include <queue>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "collector/analysis/join/walk.h"
#include "collector/analysis/replay/dependencies.h"
#include "collector/analysis/steps/steps.h"

namespace brick {

class TreeObserver final : public Observer {
 public:
  // The first launch's time, and its work's. Siblings are shown in this order.
  using Order = std::pair<int64_t, int64_t>;
  static constexpr Order kNever = {INT64_MAX, INT64_MAX};

  struct Item {
    v1::Tree::Node node;
    uint32_t parent = BrickTree::kRoot;  // A brick.
    Order order = kNever;
    absl::btree_set<std::pair<size_t, int64_t>> stacks = {};  // Process and id.
  };
  using Links = absl::btree_set<std::pair<uint32_t, uint32_t>>;  // Between leaves.

  // With `windows`, only what was launched in its process's one counts.
  TreeObserver(Walk& walk, std::optional<std::vector<Step>> windows);

  void OnRange(size_t process, const Range& range, std::optional<uint32_t> brick) override;
  void OnReplayed(size_t process, uint32_t brick, const PlacedWork& placed) override;
  void OnDeclared(size_t process, uint32_t brick, const DeclaredWork& declared,
                  int64_t host_ns) override;
  void OnCall(size_t process, const SeenCall& seen) override;
  void OnWork(size_t process, const Work& done, const WorkShape& shape,
              const Launch* launch) override;
  void OnPlaced(size_t process, const PlacedWork& placed) override;
  void OnSync(size_t process, const Sync& sync) override;
  void Finish();
  // The position in `leaves` of such work in a brick, if it has seen any.
  std::optional<uint32_t> FindLeaf(uint32_t brick, std::optional<uint32_t> kernel,
                                   const v1::Shape& shape) const;

  // Valid after Finish. Bricks have their own figures only, and have the positions of their ids.
  std::vector<Item> bricks;
  std::vector<Item> leaves;
  Links follows;
  Links waits_for;

 private:
  // A blocking call that has not ended yet.
  struct Blocked {
    int64_t end_ns;
    int64_t correlation;
    size_t process;
    uint32_t leaf;
    bool operator>(const Blocked& other) const { return end_ns > other.end_ns; }
  };

  bool Counts(size_t process, int64_t time_ns) const;
  bool Counts(size_t process, const PlacedWork& placed) const;
  void NoteStack(Item& item, size_t process, int64_t stack, bool counts) const;
  Item& Brick(uint32_t id);
  // Returns its position, and whether it is new.
  std::pair<uint32_t, bool> Leaf(uint32_t brick, uint64_t key);
  uint32_t LeafOf(const PlacedWork& placed);
  void EndBlockedCalls(int64_t time_ns);

  Walk& walk_;
  std::optional<std::vector<Step>> windows_;
  bool last_entry_counts_ = false;  // Its declared work is told of next.
  absl::flat_hash_map<std::pair<uint32_t, uint64_t>, uint32_t> leaf_ids_;
  // Short names are final only after the walk.
  std::vector<std::pair<uint32_t, uint32_t>> leaf_kernels_;
  std::vector<replay::Dependencies> dependencies_;
  std::vector<int64_t> first_calls_;  // Their correlations, by process.
  std::priority_queue<Blocked, std::vector<Blocked>, std::greater<>> blocked_;
};

}  // namespace brick
