#include "collector/analysis/join/brick_tree.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <re2/re2.h>

#include <algorithm>

#include "collector/analysis/names/brick_rules.h"
#include "collector/analysis/names/framework_names.h"
#include "collector/base/utf8.h"

namespace brick {
namespace {

// A tree of half of these two limits is large.
constexpr size_t kMaxBricks = 200'000;
// A report spells out each brick's path, which makes deep nesting cost its square.
constexpr size_t kMaxPathBytes = 128 << 20;
constexpr uint32_t kMaxDepth = 256;
constexpr uint32_t kManyChildren = 32;
constexpr const char* kOverflowName = "(more bricks)";

// torch.nn's Transformer layers have no module around their feed-forward part.
bool IsTorchsFeedForward(const std::string& parent_name, const std::string& name) {
  static const auto& linear = *new RE2(R"((?:^|\.)linear[12] \()");
  static const auto& layer = *new RE2(R"(Transformer\w*Layer\b)");
  return absl::StrContains(name, "linear") && RE2::PartialMatch(name, linear) &&
         RE2::PartialMatch(parent_name, layer);
}

}  // namespace

std::optional<Category> BrickTree::PartOf(const std::string& name) const {
  const std::optional<Category> by_user = rules_.PartNamedBy(name);
  return by_user ? by_user : PartNamedBy(name);
}

uint32_t BrickTree::NameId(const std::string& name) {
  const auto [entry, added] = name_ids_.try_emplace(name, names_.size());
  if (added) names_.Add({ValidUtf8(name), PartOf(name)});
  return entry->second;
}

// There is one for each part of the model, so that work keeps its category.
uint32_t BrickTree::OverflowUnder(uint32_t parent, std::optional<Category> part) {
  if (names_[bricks_[parent].name].is_overflow) {
    if (!part) return parent;
    parent = bricks_[parent].parent;
  }
  const uint32_t name =
      NameId(part ? absl::StrCat("(more ", NameOf(*part), " bricks)") : kOverflowName);
  names_[name].part = part;
  names_[name].is_overflow = true;
  return Child(parent, name);
}

uint32_t BrickTree::Child(uint32_t parent, uint32_t name) {
  const auto [entry, added] = children_.try_emplace({parent, name}, bricks_.size());
  if (added) {
    std::optional<Category> part = names_[name].part ? names_[name].part : bricks_[parent].part;
    if (!names_[name].part && part == Category::kOptimizer && NamesAPass(names_[name].text))
      part.reset();
    if (!names_[name].part && parent != kRoot &&
        IsTorchsFeedForward(this->name(parent), names_[name].text))
      part = Category::kFfn;
    const size_t path_bytes =
        bricks_[parent].path_bytes + sizeof(std::string) + names_[name].text.size();
    path_bytes_ += path_bytes;
    ++bricks_[parent].children;
    bricks_.Add({.parent = parent,
                 .name = name,
                 .depth = bricks_[parent].depth + 1,
                 .path_bytes = path_bytes,
                 .part = part});
  }
  return entry->second;
}

uint32_t BrickTree::ChildOf(uint32_t parent, absl::string_view range_name) {
  // Most names carry no counter, and need no rule applied after their first sight.
  return name_ids_.contains(range_name) ? ChildNamed(parent, range_name)
                                        : ChildNamed(parent, BrickName(range_name));
}

uint32_t BrickTree::Adopt(uint32_t parent, const Name& name) {
  return name.is_overflow ? OverflowUnder(parent, name.part) : ChildNamed(parent, name.text);
}

uint32_t BrickTree::ChildNamed(uint32_t parent, absl::string_view name) {
  const auto known = name_ids_.find(name);
  const bool is_new = known == name_ids_.end();
  if (!is_new) {
    if (const auto child = children_.find({parent, known->second}); child != children_.end())
      return child->second;
  }
  const auto has_reached = [&](size_t share) {
    return share * bricks_.size() >= kMaxBricks || share * path_bytes_ >= kMaxPathBytes;
  };
  const bool is_full = has_reached(1) || bricks_[parent].depth >= kMaxDepth;
  const bool is_id = is_new && has_reached(2) && bricks_[parent].children >= kManyChildren;
  if (!is_full && !is_id) return Child(parent, is_new ? NameId(std::string(name)) : known->second);
  ++(is_id ? folded_names_ : lost_names_);
  return OverflowUnder(parent, is_new ? PartOf(std::string(name)) : names_[known->second].part);
}

uint32_t BrickTree::ExtendNodePath(uint32_t path, absl::string_view range_name) {
  PathStep step{path, BrickName(range_name)};
  const bool is_full = node_paths_.size() >= kMaxBricks && !node_path_ids_.contains(step);
  if (is_full || (2 * node_paths_.size() >= kMaxBricks && !node_names_.contains(step.second))) {
    ++(is_full ? lost_names_ : folded_names_);
    if (node_paths_[path].second == kOverflowName) return path;
    step.second = kOverflowName;
  }
  node_names_.insert(step.second);
  const auto [entry, added] = node_path_ids_.try_emplace(step, node_paths_.size());
  if (added) node_paths_.push_back(std::move(step));
  return entry->second;
}

uint32_t BrickTree::Follow(uint32_t brick, uint32_t path) {
  if (const auto known = followed_.find({brick, path}); known != followed_.end())
    return known->second;
  std::vector<uint32_t> steps;
  for (uint32_t step = path; step != kRoot; step = node_paths_[step].first) steps.push_back(step);
  uint32_t end = brick;
  for (; !steps.empty(); steps.pop_back()) end = ChildOf(end, node_paths_[steps.back()].second);
  if (followed_.size() >= kMaxBricks) followed_.clear();
  return followed_[{brick, path}] = end;
}

void BrickTree::WritePath(uint32_t brick,
                          google::protobuf::RepeatedPtrField<std::string>& path) const {
  path.Reserve(static_cast<int>(bricks_[brick].depth));
  for (; brick != kRoot; brick = parent(brick)) path.Add(std::string(name(brick)));
  std::reverse(path.pointer_begin(), path.pointer_end());
}

}  // namespace brick
