#include "cli/commands/last_resort.h"

#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <mutex>
#include <new>
#include <system_error>

#include "cli/commands/commands.h"

namespace brick::cli {
namespace {

constexpr const char* kNoMemory =
    "out of memory: raise the limit (ulimit -v or -d), or use a larger machine";
constexpr const char* kNoThread =
    "cannot start a thread: raise the limit on processes or memory (ulimit -u, -v or -d)";

std::atomic<int> exit_status = kBadInput;

[[noreturn]] void Leave(const char* message) {
  // Several threads may fail at once.
  static std::mutex first;
  first.lock();
  std::fprintf(stderr, "brickctl: %s\n", message);
  _exit(exit_status);
}

// gRPC aborts where malloc fails.
void OnAbort(int number) {
  if (errno == ENOMEM) Leave(kNoMemory);
  std::signal(number, SIG_DFL);
  std::raise(number);
}

}  // namespace

void LeaveWhenOutOfMemory() {
  std::set_new_handler([] { Leave(kNoMemory); });
}

void LeaveAfter(const std::exception& error) {
  if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr) Leave(kNoMemory);
  const auto* system = dynamic_cast<const std::system_error*>(&error);
  if (system != nullptr && system->code() == std::errc::resource_unavailable_try_again)
    Leave(kNoThread);
  Warn(error.what());
  _exit(exit_status);
}

void SetLastResortStatus(int status) {
  exit_status = status;
  std::signal(SIGABRT, OnAbort);
}

}  // namespace brick::cli
