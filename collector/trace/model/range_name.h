// A range's label and attributes.
//
// NVTX gives a range only a string, so PyTorch puts attributes at its end, and brick's own clients
// do the same: `aten::mm, seq = 7, sizes = [[2, 3], [3, 4]]`. A run stores that string as it came.
// This is the only code of the collector that puts attributes into it or looks for them.
#pragma once

#include <absl/container/inlined_vector.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/string_view.h>

#include <cstdint>
#include <string>

namespace brick {

// docs/format.md has their meanings.
enum class Attribute : uint8_t {
  kSequence,
  kOperatorId,
  kInputIds,
  kSource,
  kOperator,
  kSizes,
  kGemm,
  kCollective,
  kWork,
  // The keys of the rest are common words, so they are attributes only after one of those above.
  kTypes,
  kStrides,
  kValues,
  kBeta,
  kRanks,
  kBytes,
  kElements,
  kShare,
  kGroup,
};

// What to append to a range's name to give it the attribute.
std::string AttributeText(Attribute attribute, const absl::AlphaNum& value);

// It points into the text.
class RangeName {
 public:
  struct Item {
    // As it follows a label, with its key.
    absl::string_view Text() const;

    Attribute attribute;
    absl::string_view value;
  };

  explicit RangeName(absl::string_view text = "");

  absl::string_view text() const { return text_; }
  absl::string_view label() const { return label_; }
  const auto& items() const { return items_; }  // In the order of the text.
  bool Has(Attribute attribute) const { return Find(attribute) != nullptr; }
  // The last value that it was given, or an empty one.
  absl::string_view operator[](Attribute attribute) const;

 private:
  const Item* Find(Attribute attribute) const;

  absl::string_view text_;
  absl::string_view label_;
  absl::InlinedVector<Item, 2> items_;
};

}  // namespace brick
