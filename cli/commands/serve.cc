#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <mutex>

#include "cli/commands/command.h"
#include "cli/commands/commands.h"
#include "collector/service/client/collector_address.h"
#include "collector/service/client/credentials.h"
#include "collector/service/client/run_choice.h"
#include "collector/service/live/metrics_server.h"
#include "collector/service/server/server.h"

namespace brick::cli {
namespace {

struct ServeOptions {
  std::string listen;  // With none, this user's default socket.
  std::string directory;
  std::string keep;
  std::string keep_size;
  std::string metrics;
  std::string token_file;
  std::string certificate_file;
  std::string key_file;
  bool insecure = false;
  std::optional<size_t> max_connections;
  // Set for the collector that a relay starts for its own user.
  std::string private_socket;
};

namespace fs = std::filesystem;

// How long a self-started collector stays for a next program.
constexpr std::chrono::seconds kIdleExit{5};
// Long enough for that one to leave.
constexpr absl::Duration kSocketWait = absl::Seconds(8);
constexpr absl::Duration kWarningPeriod = absl::Seconds(10);
constexpr size_t kMaxWarningBytes = 1000;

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
  umask(S_IRWXG | S_IRWXO);
  return stop;
}

// A full disk refuses every process of a fleet, and a relay that is turned away keeps coming.
void WarnSparingly(const std::string& message) {
  static std::mutex mutex;
  static absl::Time next = absl::InfinitePast();
  const std::lock_guard lock(mutex);
  if (absl::Now() < next) return;
  next = absl::Now() + kWarningPeriod;
  Warn(message.substr(0, kMaxWarningBytes));
}

// A view may take seconds to compute, and nothing is lost by not waiting for it.
[[noreturn]] void Leave(CollectorServer& server) {
  server.HangUp();
  std::_Exit(0);
}

int ServePrivately(const std::string& socket, const sigset_t& stop) {
  // Relays race to start one. The losers leave, and the lock ends with the winner.
  const absl::StatusOr<File> lock = File::Open(socket + ".lock", O_RDWR | O_CREAT);
  if (!lock.ok()) return Fail(lock.status());
  if (!lock->TryLock()) return 0;
  RunRegistry registry(RunRegistry::Options{});
  Live live;
  const auto server = CollectorServer::Start({.target = "unix:" + socket}, registry, live);
  if (!server.ok()) return Fail(server.status());
  const timespec second{1, 0};
  while (sigtimedwait(&stop, nullptr, &second) < 0 && (*server)->IdleTime() < kIdleExit) {
  }
  Leave(**server);
}

// While `lock` is held, relays start no collector of their own.
absl::StatusOr<std::string> TakeDefaultSocket(File& lock, const sigset_t& stop) {
  const absl::StatusOr<std::string> socket = DefaultSocket();
  if (!socket.ok()) return socket.status();
  absl::StatusOr<File> file = File::Open(*socket + ".lock", O_RDWR | O_CREAT);
  if (!file.ok()) return file.status();
  lock = *std::move(file);
  const timespec pause{0, 20'000'000};
  if (!lock.TryLock()) Warn("waiting for another collector to leave " + *socket);
  for (const absl::Time deadline = absl::Now() + kSocketWait; !lock.TryLock();) {
    if (sigtimedwait(&stop, nullptr, &pause) > 0) std::_Exit(0);
    if (absl::Now() > deadline) {
      return absl::FailedPreconditionError("another collector is serving " + *socket +
                                           ": stop it and its programs, or give --listen");
    }
  }
  return "unix:" + *socket;
}

absl::StatusOr<Access> ReadAccess(const ServeOptions& options) {
  const absl::StatusOr<std::string> token = ReadToken(options.token_file);
  if (!token.ok()) return token.status();
  Access access{.token = *token, .certificate = "", .key = "", .insecure = options.insecure};
  if (options.certificate_file.empty()) return access;
  const auto certificate = ReadCredential(options.certificate_file, "--tls-cert");
  if (!certificate.ok()) return certificate.status();
  const auto key = ReadCredential(options.key_file, "--tls-key");
  if (!key.ok()) return key.status();
  access.certificate = *certificate + "\n";
  access.key = *key + "\n";
  if (absl::Status status = CheckTls(access); !status.ok()) return status;
  return access;
}

absl::StatusOr<RunRegistry::Options> ChooseStorage(const ServeOptions& options) {
  const absl::StatusOr<v1::Keep> keep = ParseKeep(options.keep, options.keep_size);
  if (!keep.ok()) return keep.status();
  RunRegistry::Options storage{.keep = *keep, .is_daemon = true};
  // The user's own programs expect their runs where they asked for them.
  if (options.directory.empty() && options.listen.empty()) return storage;
  const std::string directory = options.directory.empty() ? "." : options.directory;
  std::error_code error;
  fs::create_directories(directory, error);
  if (!error) storage.directory = fs::canonical(directory, error);
  if (error) return absl::InvalidArgumentError("cannot use " + directory + ": " + error.message());
  return storage;
}

absl::StatusOr<std::unique_ptr<MetricsServer>> ServeMetrics(const std::string& address,
                                                            const Access& access, Live& live) {
  if (address.empty()) return nullptr;
  if (const auto allowed = AllowedAddresses(address, access); !allowed.ok())
    return allowed.status();
  return MetricsServer::Start({address, access.token, access.certificate, access.key},
                              [&live] { return live.Metrics(); });
}

int Serve(const ServeOptions& options) {
  const sigset_t stop = PrepareProcess();
  if (!options.private_socket.empty()) return ServePrivately(options.private_socket, stop);
  const absl::StatusOr<Access> access = ReadAccess(options);
  if (!access.ok()) return Fail(access.status());
  const absl::StatusOr<RunRegistry::Options> storage = ChooseStorage(options);
  if (!storage.ok()) return Fail(storage.status());

  File lock;
  std::error_code error;
  const absl::StatusOr<std::string> target =
      options.listen.empty() ? TakeDefaultSocket(lock, stop)
                             : GrpcTarget(options.listen, fs::current_path(error));
  if (!target.ok()) return Fail(target.status());
  RunRegistry registry(*storage);
  Live live(/*counts_always=*/!options.metrics.empty());
  const auto metrics = ServeMetrics(options.metrics, *access, live);
  if (!metrics.ok()) return Fail(metrics.status());

  const size_t max_connections = options.max_connections.value_or(kDefaultMaxConnections);
  // Plain programs have no token, and only this user can reach the default socket.
  const auto server = CollectorServer::Start(
      {*target, options.listen.empty() ? Access() : *access, max_connections, WarnSparingly},
      registry, live);
  if (!server.ok()) return Fail(server.status());
  Warn("listening on " + (*server)->address() + ", storing runs " +
       (storage->directory ? "in " + *storage->directory : "where their programs ask"));
  if (*metrics != nullptr) {
    Warn(absl::StrCat("serving metrics on ", access->certificate.empty() ? "http://" : "https://",
                      (*metrics)->address(), "/metrics"));
  }
  while (sigwaitinfo(&stop, nullptr) < 0) {
  }
  Leave(**server);
}

}  // namespace

void AddServe(const Command::Group& group) {
  Command command(group, "serve", "Run a collector that stays on",
                  "--listen 127.0.0.1:7007 --dir runs");
  auto options = std::make_shared<ServeOptions>();
  command.Option("--listen", "ADDRESS", options->listen,
                 "HOST:PORT or unix:PATH. Without it, the socket that this user's programs find");
  command.Option("--dir", "FOLDER", options->directory,
                 "Where runs are stored (. with --listen, else where each program asks)");
  command.Option("--keep", "TIME", options->keep,
                 "Be a flight recorder: delete each run's events older than TIME, such as 10m");
  command.Option("--keep-size", "SIZE", options->keep_size,
                 "Be a flight recorder: delete each run's oldest events beyond SIZE, such as 1G");
  command.Option("--metrics", "ADDRESS", options->metrics,
                 "Serve Prometheus metrics on this HOST:PORT");
  command.Option("--token-file", "FILE", options->token_file,
                 "The token that clients need [BRICK_TOKEN_FILE, or BRICK_TOKEN as text]");
  CLI::Option* certificate = command.Option("--tls-cert", "FILE", options->certificate_file,
                                            "Use TLS, with this PEM chain");
  certificate->needs(
      command.Option("--tls-key", "FILE", options->key_file, "The private key of --tls-cert")
          ->needs(certificate));
  command.Flag("--insecure", options->insecure,
               "Let other users and machines in without TLS or a token");
  command
      .Option("--max-connections", "N", options->max_connections,
              "The most profiled processes and viewers at once (4096)")
      ->check(Command::Explained(CLI::Range(1, 1 << 20), "a whole number from 1 to 1048576"));
  command.Option("--private", "FILE", options->private_socket, "")->group("");
  command.Does([options] { return Serve(*options); });
}

}  // namespace brick::cli
