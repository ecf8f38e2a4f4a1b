#include "inject/relay/relay.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <thread>

#include "inject/relay/collector_address.h"
#include "inject/relay/host_watch.h"
#include "inject/relay/output_path.h"
#include "inject/relay/translator.h"
#include "inject/relay/uploader.h"
#include "inject/ring/reader.h"
#include "inject/ring/system.h"
#include "proto/versions.h"

namespace brick::relay {
namespace {

using ring::kMillisecondNs;
using ring::kSecondNs;

// The host never wakes the relay, which would cost it a system call. The relay polls instead, the
// more often the more it finds.
constexpr int64_t kBusyPollNs = 1 * kMillisecondNs;
constexpr int64_t kIdlePollNs = 16 * kMillisecondNs;
constexpr size_t kBusyBytes = 4 * ring::kBlockBytes;
constexpr int64_t kBatchPeriodNs = 200 * kMillisecondNs;
// An idle process still sends its clocks this often.
constexpr int64_t kIdleBatchPeriodNs = 10 * kSecondNs;
// Once the host is gone, how long a collector that makes no progress is waited for.
constexpr int64_t kLingerNs = 60 * kSecondNs;

constexpr std::array kRankVariables = {"RANK",     "OMPI_COMM_WORLD_RANK", "PMIX_RANK",
                                       "PMI_RANK", "MV2_COMM_WORLD_RANK",  "SLURM_PROCID"};

template <size_t kSize>
std::string Text(const std::array<char, kSize>& text) {
  return {text.data(), strnlen(text.data(), kSize)};
}

v1::Process DescribeProcess(const ring::HostInfo& host) {
  v1::Process process;
  process.set_host(HostName());
  process.set_pid(host.pid);
  process.set_start_ns(host.start_ns);
  process.set_command(Text(host.command));
  process.set_nvtx_attached_late(host.nvtx_attached_late);
  process.set_cuda_attached_late(host.cuda_attached_late);
  for (const char* name : kRankVariables) {
    int rank = 0;
    if (!process.has_rank() && absl::SimpleAtoi(Variable(name), &rank)) process.set_rank(rank);
  }
  return process;
}

[[noreturn]] void Leave(ring::Header& header, const absl::Status& status) {
  std::string(status.message()).copy(header.relay_error.data(), header.relay_error.size() - 1);
  ring::StoreAndWake(header.relay_state,
                     status.ok() ? ring::RelayState::kDone : ring::RelayState::kFailed);
  _exit(status.ok() ? 0 : 1);
}

class Relay {
 public:
  Relay(ring::Header& header, size_t block_count, std::span<char> spool, const std::string& output)
      : header_(header),
        reader_(header, block_count),
        host_(header, ring::kRelayFd),
        builder_([this](v1::Batch batch) { uploader_.Add(std::move(batch)); },
                 [this](EventTables& events) { translator_.pauses().Filter(events); }),
        worker_(header, spool),
        translator_(builder_, worker_, header.host.all_arguments),
        uploader_(UploaderOptions(block_count, output)) {}

  [[noreturn]] void Run() {
    std::thread([this] { Leave(header_, uploader_.Run()); }).detach();
    const v1::Progress::State state = FollowHost();
    Drain();
    translator_.ranges().CloseAll(ring::RealtimeNs());
    builder_.Cut();
    if (!worker_.Finish())
      translator_.AddProblem("it ended before all of its stacks and code were read");
    worker_.MoveResultsTo(builder_);
    builder_.progress().set_state(state);
    builder_.Cut();
    for (uint64_t progress = UINT64_MAX; progress != header_.relay_progress;) {
      progress = header_.relay_progress;
      std::this_thread::sleep_for(std::chrono::nanoseconds(kLingerNs));
    }
    Leave(header_, absl::UnavailableError("the collector does not answer"));
  }

 private:
  Uploader::Options UploaderOptions(size_t block_count, const std::string& output) {
    builder_.mutable_process() = DescribeProcess(header_.host);
    v1::Hello hello;
    hello.set_protocol_version(kProtocolVersion);
    hello.set_stream(builder_.stream());
    *hello.mutable_process() = builder_.process();
    hello.set_output(output);
    hello.set_umask(CurrentUmask());
    // "ID:PATH". A descendant that names another output gets a run of its own.
    const std::pair<std::string, std::string> held =
        absl::StrSplit(Variable(kHeldRunVariable), absl::MaxSplits(':', 1));
    if (uint64_t run_id = 0; held.second == output && absl::SimpleAtoi(held.first, &run_id)) {
      hello.mutable_resume()->set_run_id(run_id);
      hello.mutable_resume()->set_path(output);
    }
    return {
        .collector = Variable("BRICK_COLLECTOR"),
        .directory = Text(header_.host.directory),
        .hello = hello,
        .ended_ns = [this] { return vanished_ || host_.HasReleasedLock() ? alive_ns_.load() : 0; },
        .queue_bytes = block_count * ring::kBlockBytes,
        .on_progress = [this] { ++header_.relay_progress; }};
  }

  v1::Progress::State FollowHost() {
    int64_t last_cut_ns = ring::MonotonicNs();
    for (int64_t poll_ns = kBusyPollNs;; ring::FutexWait(header_.host_exiting, 0U, poll_ns)) {
      const int64_t now_ns = ring::RealtimeNs();
      vanished_ = host_.IsGone();
      if (!vanished_) alive_ns_ = now_ns;
      if (header_.host_exiting != 0) return v1::Progress::STATE_EXITED;
      if (vanished_) return v1::Progress::STATE_VANISHED;
      poll_ns = std::min(2 * poll_ns, kIdlePollNs);
      // Leaving events in the ring makes the host count what it then has no room for.
      if (uploader_.IsFull()) continue;
      if (Drain() > kBusyBytes) poll_ns = kBusyPollNs;
      const int64_t age_ns = ring::MonotonicNs() - last_cut_ns;
      if (age_ns > (builder_.HasNews() ? kBatchPeriodNs : kIdleBatchPeriodNs)) {
        builder_.Cut();
        last_cut_ns += age_ns;
      }
    }
  }

  size_t Drain() {
    const uint64_t lost_ends = header_.losses.range_ends;
    v1::Progress& progress = builder_.progress();
    progress.set_realtime_ns(ring::RealtimeNs());
    progress.set_alive_ns(alive_ns_);
    progress.set_monotonic_ns(ring::MonotonicNs());
    const uint64_t announced = header_.modules_announced;
    progress.set_modules(announced != 0 ? announced : header_.modules_loaded.load());
    progress.set_dropped_work(header_.losses.work);
    progress.set_dropped_host(header_.losses.host);
    progress.set_dropped_by_cupti(header_.losses.by_cupti);
    const size_t bytes =
        reader_.Drain([&](const ring::Piece& piece) { translator_.Read(piece); },
                      [&](uint64_t serial) { translator_.graphs().ApplyUpTo(serial); });
    worker_.MoveResultsTo(builder_);
    translator_.ranges().ForgetOldEnds();
    progress.set_unknown_graph_work(translator_.graphs().unknown_work());
    // Which range lost its end is unknown, and it must not enclose all that follows.
    if (std::exchange(lost_ends_, lost_ends) != lost_ends) {
      translator_.ranges().CloseStarted(progress.realtime_ns());
    }
    return bytes;
  }

  ring::Header& header_;
  ring::Reader reader_;
  HostWatch host_;
  BatchBuilder builder_;
  DetailWorker worker_;
  Translator translator_;
  Uploader uploader_;
  uint64_t lost_ends_ = 0;
  std::atomic<bool> vanished_ = false;
  std::atomic<int64_t> alive_ns_ = header_.host.attach_ns;
};

}  // namespace

absl::Status RunRelay() {
  struct stat file {};
  fstat(ring::kRelayFd, &file);
  const auto bytes = static_cast<size_t>(file.st_size);
  void* memory = bytes < sizeof(ring::Header)
                     ? MAP_FAILED
                     : mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, ring::kRelayFd, 0);
  auto* header = static_cast<ring::Header*>(memory);
  const size_t block_count = memory != MAP_FAILED ? header->block_count : 0;
  const size_t spool_offset = ring::SpoolOffset(block_count);
  if (memory == MAP_FAILED || header->magic != ring::kMagic || block_count > ring::kMaxBlocks ||
      spool_offset > bytes) {
    return absl::InvalidArgumentError("only a libbrick.so of the same version may start a relay");
  }
  header->relay_pid = getpid();

  // A scheduler signals every process of a job at once. The relay must outlast the host's answer
  // to that, and leaves by itself when the host has.
  for (const int number : {SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2, SIGPIPE}) {
    std::signal(number, SIG_IGN);
  }
  sigset_t none;
  sigemptyset(&none);
  pthread_sigmask(SIG_SETMASK, &none, nullptr);

  const absl::StatusOr<std::string> output =
      ExpandOutput(Variable("BRICK_OUTPUT"), Text(header->host.directory), header->host.pid);
  if (!output.ok()) Leave(*header, output.status());
  code::MappedFile::SurviveTruncation();
  // libdw would fetch debug information over the network.
  unsetenv("DEBUGINFOD_URLS");
  const std::span<char> spool(static_cast<char*>(memory) + spool_offset, bytes - spool_offset);
  Relay(*header, block_count, spool, *output).Run();
}

}  // namespace brick::relay
