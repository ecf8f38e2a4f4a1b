#include "collector/trace/import/decimal.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/strip.h>

#include <algorithm>

namespace brick {
namespace {

// What nearly all are: digits, too few to overflow, with no more decimals than are kept.
std::optional<int64_t> ParsePlain(absl::string_view text, int scale) {
  constexpr int kSafeDigits = 19;
  if (text.size() > kSafeDigits) return std::nullopt;
  uint64_t value = 0;
  const char* at = text.begin();
  const auto append_digits = [&] {
    const char* first = at;
    for (; at != text.end() && *at >= '0' && *at <= '9'; ++at)
      value = 10 * value + static_cast<uint64_t>(*at - '0');
    return static_cast<int>(at - first);
  };
  const int digits = append_digits();
  if (digits == 0 || digits + scale > kSafeDigits) return std::nullopt;
  if (at != text.end() && *at++ != '.') return std::nullopt;
  scale -= append_digits();
  if (at != text.end() || scale < 0) return std::nullopt;
  for (; scale > 0; --scale) value *= 10;
  return value <= INT64_MAX ? std::optional(static_cast<int64_t>(value)) : std::nullopt;
}

}  // namespace

std::optional<int64_t> ParseDecimal(absl::string_view text, int scale) {
  if (text.empty()) return std::nullopt;
  if (const std::optional<int64_t> plain = ParsePlain(text, scale)) return plain;
  const bool negative = absl::ConsumePrefix(&text, "-");
  int exponent = 0;
  const auto is_exponent = [](char c) { return c == 'e' || c == 'E'; };
  const auto size =
      static_cast<size_t>(std::find_if(text.begin(), text.end(), is_exponent) - text.begin());
  if (size < text.size() && !absl::SimpleAtoi(text.substr(size + 1), &exponent))
    return std::nullopt;
  text = text.substr(0, size);
  const size_t point = std::min(text.find('.'), size);
  if (point == 0) return std::nullopt;

  // How many of the digits end up before the decimal point.
  int64_t whole_digits = static_cast<int64_t>(point) + exponent + scale;
  int64_t value = 0;
  const auto append = [&](int digit) {
    return !__builtin_mul_overflow(value, 10, &value) &&
           !__builtin_add_overflow(value, digit, &value);
  };
  for (size_t at = 0; at < size; ++at) {
    if (at == point) continue;
    if (!absl::ascii_isdigit(static_cast<unsigned char>(text[at]))) return std::nullopt;
    if (whole_digits > 0 && !append(text[at] - '0')) return std::nullopt;
    if (whole_digits == 0 && text[at] >= '5' && __builtin_add_overflow(value, 1, &value)) {
      return std::nullopt;
    }
    --whole_digits;
  }
  for (; whole_digits > 0 && value != 0; --whole_digits) {
    if (!append(0)) return std::nullopt;
  }
  return negative ? -value : value;
}

}  // namespace brick
