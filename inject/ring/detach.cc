#include "inject/ring/detach.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <string_view>

#include "inject/ring/layout.h"

// glibc's other name for clone. Sanitizers intercept `clone` and take it for a fork.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" int __clone(int (*function)(void*), void* stack, int flags, void* argument, ...);

namespace brick::ring {
namespace {

constexpr size_t kStackBytes = 64 << 10;

struct Plan {
  const char* program;
  const char* const* argv;
  const char* const* environment;
  int fd;
  int fd_limit;
  std::byte* helper_stack;
  int error;
};

// These two share the starter's memory until the exec, so they make only raw system calls.
__attribute__((no_sanitize("address", "thread"))) int BecomeHelper(void* argument) {
  Plan& plan = *static_cast<Plan*>(argument);
  int first_closed = kRelayFd;
  if (plan.fd >= 0) {
    if (plan.fd != kRelayFd) syscall(SYS_dup3, plan.fd, kRelayFd, 0);
    syscall(SYS_fcntl, kRelayFd, F_SETFD, 0);
    ++first_closed;
  }
  if (syscall(SYS_close_range, first_closed, ~0U, 0) != 0) {
    for (int fd = first_closed; fd < plan.fd_limit; ++fd) syscall(SYS_close, fd);
  }
  for (int fd = 0; fd <= STDERR_FILENO; ++fd) syscall(SYS_close, fd);
  for (int fd = 0; fd <= STDERR_FILENO; ++fd) syscall(SYS_openat, AT_FDCWD, "/dev/null", O_RDWR);
  syscall(SYS_chdir, "/");
  syscall(SYS_execve, plan.program, plan.argv, plan.environment);
  plan.error = errno;
  return 127;
}

__attribute__((no_sanitize("address", "thread"))) int StartHelperAndLeave(void* argument) {
  Plan& plan = *static_cast<Plan*>(argument);
  syscall(SYS_setsid);
  if (__clone(BecomeHelper, plan.helper_stack, CLONE_VM | CLONE_VFORK | SIGCHLD, &plan) < 0) {
    plan.error = errno;
  }
  return 0;
}

bool InjectsCode(std::string_view variable) {
  return variable.starts_with("LD_PRELOAD=") || variable.starts_with("LD_AUDIT=") ||
         variable.starts_with("CUDA_INJECTION64_PATH=") ||
         variable.starts_with("NVTX_INJECTION64_PATH=");
}

}  // namespace

int StartDetached(const std::vector<std::string>& argv, int fd) {
  std::vector<const char*> arguments(argv.size() + 1);
  std::transform(argv.begin(), argv.end(), arguments.begin(), [](auto& s) { return s.c_str(); });
  std::vector<const char*> environment;
  for (char** variable = environ; variable != nullptr && *variable != nullptr; ++variable) {
    if (!InjectsCode(*variable)) environment.push_back(*variable);
  }
  environment.push_back(nullptr);
  rlimit open_files{};
  getrlimit(RLIMIT_NOFILE, &open_files);
  std::vector<std::byte> stacks(2 * kStackBytes);
  Plan plan{.program = arguments[0],
            .argv = arguments.data(),
            .environment = environment.data(),
            .fd = fd,
            .fd_limit = static_cast<int>(std::min<rlim_t>(open_files.rlim_cur, 1 << 16)),
            .helper_stack = stacks.data() + kStackBytes,
            .error = 0};

  // No handler of the starter may run on the shared memory. The helper unblocks what it needs.
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  // With no exit signal, only a wait with __WCLONE sees this child.
  const int child =
      __clone(StartHelperAndLeave, stacks.data() + stacks.size(), CLONE_VM | CLONE_VFORK, &plan);
  if (child < 0) {
    plan.error = errno;
  } else {
    syscall(SYS_wait4, child, nullptr, __WCLONE, nullptr);
  }
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  return plan.error;
}

}  // namespace brick::ring
