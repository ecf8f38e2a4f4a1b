// Checked reads of bytes from outside.
#pragma once

#include <absl/strings/string_view.h>

#include <cstdint>
#include <cstring>
#include <string>

namespace brick::code {

// As much of the range as there is.
inline absl::string_view Slice(absl::string_view bytes, uint64_t offset,
                               uint64_t size = UINT64_MAX) {
  return offset < bytes.size() ? bytes.substr(offset, size) : absl::string_view();
}

// What lies past the end reads as zeros.
template <typename Value>
Value ReadAt(absl::string_view bytes, uint64_t offset) {
  Value value{};
  const absl::string_view part = Slice(bytes, offset, sizeof(value));
  if (!part.empty()) std::memcpy(&value, part.data(), part.size());
  return value;
}

// The first 16 hex digits of their SHA-256.
std::string HashOf(absl::string_view bytes);

}  // namespace brick::code
