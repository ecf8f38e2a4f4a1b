#include "inject/relay/host_watch.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <sys/file.h>

#include <csignal>
#include <fstream>
#include <thread>

#include "inject/ring/system.h"

namespace brick::relay {
namespace {

constexpr int64_t kCheckPeriodNs = 200 * ring::kMillisecondNs;

// A process whose main thread alone has ended is a zombie too, but has more than one thread.
bool IsZombie(int64_t pid) {
  std::string line;
  std::getline(std::ifstream(absl::StrCat("/proc/", pid, "/stat")), line);
  const size_t name_end = line.rfind(") ");
  if (name_end == std::string::npos) return false;
  const std::vector<std::string> fields = absl::StrSplit(line.substr(name_end + 2), ' ');
  constexpr size_t kThreadCount = 17;
  return fields.size() > kThreadCount && fields[0] == "Z" && fields[kThreadCount] == "1";
}

}  // namespace

HostWatch::HostWatch(ring::Header& header, int ring_fd) : pid_(header.host.pid) {
  if (!header.host.holds_life_lock) return;
  lock_released_ = flock(ring_fd, LOCK_EX | LOCK_NB) == 0;
  std::thread([this, &header, ring_fd] {
    while (flock(ring_fd, LOCK_EX) != 0) {
      if (errno != EINTR) return;
    }
    lock_released_ = true;
    ring::Wake(header.host_exiting);
  }).detach();
}

bool HostWatch::IsGone() {
  if (lock_released_) return true;
  const int64_t now_ns = ring::MonotonicNs();
  if (now_ns < next_check_ns_) return false;
  next_check_ns_ = now_ns + kCheckPeriodNs;
  return (kill(static_cast<pid_t>(pid_), 0) != 0 && errno == ESRCH) || IsZombie(pid_);
}

}  // namespace brick::relay
