#include "inject/relay/host_watch.h"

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

HostWatch::HostWatch(ring::Header& header, int ring_fd)
    : pid_(header.host.pid), lock_fd_(header.host.holds_life_lock ? ring_fd : -1) {
  if (lock_fd_ < 0) return;
  std::thread([&header, ring_fd] {
    while (flock(ring_fd, LOCK_EX) != 0) {
      if (errno != EINTR) return;
    }

    ring::Wake(header.host_exiting);
  }).detach();
}

bool HostWatch::HasReleasedLock() const { return flock(lock_fd_, LOCK_EX | LOCK_NB) == 0; }

bool HostWatch::IsGone() {
  if (HasReleasedLock()) return true;
  const int64_t now_ns = ring::MonotonicNs();
  if (now_ns < next_check_ns_) return false;
  next_check_ns_ = now_ns + kCheckPeriodNs;
  return (kill(static_cast<pid_t>(pid_), 0) != 0 && errno == ESRCH) || IsZombie(pid_);
}

}  // namespace brick::relay
