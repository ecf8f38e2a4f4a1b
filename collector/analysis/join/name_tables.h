// What the ids in a walk's events and in a summary stand for. Ids are given in order of arrival, so
// they mean nothing without their tables. While the join adds to these, other threads may look up
// the ids that it has already handed on.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "collector/analysis/join/brick_tree.h"
#include "collector/analysis/join/kernel_table.h"
#include "collector/base/append_only.h"
#include "events.pb.h"

namespace brick {

// An id in a summary's key. Its type tells a merge which table to renumber it by.
template <typename Table>
struct TypedId {
  static constexpr bool kIsAnId = true;

  TypedId(uint32_t id = 0) : value(id) {}      // NOLINT(google-explicit-constructor)
  operator uint32_t() const { return value; }  // NOLINT(google-explicit-constructor)
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, TypedId id) {
    return Hash::combine(std::move(hash), id.value);
  }
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const std::optional<TypedId>& id) {
    return Hash::combine(std::move(hash), id ? id->value : UINT32_MAX);
  }

  uint32_t value;
};

class CallTable {
 public:
  // These stand in a call's place, as what the GPU waits for.
  enum : uint32_t { kNoCall, kQueued, kNoLaunch, kBehindHostFunction, kBetweenParts, kFirstCall };

  // Past a cap, new names share one.
  uint32_t IdOf(absl::string_view name);
  size_t size() const { return names_.size(); }
  const std::string& operator[](uint32_t id) const { return names_[id]; }

 private:
  AppendOnly<std::string> names_{kFirstCall};
  absl::flat_hash_map<std::string, uint32_t> ids_;
};

// What is the same each time that a piece of work runs.
struct Setup {
  static auto Fields(auto& self) {
    return std::tie(self.shape, self.kernel, self.kind, self.is_lost, self.is_sampled,
                    self.arguments);
  }

  v1::Shape shape;  // Without its name and its context.
  std::optional<TypedId<KernelTable>> kernel;
  Category kind = Category::kTransfer;
  bool is_lost = false;
  bool is_sampled = false;  // Its arguments were left out for being too many.
  std::optional<std::string> arguments;
};

class SetupTable {
 public:
  // In a large table new setups lose their arguments, and in a full one their launch's sizes too.
  uint32_t IdOf(Setup setup);
  size_t size() const { return setups_.size(); }
  const Setup& operator[](uint32_t id) const { return setups_[id]; }

 private:
  std::deque<Setup> setups_;
  absl::flat_hash_map<std::string, uint32_t> ids_;
  size_t bytes_ = 0;
};

using KernelId = TypedId<KernelTable>;
using BrickId = TypedId<BrickTree>;
using CallId = TypedId<CallTable>;
using SetupId = TypedId<SetupTable>;

// How often a name got no row of its own, past the tables' limits.
struct LostNames {
  static auto Fields(auto& self) { return std::tie(self.folded_bricks, self.bricks, self.kernels); }
  bool any() const { return folded_bricks > 0 || bricks > 0 || kernels > 0; }

  int64_t folded_bricks = 0;  // Their names seem to hold ids, so they share one row.
  int64_t bricks = 0;
  int64_t kernels = 0;
};

struct NameTables {
  explicit NameTables(const UserRules& rules = {}) : kernels(rules), bricks(rules) {}

  // New tables that start with all kernels of `known`, so that a walk over a part of the run gives
  // each the short name that it has in the whole. They are empty if `known` is past its limit.
  static std::shared_ptr<NameTables> WithKernelsOf(const KernelTable& known,
                                                   const UserRules& rules);

  LostNames lost() const {
    return {bricks.folded_names(), bricks.lost_names(), kernels.lost_names()};
  }

  KernelTable kernels;
  BrickTree bricks;
  CallTable calls;
  SetupTable setups;
};

// Gives the ids of one set of tables their numbers in another, to which it adds what is missing.
class Renumbering {
 public:
  Renumbering(const NameTables& from, NameTables& to);

  KernelId operator()(KernelId id);
  BrickId operator()(BrickId id);
  CallId operator()(CallId id);
  SetupId operator()(SetupId id);

 private:
  const NameTables& from_;
  NameTables& to_;
  std::vector<std::optional<uint32_t>> kernels_;
  std::vector<std::optional<uint32_t>> bricks_;
  std::vector<std::optional<uint32_t>> setups_;
};

}  // namespace brick
