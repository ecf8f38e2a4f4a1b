#include "cli/commands/child_process.h"

#include <absl/strings/str_split.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <filesystem>

namespace brick::cli {
namespace {

// Answers each signal number with whether that signal has come. Signals stay blocked in it.
[[noreturn]] void RunWitness(int socket) {
  prctl(PR_SET_NAME, "signal-witness");
  dup2(socket, STDIN_FILENO);
  closefrom(STDOUT_FILENO);
  for (char number = 0; read(STDIN_FILENO, &number, 1) == 1;) {
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, number);
    // A scheduler signals a job's processes one by one.
    const timespec patience{0, 20'000'000};
    const char got = sigtimedwait(&wanted, nullptr, &patience) > 0 ? 1 : 0;
    send(STDIN_FILENO, &got, 1, MSG_NOSIGNAL);
  }
  _exit(0);
}

}  // namespace

int FindProgram(const std::string& program, std::string& path) {
  const char* variable = std::getenv("PATH");
  const bool is_path = program.find('/') != std::string::npos;
  const std::vector<std::string> folders = absl::StrSplit(is_path               ? ""
                                                          : variable != nullptr ? variable
                                                                                : "/bin:/usr/bin",
                                                          ':');
  int error = ENOENT;
  for (const std::string& folder : folders) {
    path = std::filesystem::path(folder) / program;
    std::error_code missing;
    if (std::filesystem::is_regular_file(path, missing) && access(path.c_str(), X_OK) == 0)
      return 0;
    if (std::filesystem::exists(path, missing)) error = EACCES;
  }
  return error;
}

ChildProcess::ChildProcess() {
  sigemptyset(&handled_);
  for (const int number :
       {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH, SIGCONT, SIGCHLD}) {
    sigaddset(&handled_, number);
  }
  pthread_sigmask(SIG_BLOCK, &handled_, &original_mask_);
  // If it were ignored, the child's status would be discarded.
  std::signal(SIGCHLD, SIG_DFL);
  StartWitness();
}

// Ctrl-C, `kill %1` and `timeout` signal the whole process group, so the child has those signals
// already, and many programs take a second one to mean "do not save". Nothing in a signal says whom
// else it went to, so an idle process in the group is asked. It leaves when brickctl does.
void ChildProcess::StartWitness() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) return;
  if (fork() == 0) RunWitness(ends[1]);
  close(ends[1]);
  const timeval patience{1, 0};
  setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
  witness_socket_ = ends[0];
}

bool ChildProcess::WitnessGot(int signal) const {
  auto byte = static_cast<char>(signal);
  return send(witness_socket_, &byte, 1, MSG_NOSIGNAL) == 1 &&
         read(witness_socket_, &byte, 1) == 1 && byte == 1;
}

int ChildProcess::Spawn(const std::string& path, std::vector<std::string> command,
                        pid_t& child) const {
  std::vector<char*> argv(command.size() + 1);
  for (size_t i = 0; i < command.size(); ++i) argv[i] = command[i].data();
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &original_mask_);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  const int error = posix_spawn(&child, path.c_str(), nullptr, &attributes, argv.data(), environ);
  posix_spawnattr_destroy(&attributes);
  if (error != ENOEXEC || path == "/bin/sh") return error;
  // A script without a #! line.
  command.front() = path;
  command.insert(command.begin(), "sh");
  return Spawn("/bin/sh", command, child);
}

ChildProcess::Outcome ChildProcess::Run(const std::string& path,
                                        const std::vector<std::string>& command) {
  sigset_t before_start;
  sigpending(&before_start);
  pid_t child = 0;
  const int error = Spawn(path, command, child);

  int status = 0;
  while (error == 0 && waitpid(child, &status, WNOHANG) == 0) {
    const int signal = sigwaitinfo(&handled_, nullptr);
    if (signal < 0 || signal == SIGCHLD) continue;
    const bool child_has_it = WitnessGot(signal) && getpgid(child) == getpgrp() &&
                              sigismember(&before_start, signal) == 0;
    sigdelset(&before_start, signal);
    if (!child_has_it) kill(child, signal);
  }
  // The signal that ended the child may still be pending here, and must not cost the report.
  const timespec no_wait{};
  while (sigtimedwait(&handled_, nullptr, &no_wait) > 0) {
  }
  pthread_sigmask(SIG_SETMASK, &original_mask_, nullptr);

  if (error != 0) return {.start_error = error};
  if (WIFSIGNALED(status)) return {.exit_status = 128 + WTERMSIG(status)};
  return {.exit_status = WEXITSTATUS(status)};
}

}  // namespace brick::cli
