// The bricks of a run, each a path of names.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "collector/analysis/names/category.h"
#include "collector/analysis/names/user_rules.h"
#include "collector/base/append_only.h"
#include "report.pb.h"

namespace brick {

class BrickTree {
 public:
  // Holds the work launched outside every range. It is not reported as a brick.
  static constexpr uint32_t kRoot = 0;

  struct Name {
    static auto Fields(auto& self) { return std::tie(self.text, self.part, self.is_overflow); }

    std::string text;
    std::optional<Category> part;
    bool is_overflow = false;  // It stands for all the names that found no room.
  };

  explicit BrickTree(UserRules rules) : rules_(std::move(rules)) {}

  // In a large tree, the new names under a parent of many are taken for ids, and share one brick.
  // The bricks beneath that one keep their names. Only in a full tree do all new paths share one.
  uint32_t ChildOf(uint32_t parent, absl::string_view range_name);
  // The same for a brick of another tree.
  uint32_t Adopt(uint32_t parent, const Name& name);

  // A graph node's path is relative: it goes on from whichever brick launches the graph. kRoot is
  // the empty one.
  uint32_t ExtendNodePath(uint32_t path, absl::string_view range_name);
  uint32_t FollowNodePath(uint32_t brick, uint32_t path) {
    return path == kRoot ? brick : Follow(brick, path);
  }

  // How often a name was taken for an id, and how often a full tree had no room for one.
  int64_t folded_names() const { return folded_names_; }
  int64_t lost_names() const { return lost_names_; }

  size_t size() const { return bricks_.size(); }
  uint32_t parent(uint32_t brick) const { return bricks_[brick].parent; }
  const std::string& name(uint32_t brick) const { return names_[bricks_[brick].name].text; }
  // The part of the model that it, or else its nearest ancestor, names.
  std::optional<Category> part(uint32_t brick) const { return bricks_[brick].part; }
  // Outermost first.
  void WritePath(uint32_t brick, google::protobuf::RepeatedPtrField<std::string>& path) const;

  const Name& full_name(uint32_t brick) const { return names_[bricks_[brick].name]; }
  // The brick's part of the model, or else `kind`. Communication and transfers keep their kind.
  Category CategoryOf(uint32_t brick, Category kind) const {
    const bool keeps_its_own = kind == Category::kCommunication || kind == Category::kTransfer;
    return keeps_its_own ? kind : part(brick).value_or(kind);
  }

 private:
  struct Brick {
    uint32_t parent = kRoot;
    uint32_t name = 0;
    uint32_t depth = 0;
    uint32_t children = 0;
    size_t path_bytes = 0;
    std::optional<Category> part = {};  // Named by it, or else by its nearest ancestor that does.
  };

  uint32_t Follow(uint32_t brick, uint32_t path);
  uint32_t NameId(const std::string& name);
  std::optional<Category> PartOf(const std::string& name) const;
  uint32_t OverflowUnder(uint32_t parent, std::optional<Category> part);
  uint32_t Child(uint32_t parent, uint32_t name);
  uint32_t ChildNamed(uint32_t parent, absl::string_view name);

  UserRules rules_;
  AppendOnly<Name> names_{1};  // The first is that of kRoot.
  absl::flat_hash_map<std::string, uint32_t> name_ids_;
  AppendOnly<Brick> bricks_{1};  // A parent comes before its children.
  absl::flat_hash_map<std::pair<uint32_t, uint32_t>, uint32_t> children_;
  size_t path_bytes_ = 0;  // Of all bricks.
  int64_t folded_names_ = 0;
  int64_t lost_names_ = 0;

  using PathStep = std::pair<uint32_t, std::string>;  // A shorter path, and one more name.
  std::vector<PathStep> node_paths_{PathStep{}};
  absl::flat_hash_map<PathStep, uint32_t> node_path_ids_;
  absl::flat_hash_set<std::string> node_names_;
  absl::flat_hash_map<std::pair<uint32_t, uint32_t>, uint32_t> followed_;  // By brick and path.
};

}  // namespace brick
