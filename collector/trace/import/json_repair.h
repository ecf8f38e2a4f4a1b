// Makes valid JSON of what Kineto has been known to write, and finds its events without parsing.
#pragma once

#include <absl/strings/string_view.h>

#include <cstddef>
#include <optional>
#include <string>

namespace brick {

// Bare `inf`, `NaN` and `N/A` become empty strings. Inside strings, control characters become
// spaces, stray backslashes slashes, and stray quotes apostrophes. The text must start outside a
// string, and keeps its length.
void RepairJson(std::string& text);

// The place after the last closing brace that a comma and another object follow.
std::optional<size_t> FindLastCut(absl::string_view json);
// The place after the first closing brace, from `from` on, that a comma and an event follow.
std::optional<size_t> FindNextEvent(absl::string_view json, size_t from);

}  // namespace brick
