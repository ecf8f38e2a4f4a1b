// This is the only file that includes term.h, whose macros take names such as `lines` and `tone`.
#include "cli/top/terminfo.h"

#include <curses.h>
#include <term.h>
#include <unistd.h>

namespace brick::cli::top {
namespace {

// Without its delay, such as `$<2>`.
std::string Capability(const char* name) {
  const char* value = tigetstr(name);
  const std::string text = value == nullptr ? "" : value;
  return text.substr(0, text.find("$<"));
}

}  // namespace

std::optional<TerminfoEntry> FindTerminfoEntry(const std::string& type) {
  int error = 0;
  if (type.empty() || setupterm(type.c_str(), STDOUT_FILENO, &error) != OK) return std::nullopt;
  TerminfoEntry entry = {
      !Capability("cup").empty(),
      Capability("sgr0") + Capability("rmkx") + Capability("cnorm") + Capability("rmcup") + "\r\n"};
  del_curterm(cur_term);
  return entry;
}

}  // namespace brick::cli::top
