// A mark in the NVTX domain "brick": `VERB key=value ...`. docs/annotations.md lists them.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace brick::capture {

inline constexpr std::string_view kDirectiveDomain = "brick";

class Directive {
 public:
  Directive(std::string_view message, std::optional<uint64_t> payload);

  std::string_view verb() const { return verb_; }
  // The value of `name` or `text`, which come last and may hold spaces.
  std::string_view rest() const { return rest_; }
  std::optional<std::string_view> Word(std::string_view key) const;
  // Absent if it is missing or malformed.
  std::optional<uint64_t> Number(std::string_view key) const;
  // The key `value`, or else the mark's payload.
  std::optional<uint64_t> Value() const { return Word("value") ? Number("value") : payload_; }

 private:
  std::string_view verb_;
  std::string_view fields_;  // Each starts with a space.
  std::string_view rest_;
  std::optional<uint64_t> payload_;
};

// Decimal, or hexadecimal after 0x. A negative one wraps around.
std::optional<uint64_t> ParseInteger(std::string_view text);

}  // namespace brick::capture
