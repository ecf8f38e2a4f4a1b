#include "collector/analysis/join/name_tables.h"

#include <absl/strings/str_cat.h>

#include <utility>

namespace brick {
namespace {

constexpr size_t kMaxCallNames = 4096;
// With half of either, a table is large.
constexpr size_t kMaxSetups = 1 << 17;
constexpr size_t kMaxSetupBytes = 48 << 20;

std::string KeyOf(const Setup& setup) {
  const std::string shape = setup.shape.SerializeAsString();
  return absl::StrCat(setup.kernel ? int64_t{*setup.kernel} : -1, setup.is_lost ? "l" : " ",
                      setup.is_sampled ? "s" : " ", setup.arguments ? "a" : " ", shape.size(), " ",
                      shape, setup.arguments.value_or(""));
}

template <typename Make>
uint32_t Remembered(std::optional<uint32_t>& id, Make make) {
  if (!id) id = make();
  return *id;
}

}  // namespace

uint32_t CallTable::IdOf(absl::string_view name) {
  if (names_.size() >= kMaxCallNames && !ids_.contains(name)) name = "(more calls)";
  const auto [entry, added] = ids_.try_emplace(name, names_.size());
  if (added) names_.Add(std::string(name));
  return entry->second;
}

uint32_t SetupTable::IdOf(Setup setup) {
  std::string key = KeyOf(setup);
  const auto has_reached = [&](size_t share) {
    return (share * size() >= kMaxSetups || share * bytes_ >= kMaxSetupBytes) &&
           !ids_.contains(key);
  };
  if (setup.arguments && has_reached(2)) {
    setup.arguments.reset();
    setup.is_sampled = true;
    key = KeyOf(setup);
  }
  if (has_reached(1)) {
    setup.shape.clear_grid();
    setup.shape.clear_block();
    setup.shape.clear_shared_bytes();
    setup.shape.clear_dynamic_shared_bytes();
    key = KeyOf(setup);
  }
  const auto [entry, added] = ids_.try_emplace(std::move(key), size());
  if (!added) return entry->second;
  bytes_ += entry->first.size();
  setups_.push_back(std::move(setup));
  return entry->second;
}

std::shared_ptr<NameTables> NameTables::WithKernelsOf(const KernelTable& known,
                                                      const UserRules& rules) {
  auto names = std::make_shared<NameTables>(rules);
  for (uint32_t id = 0; id < known.size() && known.lost_names() == 0; ++id) {
    // A user's rules may give a kernel another kind.
    rules.empty() ? names->kernels.Add(known[id])
                  : names->kernels.IdOf(known.name(id), known.code(id));
  }
  names->kernels.DistinguishShortNames();
  return names;
}

Renumbering::Renumbering(const NameTables& from, NameTables& to)
    : from_(from),
      to_(to),
      kernels_(from.kernels.size()),
      bricks_(from.bricks.size()),
      setups_(from.setups.size()) {
  bricks_[BrickTree::kRoot] = BrickTree::kRoot;
}

KernelId Renumbering::operator()(KernelId id) {
  return Remembered(kernels_[id], [&] { return to_.kernels.Adopt(from_.kernels[id]); });
}

BrickId Renumbering::operator()(BrickId id) {
  std::vector<uint32_t> path;
  for (uint32_t brick = id; !bricks_[brick]; brick = from_.bricks.parent(brick))
    path.push_back(brick);
  for (; !path.empty(); path.pop_back()) {
    bricks_[path.back()] = to_.bricks.Adopt(bricks_[from_.bricks.parent(path.back())].value_or(0),
                                            from_.bricks.full_name(path.back()));
  }
  return bricks_[id].value_or(0);
}

CallId Renumbering::operator()(CallId id) {
  return id < CallTable::kFirstCall ? id.value : to_.calls.IdOf(from_.calls[id]);
}

SetupId Renumbering::operator()(SetupId id) {
  return Remembered(setups_[id], [&] {
    Setup setup = from_.setups[id];
    if (setup.kernel) setup.kernel = (*this)(*setup.kernel);
    return to_.setups.IdOf(std::move(setup));
  });
}

}  // namespace brick
