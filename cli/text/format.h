// Numbers and names as a terminal shows them.
#pragma once

#include <absl/strings/string_view.h>

#include <cstdint>
#include <string>
#include <vector>

namespace brick::cli {

std::string FormatCount(int64_t count);  // 1,234,567
std::string FormatDuration(int64_t ns);  // 12.3 ms
std::string FormatBytes(int64_t bytes);  // 4.10 MB
std::string FormatPercent(double percent);

// Names are data: control characters become `?`, so no escape sequence reaches the terminal.
std::string Printable(absl::string_view text);

// Of UTF-8 text, at one column a character.
size_t Columns(absl::string_view text);
// Has "..." where it was cut.
std::string Truncate(absl::string_view text, size_t columns);
// Lines of at most `columns`, the first after `first_indent` and the rest aligned under it.
std::string Wrap(absl::string_view first_indent, absl::string_view text, size_t columns);
// The same, with breaks only between items.
std::string WrapList(absl::string_view first_indent, const std::vector<std::string>& items,
                     absl::string_view separator, size_t columns);

}  // namespace brick::cli
