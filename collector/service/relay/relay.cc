#include "collector/service/relay/relay.h"

#include <absl/strings/numbers.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <mutex>
#include <thread>
#include <utility>

#include "collector/base/environment.h"
#include "collector/service/client/credentials.h"
#include "collector/service/client/run_choice.h"
#include "collector/service/relay/gpu_monitor.h"
#include "collector/service/relay/handover.h"
#include "collector/service/relay/host_watch.h"
#include "collector/service/relay/translator.h"
#include "collector/service/relay/unsent_run.h"
#include "collector/service/relay/uploader.h"
#include "collector/trace/model/versions.h"
#include "inject/ring/reader.h"
#include "inject/ring/system.h"

namespace brick::relay {
namespace {

using ring::kMillisecondNs;
using ring::kSecondNs;

// A launch never wakes the relay, which would cost it a system call. The relay polls instead, the
// more often the more it finds.
constexpr int64_t kBusyPollNs = 1 * kMillisecondNs;
constexpr int64_t kQuietPollNs = 16 * kMillisecondNs;
// For an empty ring. Waking up is most of an idle relay's cost, but a burst must fit in the ring.
constexpr int64_t kIdlePollNs = 32 * kMillisecondNs;
constexpr size_t kBusyBytes = 4 * ring::kBlockBytes;
constexpr int64_t kBatchPeriodNs = 200 * kMillisecondNs;
// An idle process still sends its clocks this often.
constexpr int64_t kIdleBatchPeriodNs = 10 * kSecondNs;
// At exit, the collector gets this long for each acknowledgement and this long in all. Then the
// rest goes into a local run, in time for the host to say so.
constexpr int64_t kPatienceNs = 3 * kSecondNs;
constexpr int64_t kLongestExitNs = 12 * kSecondNs;
// After that, how long a collector that makes no progress is still waited for.
constexpr int64_t kLingerNs = 60 * kSecondNs;

// Each launcher's variables for a process's rank, and for the number of ranks.
constexpr auto kRankVariables = std::to_array<std::pair<const char*, const char*>>({
    {"RANK", "WORLD_SIZE"},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
    {"PMIX_RANK", "SLURM_STEP_NUM_TASKS"},
    {"PMI_RANK", "PMI_SIZE"},
    {"MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"},
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"},
});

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
  process.set_dataflow(host.dataflow);
  process.set_nvtx_attached_late(host.nvtx_attached_late);
  process.set_cuda_attached_late(host.cuda_attached_late);
  process.set_duty_window_ns(host.duty_window_ns);
  process.set_duty_period_ns(host.duty_period_ns);
  process.set_follows_memory(true);
  process.set_has_all_stacks(true);
  for (const auto& [rank_name, size_name] : kRankVariables) {
    int rank = 0;
    uint32_t size = 0;
    if (process.has_rank() || !absl::SimpleAtoi(Variable(rank_name), &rank)) continue;
    process.set_rank(rank);
    if (absl::SimpleAtoi(Variable(size_name), &size)) process.set_world_size(size);
  }
  return process;
}

v1::Hello MakeHello(uint64_t stream, const v1::Process& process, const RunChoice& run) {
  v1::Hello hello;
  hello.set_protocol_version(kProtocolVersion);
  hello.set_stream(stream);
  *hello.mutable_process() = process;
  run.Fill(hello);
  hello.set_name(run.label);
  if (run.held.run_id() != 0) *hello.mutable_resume() = run.held;
  return hello;
}

void ReadProgress(const ring::Header& header, int64_t now_ns, v1::Progress& progress) {
  progress.set_realtime_ns(now_ns);
  progress.set_monotonic_ns(ring::MonotonicNs());
  progress.set_paused(header.pause.paused());
  const uint64_t announced = header.modules_announced;
  progress.set_modules(announced != 0 ? announced : header.modules_loaded.load());
  progress.set_dropped_work(header.losses.work);
  progress.set_dropped_host(header.losses.host);
  progress.set_dropped_by_cupti(header.losses.by_cupti);
  const auto microseconds = [](int64_t ns) { return static_cast<uint64_t>(ns / 1000); };
  v1::OwnCost& cost = *progress.mutable_cost();
  cost.set_calls_us(microseconds(header.costs.calls_ns));
  cost.set_setup_us(microseconds(header.costs.setup_ns));
  cost.set_threads_us(microseconds(header.costs.threads_ns));
  cost.set_relay_us(microseconds(ring::ClockNs(CLOCK_PROCESS_CPUTIME_ID)));
}

// The host may be reading the first message, so there is no second.
void TellHost(ring::Header& header, ring::RelayState state, absl::string_view message) {
  if (header.relay_state != ring::RelayState::kRunning) return;
  message.copy(header.relay_error.data(), header.relay_error.size() - 1);
  ring::StoreAndWake(header.relay_state, state);
  ring::StoreAndWake(header.is_stored, 1U);
}

[[noreturn]] void Leave(ring::Header& header, const absl::Status& status) {
  TellHost(header, status.ok() ? ring::RelayState::kDone : ring::RelayState::kFailed,
           status.message());
  _exit(status.ok() ? 0 : 1);
}

[[noreturn]] void Succeed(ring::Header& header, const RunChoice& run) {
  // A collector that never answers must not keep this process for good.
  alarm(kLingerNs / kSecondNs);
  v1::Progress progress;
  ReadProgress(header, ring::RealtimeNs(), progress);
  progress.set_alive_ns(progress.realtime_ns());
  progress.set_state(v1::Progress::STATE_EXITED);
  const absl::StatusOr<std::string> loss =
      EndStream(header.handover, Text(header.host.directory),
                MakeHello(RandomId(), DescribeProcess(header.host), run), progress);
  if (loss.ok()) TellHost(header, ring::RelayState::kUnconfirmed, *loss);
  Leave(header, loss.status());
}

class Relay {
 public:
  Relay(ring::Header& header, size_t block_count, std::span<char> spool, RunChoice run)
      : header_(header),
        run_(std::move(run)),
        reader_(header, block_count),
        host_(header, ring::kRelayFd),
        builder_(
            [this](v1::Batch batch) { uploader_.Add(std::move(batch), translator_.relayed()); },
            [this](EventTables& events) { translator_.BeforeCut(events); }),
        worker_(header, spool),
        translator_(builder_, worker_, header),
        uploader_(UploaderOptions(block_count), header) {
    if (Variable("BRICK_NVML") != "off") gpus_.emplace();
    if (header.host.starts_paused) translator_.SetPaused(true, 0);
  }

  [[noreturn]] void Run() {
    std::thread([this] { Upload(); }).detach();
    const v1::Progress::State state = FollowHost();
    const int64_t exit_ns = ring::MonotonicNs();
    Drain();
    translator_.notes().PlaceWaiting(/*is_last=*/true);
    translator_.tensors().Update(builder_, 0, /*is_last=*/true);
    translator_.ranges().CloseAll(translator_.clock().Check());
    builder_.Cut();
    if (!worker_.Finish())
      translator_.AddProblem(v1::Process::LOSS_DETAILS,
                             "it ended before all of its stacks and code were read");
    worker_.MoveResultsTo(builder_);
    translator_.unanswered().Count(0, /*has_ended=*/true, builder_.progress());
    builder_.progress().set_state(state);
    builder_.Cut();

    WaitForCollector(kPatienceNs, exit_ns + kLongestExitNs);
    {
      const std::lock_guard lock(leaving_);
      TellHost(header_, ring::RelayState::kUnconfirmed, SaveUnsent(uploader_.Trouble()));
    }
    WaitForCollector(kLingerNs, INT64_MAX);
    Leave(header_, absl::UnavailableError(uploader_.Trouble()));
  }

 private:
  Uploader::Options UploaderOptions(size_t block_count) {
    builder_.mutable_process() = DescribeProcess(header_.host);
    return {
        .collector = Variable("BRICK_COLLECTOR"),
        .directory = Text(header_.host.directory),
        .hello = MakeHello(builder_.stream(), builder_.process(), run_),
        .ended_ns = [this] { return vanished_ || host_.HasReleasedLock() ? alive_ns_.load() : 0; },
        .queue_bytes = block_count * ring::kBlockBytes,
        .on_progress = [this] { progress_ns_ = ring::MonotonicNs(); }};
  }

  [[noreturn]] void Upload() {
    absl::Status status = uploader_.Run();
    const std::lock_guard lock(leaving_);
    if (status.ok() && !uploader_.warning().empty())
      TellHost(header_, ring::RelayState::kUnconfirmed, uploader_.warning());
    // Another machine's disk has failed, say. What waited for it is not lost with it.
    if (!status.ok() && uploader_.HasStored() && !Variable("BRICK_COLLECTOR").empty() &&
        header_.relay_state == ring::RelayState::kRunning) {
      status = absl::AbortedError(SaveUnsent(std::string(status.message())));
    }
    Leave(header_, status);
  }

  // The other thread ends the process if all is acknowledged meanwhile.
  void WaitForCollector(int64_t patience_ns, int64_t deadline_ns) {
    progress_ns_ = ring::MonotonicNs();
    while (ring::MonotonicNs() < std::min(progress_ns_ + patience_ns, deadline_ns)) {
      ++header_.relay_progress;
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
    }
  }

  // Returns the line for the host to say.
  std::string SaveUnsent(const std::string& trouble) {
    if (run_.output.empty()) return trouble + ", so the last events are not confirmed";
    const absl::StatusOr<std::string> path =
        WriteUnsentRun(uploader_.Unsent(), run_, Text(header_.host.directory), header_.host.pid);
    return trouble + (path.ok() ? "; the events that it has not confirmed are in " + *path
                                : ", so the run may be incomplete");
  }

  v1::Progress::State FollowHost() {
    const int64_t start_ns = ring::MonotonicNs();
    int64_t last_cut_ns = start_ns;
    const int64_t longest_poll_ns = header_.host.may_end_container ? kQuietPollNs : kIdlePollNs;
    for (int64_t poll_ns = kBusyPollNs;; ring::FutexWait(header_.host_exiting, 0U, poll_ns)) {
      const int64_t now_ns = ring::RealtimeNs();
      vanished_ = host_.IsGone();
      if (!vanished_) alive_ns_ = now_ns;
      if (header_.host_exiting != 0) return v1::Progress::STATE_EXITED;
      if (vanished_) return v1::Progress::STATE_VANISHED;
      poll_ns = std::min(2 * poll_ns, kQuietPollNs);
      const uint64_t obeyed = Obey();
      // Leaving events in the ring makes the host count what it then has no room for.
      if (!uploader_.IsFull()) {
        const bool was_paused = builder_.progress().paused();
        const size_t bytes = Drain();
        if (bytes > kBusyBytes) poll_ns = kBusyPollNs;
        if (bytes == 0 && poll_ns == kQuietPollNs) poll_ns = longest_poll_ns;
        const int64_t age_ns = ring::MonotonicNs() - last_cut_ns;
        if (uploader_.TakeReconnected() || obeyed != 0 ||
            builder_.progress().paused() != was_paused ||
            age_ns > BatchPeriodNs(last_cut_ns == start_ns)) {
          builder_.Cut();
          has_new_losses_ = false;
          last_cut_ns += age_ns;
        }
      }
      if (obeyed != 0) uploader_.Confirm(obeyed);
    }
  }

  int64_t BatchPeriodNs(bool is_first) {
    if (!builder_.HasNews() && !has_new_losses_) return kIdleBatchPeriodNs;
    // The end of a container gives no time to send what is left. CUPTI delivers in bursts, so
    // this makes few more batches.
    const bool is_urgent =
        header_.host.may_end_container && (is_first || !builder_.events().works.empty());
    return is_urgent ? 0 : kBatchPeriodNs;
  }

  // Passes on the collector's order. Returns its id once it has taken effect, and else 0.
  uint64_t Obey() {
    if (const std::optional<v1::Order> order = uploader_.TakeOrder()) {
      order_ = order->id();
      if (header_.pause.Request(order->paused())) {
        translator_.SetPaused(order->paused(), translator_.clock().Check());
      }
    }
    return header_.pause.IsAnswered() ? std::exchange(order_, 0) : 0;
  }

  size_t Drain() {
    const uint64_t lost_ends = header_.losses.range_ends;
    v1::Progress& progress = builder_.progress();
    ReadProgress(header_, translator_.clock().Check(), progress);
    const ClockHistory& clock = translator_.clock().history();
    progress.set_alive_ns(clock.Steady(alive_ns_, progress.realtime_ns()));
    const size_t bytes =
        reader_.Drain([&](const ring::Piece& piece) { translator_.Read(piece); },
                      [&](uint64_t serial) { translator_.graphs().ApplyUpTo(serial); });
    progress.mutable_cost()->set_host_events(translator_.relayed().host);
    if (translator_.duty()) translator_.duty()->Tick(progress.realtime_ns());
    worker_.MoveResultsTo(builder_);
    translator_.notes().PlaceWaiting(/*is_last=*/false);
    translator_.tensors().Update(builder_, progress.realtime_ns(), /*is_last=*/false);
    translator_.ranges().ForgetOldEnds();
    if (translator_.ranges().has_lost_a_brick()) {
      translator_.AddProblem(
          v1::Process::LOSS_RANGES,
          "a thread had over 16 start/end ranges open, so a later one has no work under it");
    }
    *progress.mutable_clock_steps() = {clock.steps().begin(), clock.steps().end()};
    if (translator_.NoteOverdue()) has_new_losses_ = true;
    if (gpus_) gpus_->Update(translator_.used_devices(), builder_);
    progress.set_unknown_graph_work(translator_.graphs().unknown_work());
    // Which range lost its end is unknown, and it must not enclose all that follows.
    if (std::exchange(lost_ends_, lost_ends) != lost_ends) {
      translator_.ranges().CloseStarted(progress.realtime_ns());
    }
    return bytes;
  }

  ring::Header& header_;
  const RunChoice run_;
  ring::Reader reader_;
  HostWatch host_;
  BatchBuilder builder_;
  DetailWorker worker_;
  Translator translator_;
  Uploader uploader_;
  std::optional<GpuMonitor> gpus_;
  bool has_new_losses_ = false;
  uint64_t lost_ends_ = 0;
  uint64_t order_ = 0;  // The one that the host has yet to obey.
  std::mutex leaving_;
  std::atomic<int64_t> progress_ns_ = 0;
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

  const std::string directory = Text(header->host.directory);
  const absl::StatusOr<RunChoice> run = ChooseRun(directory, header->host.pid);
  if (!run.ok()) Leave(*header, run.status());
  AnchorCredentials(directory);
  if (header->handover.is_due) Succeed(*header, *run);
  code::MappedFile::SurviveTruncation();
  // libdw would fetch debug information over the network.
  unsetenv("DEBUGINFOD_URLS");
  const std::span<char> spool(static_cast<char*>(memory) + spool_offset, bytes - spool_offset);
  Relay(*header, block_count, spool, *run).Run();
}

}  // namespace brick::relay
