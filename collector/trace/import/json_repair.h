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

// Both return a place just after a closing brace. The first is the last one that another object
// follows. The second is the first one after `from` that an event follows.
std::optional<size_t> FindLastCut(absl::string_view json);
std::optional<size_t> FindNextEvent(absl::string_view json, size_t from);

}  // namespace brick
