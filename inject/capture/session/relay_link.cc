#include "inject/capture/session/relay_link.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cstring>
#include <optional>

#include "inject/capture/session/environment.h"
#include "inject/ring/detach.h"
#include "inject/ring/process_state.h"
#include "inject/ring/reader.h"
#include "inject/ring/system.h"

namespace brick::capture {
namespace {

// At exit, the host waits this long for each sign of progress, and this long in all.
constexpr int64_t kPatienceNs = 3 * ring::kSecondNs;
constexpr int64_t kLongestExitNs = 15 * ring::kSecondNs;
constexpr int64_t kLongestStartNs = 500 * ring::kMillisecondNs;

// Locks the ring's file through a description that only one mapping keeps open. The kernel drops
// the lock with that mapping, on any kind of death and on exec, which is how the relay learns of
// them without a pidfd and without a descriptor that the host could close.
bool TakeLifeLock(int ring_fd) {
  const int fd = open(("/proc/self/fd/" + std::to_string(ring_fd)).c_str(), O_RDWR | O_CLOEXEC);
  if (fd < 0) return false;
  if (flock(fd, LOCK_EX | LOCK_NB) == 0) {
    void* page = mmap(nullptr, 1, PROT_NONE, MAP_SHARED, fd, 0);
    if (page != MAP_FAILED) madvise(page, 1, MADV_DONTFORK);
  }
  close(fd);
  return flock(ring_fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

// It takes only address space and file size, but a process that is short of those needs them more.
bool HasRoomForSpool() {
  constexpr rlim_t kAmple = 32 * ring::kSpoolBytes;
  rlimit addresses{};
  rlimit file_size{};
  return getrlimit(RLIMIT_AS, &addresses) == 0 && getrlimit(RLIMIT_FSIZE, &file_size) == 0 &&
         addresses.rlim_cur >= kAmple && file_size.rlim_cur >= kAmple;
}

// The spool is not accessible, so that neither mlockall nor a core dump fills it.
void* MapRing(int fd, size_t ring_bytes, size_t spool_bytes) {
  const size_t bytes = ring_bytes + spool_bytes;
  // Growing a file past this limit would raise SIGXFSZ in the host.
  rlimit file_size{};
  if (getrlimit(RLIMIT_FSIZE, &file_size) == 0 && file_size.rlim_cur < bytes) {
    errno = EFBIG;
    return MAP_FAILED;
  }
  if (ftruncate(fd, static_cast<off_t>(bytes)) != 0) return MAP_FAILED;
  void* memory = mmap(nullptr, bytes, PROT_NONE, MAP_SHARED, fd, 0);
  if (memory == MAP_FAILED) return memory;
  madvise(static_cast<char*>(memory) + ring_bytes, spool_bytes, MADV_DONTDUMP);
  if (mprotect(memory, ring_bytes, PROT_READ | PROT_WRITE) == 0) return memory;
  munmap(memory, bytes);
  return MAP_FAILED;
}

bool RelayIsGone(const ring::Header& header) {
  const int64_t pid = header.relay_pid;
  return pid > 0 && ring::HasEnded(pid) && header.relay_state.load() == ring::RelayState::kRunning;
}

std::string MessageIf(ring::RelayState state, const ring::Header& header) {
  if (header.relay_state.load() != state) return "";
  return {header.relay_error.data(), strnlen(header.relay_error.data(), header.relay_error.size())};
}

// Returns nothing if the relay has died.
std::optional<std::string> WaitForRelay(ring::Header& header) {
  ring::StoreAndWake(header.host_exiting, 1U);
  const int64_t start_ns = ring::MonotonicNs();
  int64_t progress_ns = start_ns;
  uint64_t progress = header.relay_progress.load();
  while (header.relay_state.load() == ring::RelayState::kRunning) {
    if (RelayIsGone(header)) return std::nullopt;
    const int64_t now_ns = ring::MonotonicNs();
    if (const uint64_t latest = header.relay_progress.load(); latest != progress) {
      progress = latest;
      progress_ns = now_ns;
    }
    if (now_ns - progress_ns > kPatienceNs || now_ns - start_ns > kLongestExitNs) {
      if (header.relay_pid == 0)
        return "the relay never started: is brickctl of the same version as libbrick.so?";
      return "the relay has not confirmed the last events, so the run may be incomplete";
    }
    ring::FutexWait(header.relay_state, ring::RelayState::kRunning, 20 * ring::kMillisecondNs);
  }
  return MessageIf(ring::RelayState::kUnconfirmed, header);
}

// The ring's own descriptor is long closed, so the successor gets a ring with no blocks. Returns
// what it says of the run, if it got that far.
std::string RunSuccessor(ring::Header& header) {
  const int fd = memfd_create("brick-ring", MFD_CLOEXEC);
  if (fd < 0) return "";
  void* memory = MapRing(fd, ring::SpoolOffset(0), 0);
  auto* copy = static_cast<ring::Header*>(memory);
  if (memory != MAP_FAILED) {
    copy->magic = ring::kMagic;
    copy->host = header.host;
    copy->losses.work = header.losses.work.load();
    copy->losses.host = header.losses.host.load();
    copy->losses.by_cupti = header.losses.by_cupti.load();
    copy->modules_announced = header.modules_announced.load();
    copy->modules_loaded = header.modules_loaded.load();
    copy->handover = header.handover;
    copy->handover.is_due = true;
    copy->handover.written = ring::CountWritten(header);
  }
  const bool started =
      memory != MAP_FAILED && ring::StartDetached({FindBrickctl(), "relay"}, fd) == 0;
  close(fd);
  if (!started) return "";
  WaitForRelay(*copy);
  return MessageIf(ring::RelayState::kUnconfirmed, *copy);
}

}  // namespace

ring::Header* StartRelay(const Settings& settings, std::string& error) {
  const std::string brickctl = FindBrickctl();
  if (brickctl.empty()) {
    error = "cannot find brickctl beside libbrick.so, in ../bin or on PATH";
    return nullptr;
  }
  const size_t block_count = (settings.ring_megabytes << 20) / ring::kBlockBytes;
  const size_t ring_bytes = ring::SpoolOffset(block_count);
  const size_t spool_bytes = settings.gpu && HasRoomForSpool() ? ring::kSpoolBytes : 0;
  const size_t bytes = ring_bytes + spool_bytes;
  const int fd = memfd_create("brick-ring", MFD_CLOEXEC);
  void* memory = fd < 0 ? MAP_FAILED : MapRing(fd, ring_bytes, spool_bytes);
  if (memory == MAP_FAILED) {
    error = "cannot create a " + std::to_string(settings.ring_megabytes) +
            " MB buffer (BRICK_BUFFER_MB): " + std::strerror(errno);
    if (fd >= 0) close(fd);
    return nullptr;
  }

  auto* header = static_cast<ring::Header*>(memory);
  header->magic = ring::kMagic;
  header->block_count = block_count;
  header->spool_bytes = spool_bytes;
  header->host = DescribeHost();
  header->host.dataflow = settings.dataflow;
  header->host.all_arguments = settings.arguments == Sampling::kAll;
  header->host.duty_window_ns = settings.duty.window_ns;
  header->host.duty_period_ns = settings.duty.period_ns;
  header->host.with_source = settings.source;
  header->host.starts_paused = settings.start_paused;
  header->host.may_end_container = getpid() == 1 || getppid() == 1;
  header->pause.Set(settings.start_paused);
  if (!settings.gpu) header->host.cuda_attached_late = false;
  header->host.holds_life_lock = TakeLifeLock(fd);
  const int failure = ring::StartDetached({brickctl, "relay"}, fd);
  close(fd);
  // Its death would kill the relay and the collector at once, and leave no file at all.
  if (failure == 0 && getpid() == 1) ring::FutexWait(header->is_stored, 0U, kLongestStartNs);
  if (failure == 0) return header;
  error = "cannot start " + brickctl + ": " + std::strerror(failure);
  munmap(memory, bytes);
  return nullptr;
}

std::string FinishRelay(ring::Header& header) {
  if (const std::optional<std::string> trouble = WaitForRelay(header)) return *trouble;
  const std::string loss = RunSuccessor(header);
  return "the relay process died, so the run " + (loss.empty() ? "is incomplete" : loss);
}

std::string TakeRelayNotice(ring::Header& header) {
  if (!header.has_notice.exchange(false)) return "";
  return {header.notice.data(), strnlen(header.notice.data(), header.notice.size())};
}

std::string RelayError(const ring::Header& header) {
  return MessageIf(ring::RelayState::kFailed, header);
}

}  // namespace brick::capture
