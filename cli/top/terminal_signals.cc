#include "cli/top/terminal_signals.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <termios.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <tuple>

namespace brick::cli::top {
namespace {

constexpr std::array kFatal = {SIGINT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2, SIGALRM, SIGPIPE};
constexpr std::array kCrashes = {SIGSEGV, SIGBUS, SIGILL,  SIGFPE,  SIGABRT,
                                 SIGTRAP, SIGSYS, SIGQUIT, SIGXCPU, SIGXFSZ};
constexpr std::array kOthers = {SIGTSTP, SIGCONT, SIGWINCH};

// Set before any handler can run.
std::array<char, 256> farewell_text;
size_t farewell_size = 0;
termios first_modes;
int wake_fd = -1;
int stderr_fd = -1;
std::array<char, 64 << 10> crash_stack;

std::atomic<bool> is_caught = false;
std::atomic<int> fatal_signal = 0;
std::atomic<bool> wants_suspend = false;
std::atomic<bool> has_resumed = false;

// In the background, the terminal is somebody else's.
void OnCrash(int signal) {
  const pid_t owner = tcgetpgrp(STDOUT_FILENO);
  if (is_caught.exchange(false) && (owner < 0 || owner == getpgrp())) {
    std::ignore = write(STDOUT_FILENO, farewell_text.data(), farewell_size);
    tcsetattr(STDOUT_FILENO, TCSANOW, &first_modes);
  }
  std::raise(signal);
}

void OnSignal(int signal) {
  const int saved_errno = errno;
  if (signal == SIGTSTP) {
    wants_suspend = true;
  } else if (signal == SIGCONT) {
    has_resumed = true;
  } else if (signal != SIGWINCH) {
    fatal_signal = signal;
  }
  WakeUp();
  errno = saved_errno;
}

// A signal that was ignored stays so, as under nohup.
void Handle(int signal, void (*handler)(int), unsigned flags) {
  struct sigaction action {};
  if (sigaction(signal, nullptr, &action) != 0 || action.sa_handler == SIG_IGN) return;
  action = {};
  action.sa_handler = handler;
  action.sa_flags = static_cast<int>(flags);
  sigaction(signal, &action, nullptr);
}

}  // namespace

void CatchSignals(const std::string& farewell) {
  farewell_size = farewell.copy(farewell_text.data(), farewell_text.size());
  tcgetattr(STDOUT_FILENO, &first_modes);
  if (wake_fd < 0) wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  // gRPC logs there.
  const int null_fd = isatty(STDERR_FILENO) == 1 ? open("/dev/null", O_WRONLY | O_CLOEXEC) : -1;
  if (null_fd >= 0) {
    stderr_fd = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
    dup2(null_fd, STDERR_FILENO);
    close(null_fd);
  }
  is_caught = true;
  const stack_t stack = {.ss_sp = crash_stack.data(), .ss_flags = 0, .ss_size = crash_stack.size()};
  sigaltstack(&stack, nullptr);
  for (const int signal : kCrashes) Handle(signal, OnCrash, SA_RESETHAND | SA_ONSTACK);
  // The second of a kind ends a process that a stalled terminal holds up.
  for (const int signal : kFatal) Handle(signal, OnSignal, SA_RESETHAND | SA_RESTART);
  for (const int signal : kOthers) Handle(signal, OnSignal, SA_RESTART);
}

void ReleaseSignals() {
  is_caught = false;
  for (const int signal : kCrashes) Handle(signal, SIG_DFL, 0);
  for (const int signal : kFatal) Handle(signal, SIG_DFL, 0);
  for (const int signal : kOthers) Handle(signal, SIG_DFL, 0);
  if (stderr_fd < 0) return;
  dup2(stderr_fd, STDERR_FILENO);
  close(stderr_fd);
  stderr_fd = -1;
}

int WakeFd() { return wake_fd; }

void WakeUp() { eventfd_write(wake_fd, 1); }

Signals TakeSignals() {
  eventfd_t count = 0;
  eventfd_read(wake_fd, &count);
  return {fatal_signal, wants_suspend.exchange(false), has_resumed.exchange(false)};
}

void Obey(int signal) {
  struct sigaction by_default {};
  struct sigaction before {};
  by_default.sa_handler = SIG_DFL;
  sigaction(signal, &by_default, &before);
  std::raise(signal);
  // The first process of a container cannot be ended by its own signal.
  if (signal != SIGTSTP) _exit(128 + signal);
  sigaction(signal, &before, nullptr);
}

}  // namespace brick::cli::top
