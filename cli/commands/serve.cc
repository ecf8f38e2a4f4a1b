#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <chrono>
#include <csignal>
#include <filesystem>

#include "cli/commands/commands.h"
#include "collector/service/server.h"
#include "inject/relay/collector_address.h"

namespace brick::cli {
namespace {

// How long a self-started collector stays for a next program.
constexpr std::chrono::seconds kIdleExit{5};

// Called before any thread starts, so that all inherit the mask.
sigset_t PrepareProcess() {
  // A full disk or a closed socket is one run's error, not the collector's end.
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGPIPE, SIG_IGN);
  sigset_t stop;
  sigemptyset(&stop);
  for (const int number : {SIGINT, SIGTERM}) sigaddset(&stop, number);
  pthread_sigmask(SIG_SETMASK, &stop, nullptr);
  // It serves many processes, and outlives the one whose limits it inherited.
  for (const auto resource : {RLIMIT_NOFILE, RLIMIT_FSIZE, RLIMIT_CPU}) {
    rlimit limit{};
    getrlimit(resource, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(resource, &limit);
  }
  return stop;
}

int ServePrivately(const std::string& socket, const sigset_t& stop) {
  umask(0);  // Each client sends its own.
             // Relays race to start one. The losers leave, and the lock ends with the winner.
  const absl::StatusOr<File> lock = File::Open(socket + ".lock", O_RDWR | O_CREAT);
  if (!lock.ok()) return Fail(lock.status());
  if (!lock->TryLock()) return 0;
  RunRegistry registry(std::nullopt);
  const auto server = CollectorServer::Start("unix:" + socket, registry);
  if (!server.ok()) return Fail(server.status());
  const timespec second{1, 0};
  while (sigtimedwait(&stop, nullptr, &second) < 0 && registry.IdleTime() < kIdleExit) {
  }
  return 0;
}

}  // namespace

int Serve(const ServeOptions& options) {
  const sigset_t stop = PrepareProcess();
  if (!options.private_socket.empty()) return ServePrivately(options.private_socket, stop);
  if (options.listen.empty()) {
    return Fail(absl::InvalidArgumentError("serve needs --listen HOST:PORT or --listen unix:PATH"));
  }

  std::error_code error;
  std::filesystem::create_directories(options.directory, error);
  const std::string directory = error ? "" : std::filesystem::canonical(options.directory, error);
  if (error) {
    return Fail(
        absl::InvalidArgumentError("cannot use " + options.directory + ": " + error.message()));
  }
  RunRegistry registry(directory);
  const auto server = CollectorServer::Start(
      relay::GrpcTarget(options.listen, std::filesystem::current_path(error)), registry);
  if (!server.ok()) return Fail(server.status());
  Warn("listening on " + (*server)->address() + ", storing runs in " + directory);
  while (sigwaitinfo(&stop, nullptr) < 0) {
  }
  return 0;
}

}  // namespace brick::cli
