#include "collector/analysis/join/operand_table.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "collector/analysis/names/declared_work.h"

namespace brick {
namespace {

constexpr size_t kMaxEntries = 100'000;

}  // namespace

OperandTable::Place OperandTable::Enter(Place outer, const RangeName& range) {
  using enum Attribute;
  if (range.items().empty()) return {outer.id, outer.depth + 1};
  const std::optional<DeclaredWork> declared = DeclaredWork::Of(range);
  const auto item = std::ranges::find_if(range.items(), [&](const RangeName::Item& own) {
    return own.attribute == kSizes || own.attribute == kGemm || own.attribute == kCollective ||
           (own.attribute == kWork && declared && declared->has_counts());
  });
  if (item == range.items().end()) return {outer.id, outer.depth + 1};
  // Declared work goes before the shapes and the finer tiles inside it, but counts no traffic.
  if (const std::optional<DeclaredWork> around = DeclaredWork::Of((*this)[outer.id]);
      around && !range.Has(kCollective) &&
      (!declared || declared->level > std::max(around->level, DeclaredWork::kMacro)))
    return {outer.id, outer.depth + 1};
  // A module's range names the operator that it stands for.
  const absl::string_view name = range.Has(kOperator) ? range[kOperator] : range.label();
  const auto end =
      std::ranges::find(item, range.items().end(), kInputIds, &RangeName::Item::attribute);
  const char* const start = item->Text().data();
  const absl::string_view attributes(start, static_cast<size_t>(end[-1].value.end() - start));
  std::pair key(outer.id, absl::StrCat(name.substr(0, name.find(", ")), attributes));
  if (const auto known = ids_.find(key); known != ids_.end()) return {known->second};
  if (entries_.size() == kMaxEntries) return {};
  const auto& [kept, id] = *ids_.emplace(std::move(key), entries_.size()).first;
  entries_.Add({outer.id, RangeName(kept.second)});
  return {id};
}

}  // namespace brick
