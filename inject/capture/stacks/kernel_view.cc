// These are raw system calls, as a sanitizer in the host would take the descriptors for the host's.
#include "inject/capture/stacks/kernel_view.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>
#include <string>

namespace brick::capture {
namespace {

using ring::HostState;

long OpenFileOf(pid_t thread, const char* name) {
  const std::string path = "/proc/self/task/" + std::to_string(thread) + "/" + name;
  return syscall(SYS_openat, AT_FDCWD, path.c_str(), O_RDONLY | O_CLOEXEC);
}

struct Numbers {
  std::array<uint64_t, 9> values{};
  size_t count = 0;
};

Numbers ReadNumbers(long fd) {
  std::array<char, 256> text{};
  Numbers numbers;
  if (syscall(SYS_pread64, fd, text.data(), text.size() - 1, 0) <= 0) return numbers;
  char* next = text.data();
  for (uint64_t& value : numbers.values) {
    const char* start = next;
    value = std::strtoull(start, &next, 0);
    if (next == start) break;
    ++numbers.count;
  }
  return numbers;
}

HostState StateIn(uint64_t call, uint64_t first_argument) {
  switch (call) {
    case SYS_futex:
      return HostState::kLock;
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
      return HostState::kSleep;
#ifdef SYS_select
    case SYS_select:
#endif
    case SYS_pselect6:  // With no descriptors, this is how Python 3.10 sleeps.
      return first_argument == 0 ? HostState::kSleep : HostState::kIo;
    default:
      return HostState::kIo;
  }
}

}  // namespace

bool LeaveHostsDescriptors() {
  constexpr long kCloseRange = 436;
  constexpr unsigned kUnshare = 2;
  return syscall(kCloseRange, 0U, ~0U, kUnshare) == 0;
}

KernelView::KernelView(pid_t thread)
    : call_fd_(OpenFileOf(thread, "syscall")), times_fd_(OpenFileOf(thread, "schedstat")) {}

KernelView::~KernelView() {
  syscall(SYS_close, call_fd_);
  syscall(SYS_close, times_fd_);
}

KernelView::Times KernelView::ReadTimes() const {
  const auto values = ReadNumbers(times_fd_).values;
  return {static_cast<int64_t>(values[0]), static_cast<int64_t>(values[1]),
          static_cast<int64_t>(values[2])};
}

// The file has "running", or the call's number and its six arguments, or -1 for a page fault. The
// last two are followed by the stack pointer and the program counter.
std::optional<KernelView::Wait> KernelView::ReadWait() const {
  const auto [values, count] = ReadNumbers(call_fd_);
  if (count < 3) return std::nullopt;
  return Wait{StateIn(values[0], values[1]), values[0] == SYS_futex ? values[1] : 0,
              values[count - 2], values[count - 1]};
}

}  // namespace brick::capture
