#include "collector/trace/model/range_name.h"

#include <absl/strings/match.h>

#include <algorithm>
#include <array>
#include <span>

namespace brick {
namespace {

constexpr auto kAttributeKeys = std::to_array<absl::string_view>(
    {"seq", "op_id", "input_op_ids", "source", "op", "sizes", "gemm", "collective", "work", "types",
     "strides", "values", "beta", "ranks", "bytes", "elements", "share", "group"});
constexpr absl::string_view kBeforeKey = ", ";
constexpr absl::string_view kAfterKey = " = ";

}  // namespace

std::string AttributeText(Attribute attribute, const absl::AlphaNum& value) {
  return absl::StrCat(kBeforeKey, kAttributeKeys[static_cast<size_t>(attribute)], kAfterKey, value);
}

absl::string_view RangeName::Item::Text() const {
  const size_t head =
      kBeforeKey.size() + kAttributeKeys[static_cast<size_t>(attribute)].size() + kAfterKey.size();
  return {value.data() - head, head + value.size()};
}

RangeName::RangeName(absl::string_view text) : text_(text), label_(text) {
  size_t start = 0;  // Of the last label or value, which so far reaches to the end.
  for (size_t after = text.find(kAfterKey); after != absl::string_view::npos;
       after = text.find(kAfterKey, after + 1)) {
    const absl::string_view before = text.substr(start, after - std::min(after, start));
    const auto keys =
        std::span(kAttributeKeys)
            .first(items_.empty() ? static_cast<size_t>(Attribute::kTypes) : kAttributeKeys.size());
    const auto key = std::ranges::find_if(keys, [&](absl::string_view own) {
      return absl::EndsWith(before, own) &&
             absl::EndsWith(before.substr(0, before.size() - own.size()), kBeforeKey);
    });
    if (key == keys.end()) continue;
    const absl::string_view ended =
        before.substr(0, before.size() - key->size() - kBeforeKey.size());
    (items_.empty() ? label_ : items_.back().value) = ended;
    start = after + kAfterKey.size();
    items_.push_back({static_cast<Attribute>(key - keys.begin()), text.substr(start)});
  }
}

const RangeName::Item* RangeName::Find(Attribute attribute) const {
  const auto item = std::ranges::find(items_.rbegin(), items_.rend(), attribute, &Item::attribute);
  return item != items_.rend() ? &*item : nullptr;
}

absl::string_view RangeName::operator[](Attribute attribute) const {
  const Item* item = Find(attribute);
  return item != nullptr ? item->value : "";
}

}  // namespace brick
