#include "cli/commands/child_process.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>

namespace brick::cli {

ChildProcess::ChildProcess() {
  sigemptyset(&handled_);
  for (const int number :
       {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH, SIGCONT, SIGCHLD}) {
    sigaddset(&handled_, number);
  }
  pthread_sigmask(SIG_BLOCK, &handled_, &original_mask_);
  // If it were ignored, the child's status would be discarded.
  std::signal(SIGCHLD, SIG_DFL);
}

ChildProcess::Outcome ChildProcess::Run(const std::vector<std::string>& command) {
  std::vector<std::string> words = command;
  std::vector<char*> argv(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) argv[i] = words[i].data();
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &original_mask_);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  pid_t child = 0;
  const int error = posix_spawnp(&child, argv[0], nullptr, &attributes, argv.data(), environ);
  posix_spawnattr_destroy(&attributes);

  int status = 0;
  while (error == 0 && waitpid(child, &status, WNOHANG) == 0) {
    siginfo_t signal{};
    if (sigwaitinfo(&handled_, &signal) < 0 || signal.si_signo == SIGCHLD) continue;
    // The terminal signals its whole foreground group, so the child has those already. Only a
    // hang-up goes to the session's leader alone.
    const bool from_terminal = signal.si_code == SI_KERNEL && signal.si_signo != SIGALRM &&
                               getpgid(child) == getpgrp() &&
                               (signal.si_signo != SIGHUP || getsid(0) != getpid());
    if (!from_terminal) kill(child, signal.si_signo);
  }
  // The signal that ended the child may still be pending here, and must not cost the report.
  const timespec no_wait{};
  while (sigtimedwait(&handled_, nullptr, &no_wait) > 0) {
  }
  pthread_sigmask(SIG_SETMASK, &original_mask_, nullptr);

  if (error != 0) return {.exit_status = error == ENOENT ? 127 : 126, .start_error = error};
  if (WIFSIGNALED(status)) return {.exit_status = 128 + WTERMSIG(status), .killed = true};
  return {.exit_status = WEXITSTATUS(status)};
}

}  // namespace brick::cli
