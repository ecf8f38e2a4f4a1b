#include "cli/doctor/isolated.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <absl/time/clock.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>

namespace brick::cli::doctor {
namespace {

constexpr size_t kMaxAnswerBytes = 1 << 20;

[[noreturn]] void BeChild(int fd, const std::function<void(int fd)>& work) {
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  // It may have the number of a standard stream that was closed.
  const int answers = fcntl(fd, F_DUPFD, STDERR_FILENO + 1);
  const int nowhere = open("/dev/null", O_RDWR);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (nowhere >= 0) dup2(nowhere, stream);
  }
  work(answers);
  _exit(0);
}

std::string WaitFor(pid_t child, absl::Duration timeout) {
  int status = 0;
  for (const absl::Time deadline = absl::Now() + timeout; waitpid(child, &status, WNOHANG) == 0;) {
    if (absl::Now() > deadline) {
      // One that is stuck in the driver may not even die, so it is not waited for.
      kill(child, SIGKILL);
      return "did not answer within " + absl::FormatDuration(timeout);
    }
    absl::SleepFor(absl::Milliseconds(2));
  }
  if (WIFSIGNALED(status)) return absl::StrCat("crashed (", strsignal(WTERMSIG(status)), ")");
  return status == 0 ? "" : absl::StrCat("exited with status ", WEXITSTATUS(status));
}

}  // namespace

std::optional<std::string> Answers::Get(const std::string& key) const {
  std::optional<std::string> last;
  for (const auto& [name, value] : lines) {
    if (name == key) last = value;
  }
  return last;
}

Answers RunIsolated(absl::Duration timeout, const std::function<void(int fd)>& work) {
  // An inherited SIG_IGN would lose the child's status.
  std::signal(SIGCHLD, SIG_DFL);
  Answers answers;
  // Unlike a pipe, a file neither fills nor stays open in a grandchild.
  const int fd = memfd_create("brick-doctor", MFD_CLOEXEC);
  const pid_t child = fd < 0 ? -1 : fork();
  if (child == 0) BeChild(fd, work);
  answers.mishap = child < 0 ? absl::StrCat("could not be started (", std::strerror(errno), ")")
                             : WaitFor(child, timeout);
  if (fd < 0) return answers;
  std::string text(kMaxAnswerBytes, '\0');
  text.resize(static_cast<size_t>(std::max<ssize_t>(0, pread(fd, text.data(), text.size(), 0))));
  close(fd);
  for (const absl::string_view line : absl::StrSplit(text, '\n', absl::SkipEmpty())) {
    const std::pair<std::string, std::string> answer =
        absl::StrSplit(line, absl::MaxSplits(": ", 1));
    answers.lines.push_back(answer);
  }
  return answers;
}

void Tell(int fd, const std::string& key, const std::string& value) {
  dprintf(fd, "%s: %s\n", key.c_str(), absl::StrReplaceAll(value, {{"\n", " "}}).c_str());
}

}  // namespace brick::cli::doctor
