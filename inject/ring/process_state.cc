#include "inject/ring/process_state.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <string>
#include <string_view>

namespace brick::ring {
namespace {

// A process whose main thread alone has ended is a zombie too, but has more than one thread.
bool IsZombie(int64_t pid) {
  const int fd = open(("/proc/" + std::to_string(pid) + "/stat").c_str(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) return false;
  std::array<char, 1024> line{};
  const ssize_t size = read(fd, line.data(), line.size());
  close(fd);
  std::string_view fields(line.data(), size > 0 ? static_cast<size_t>(size) : 0);
  const size_t name_end = fields.rfind(") ");
  if (name_end == std::string_view::npos) return false;
  fields.remove_prefix(name_end + 2);
  if (!fields.starts_with("Z ")) return false;
  constexpr int kThreadCountField = 17;
  for (int field = 0; field < kThreadCountField; ++field)
    fields.remove_prefix(fields.find(' ') + 1);
  return fields.starts_with("1 ");
}

}  // namespace

bool HasEnded(int64_t pid) {
  return (kill(static_cast<pid_t>(pid), 0) != 0 && errno == ESRCH) || IsZombie(pid);
}

}  // namespace brick::ring
