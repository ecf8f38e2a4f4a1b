// What must be known of a type of terminal before ncurses takes it over.
#pragma once

#include <optional>
#include <string>

namespace brick::cli::top {

struct TerminfoEntry {
  bool can_move_cursor = false;
  std::string farewell;  // Leaves the full screen, and shows the cursor again.
};

std::optional<TerminfoEntry> FindTerminfoEntry(const std::string& type);

}  // namespace brick::cli::top
