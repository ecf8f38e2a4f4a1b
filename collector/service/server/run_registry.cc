#include "collector/service/server/run_registry.h"

#include <absl/strings/str_cat.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

namespace brick {
namespace {

// How long a new process waits for a run whose processes are all gone to be written out.
constexpr std::chrono::seconds kCloseWait{2};
constexpr std::chrono::milliseconds kCrashNewsWait{50};
// File times are this coarse, at worst.
constexpr int64_t kFileTimeSlackNs = 20'000'000;

constexpr uint32_t kGroupAndOthers = 0077;

Retention RetentionOf(const v1::Keep& keep) { return {keep.time_ns(), keep.bytes()}; }

bool Overlaps(const RunRegistry::Request& request, int64_t start_ns, int64_t end_ns) {
  return request.start_ns <= end_ns && (request.ended_ns == 0 || request.ended_ns >= start_ns);
}

// Saves reading a large file only to learn that its run is long over.
bool ChangedSince(const std::string& path, int64_t time_ns) {
  struct stat file {};
  const std::string newest = RecorderFolder(path, {}, 0).NewestPath();
  return stat((newest.empty() ? path : newest).c_str(), &file) == 0 &&
         file.st_mtim.tv_sec * 1'000'000'000 + file.st_mtim.tv_nsec + kFileTimeSlackNs >= time_ns;
}

}  // namespace

struct RunRegistry::Run {
  std::string key;
  v1::RunLocation location;
  // These are guarded by the registry's mutex.
  size_t members = 0;
  size_t processes = 0;
  size_t running = 0;    // Members that had not ended when they joined. A hold is one.
  bool resumed = false;  // Some member came with its id.
  int64_t start_ns = INT64_MAX;
  int64_t ended_ns = 0;

  std::mutex mutex;
  std::optional<RunWriter> writer;
  std::unique_ptr<SummaryWriter> summary;  // Once it may be long.
  std::unique_ptr<HistoryKeeper> keeper;   // Once a flight recorder has finished a file.

  void HandOnFinishedFiles() {
    std::vector<File> finished = writer->TakeFinishedFiles();
    if (finished.empty()) return;
    if (keeper == nullptr) {
      absl::StatusOr<File> code = writer->OpenFileAgain();
      if (!code.ok()) return;
      keeper =
          std::make_unique<HistoryKeeper>(*std::move(code), writer->run_id(), *writer->folder());
    }
    keeper->Add(std::move(finished));
  }
};

RunRegistry::Member::Member(RunRegistry& registry, std::shared_ptr<Run> run, Request request)
    : registry_(registry), run_(std::move(run)), request_(std::move(request)) {}

RunRegistry::Member::~Member() { registry_.Leave(run_, request_); }

v1::RunLocation RunRegistry::Member::location() const {
  return run_ != nullptr ? run_->location : v1::RunLocation();
}

uint64_t RunRegistry::Member::LastSequence(uint64_t stream) const {
  if (run_ == nullptr) return 0;
  const std::lock_guard lock(run_->mutex);
  return run_->writer->LastSequence(stream);
}

std::vector<v1::Code> RunRegistry::Member::ReadEarlierCode() const {
  if (run_ == nullptr) return {};
  const std::lock_guard lock(run_->mutex);
  return run_->writer->ReadEarlierCode();
}

absl::Status RunRegistry::Member::Append(const v1::Batch& batch) {
  if (run_ == nullptr) return absl::OkStatus();
  const std::lock_guard lock(run_->mutex);
  absl::Status status = stream_.Append(batch, *run_->writer);
  run_->HandOnFinishedFiles();
  const uint64_t end = run_->writer->file_end();
  if (run_->summary == nullptr && end >= GrowingRun::kShortestRound) {
    if (absl::StatusOr<File> file = run_->writer->OpenFileAgain(); file.ok())
      run_->summary = std::make_unique<SummaryWriter>(*std::move(file), registry_.file_locks_);
  }
  if (run_->summary != nullptr) run_->summary->NoteWritten({end});
  return status;
}

std::string RunRegistry::Member::TakeNotice() {
  if (run_ == nullptr || has_had_notice_) return "";
  const std::lock_guard lock(run_->mutex);
  std::string notice = run_->writer->Notice();
  has_had_notice_ = !notice.empty();
  return notice;
}

void RunRegistry::Member::AppendCounts() {
  if (run_ == nullptr) return;
  const std::lock_guard lock(run_->mutex);
  stream_.AppendCounts(*run_->writer);
}

bool RunRegistry::Member::IsDeleted() const {
  if (run_ == nullptr) return false;
  const std::lock_guard lock(run_->mutex);
  return run_->writer->IsDeleted();
}

void RunRegistry::Member::WaitForProcesses(Clock::duration timeout) const {
  std::unique_lock lock(registry_.mutex_);
  registry_.left_.wait_for(lock, timeout, [&] { return run_ == nullptr || run_->processes == 0; });
}

absl::StatusOr<std::string> RunRegistry::Resolve(const std::string& output) const {
  const std::filesystem::path path(output);
  const std::filesystem::path name = path.filename();
  if (name.empty() || name == "." || name == ".." || output.find('\0') != std::string::npos) {
    return absl::FailedPreconditionError("cannot write " + output + ": it is not a file's name");
  }
  std::error_code error;
  if (options_.directory) {
    std::string inside = *options_.directory / name;
    if (!std::filesystem::is_symlink(inside, error)) return inside;
    return absl::FailedPreconditionError("cannot write " + inside + ": it is a symbolic link");
  }
  // Two spellings of one folder must give one run.
  const std::filesystem::path folder = std::filesystem::canonical(path.parent_path(), error);
  if (error)
    return absl::FailedPreconditionError("cannot write " + output + ": " + error.message());
  return (folder / name).string();
}

absl::StatusOr<RunWriter> RunRegistry::OpenFile(const Request& request,
                                                const std::string& path) const {
  absl::StatusOr<RunWriter> writer = absl::NotFoundError("no run to go on with");
  const Retention retention = RetentionOf(request.keep);
  const auto overlaps = [&](const RunIndex& run) {
    return std::ranges::any_of(run.streams, [&](const IndexedStream& other) {
      return Overlaps(request, other.process.start_ns(), other.progress.alive_ns());
    });
  };
  if (request.resume.run_id() != 0) {
    const absl::StatusOr<std::string> resumed = Resolve(request.resume.path());
    writer = resumed.ok()
                 ? RunWriter::Resume(*resumed, request.resume.run_id(), request.umask, retention)
                 : resumed.status();
  } else if (request.by_name) {
    writer = RunWriter::Reopen(
        path, [](const RunIndex&) { return true; }, request.umask, retention);
  } else if (request.is_process && ChangedSince(path, request.start_ns)) {
    // It may have run beside the processes of a closed run, and only have been slower to connect.
    writer = RunWriter::Reopen(path, overlaps, request.umask, retention);
  }
  if (writer.ok() || absl::IsUnavailable(writer.status())) return writer;
  std::string writer_name = request.writer_name;
  std::replace(writer_name.begin(), writer_name.end(), '/', '_');
  return RunWriter::Create(path, writer_name, request.umask, retention);
}

std::shared_ptr<RunRegistry::Run> RunRegistry::FindById(uint64_t run_id) const {
  for (const auto& [name, run] : open_) {
    if (run->location.run_id() == run_id) return run;
  }
  return nullptr;
}

absl::StatusOr<std::shared_ptr<RunRegistry::Run>> RunRegistry::FindOrOpen(
    const Request& request, std::unique_lock<std::mutex>& lock) {
  const absl::StatusOr<std::string> key = Resolve(request.output);
  if (!key.ok()) return key.status();
  if (auto resumed = FindById(request.resume.run_id())) return resumed;
  const auto find = [&] { return open_.contains(*key) ? open_[*key] : nullptr; };
  const auto belongs_in = [&](const Run& run) {
    if (request.resume.run_id() != 0) return false;
    if (request.by_name) return true;
    // A new `brickctl run` does not join what an earlier one left running in the background.
    if (!request.is_process)
      return run.running > 0 && (run.members > run.processes || !run.resumed);
    return Overlaps(request, run.start_ns, run.running > 0 ? INT64_MAX : run.ended_ns);
  };
  // The relay of a program that crashed may still be writing when the next program starts, and may
  // not even have told us of the crash yet.
  left_.wait_for(lock, request.by_name ? Clock::duration::zero() : kCrashNewsWait,
                 [&] { return find() == nullptr || find()->members > find()->processes; });
  left_.wait_for(lock, kCloseWait,
                 [&] { return find() == nullptr || find()->running > 0 || belongs_in(*find()); });
  left_.wait(lock, [&] { return !opening_.contains(*key); });
  if (auto resumed = FindById(request.resume.run_id())) return resumed;
  bool name_is_taken = false;
  if (std::shared_ptr<Run> open = find()) {
    const std::lock_guard writer_lock(open->mutex);
    name_is_taken = open->writer->IsAtItsPath();
    if (name_is_taken && belongs_in(*open)) return open;
    // Its file was moved or deleted. Its own processes still find it by its id.
    if (!name_is_taken) {
      open_.erase(open->key);
      open->key = absl::StrCat(open->location.run_id());
      open_[open->key] = open;
    }
  }

  opening_.insert(*key);
  lock.unlock();
  std::shared_lock file_lock(file_locks_);
  absl::StatusOr<RunWriter> writer = OpenFile(request, *key);
  if (absl::IsUnavailable(writer.status())) writer = OpenFile(request, *key);
  if (writer.ok()) writer->LimitToItsShareOfTheDisk();
  file_lock.unlock();
  lock.lock();
  opening_.erase(*key);
  left_.notify_all();
  if (!writer.ok()) return writer.status();
  auto run = std::make_shared<Run>();
  run->key = name_is_taken || request.resume.run_id() != 0 ? writer->path() : *key;
  run->location.set_run_id(writer->run_id());
  run->location.set_path(writer->path());
  *run->location.mutable_keep() = request.keep;
  run->writer = *std::move(writer);
  return open_[run->key] = run;
}

absl::StatusOr<std::unique_ptr<RunRegistry::Member>> RunRegistry::Join(Request request) {
  request.umask |= kGroupAndOthers;
  if (request.resume.run_id() != 0) request.keep = request.resume.keep();
  if (RetentionOf(options_.keep).is_set()) request.keep = options_.keep;
  if (options_.is_daemon && RetentionOf(request.keep).is_set()) request.by_name = true;

  std::unique_lock lock(mutex_);
  std::shared_ptr<Run> run;
  if (!request.output.empty()) {
    absl::StatusOr<std::shared_ptr<Run>> found = FindOrOpen(request, lock);
    if (!found.ok()) return found.status();
    run = *std::move(found);
    ++run->members;
    run->resumed = run->resumed || request.resume.run_id() != 0;
    if (request.is_process) ++run->processes;
    if (request.ended_ns == 0) ++run->running;
    run->start_ns = std::min(run->start_ns, request.start_ns);
    run->ended_ns = std::max(run->ended_ns, request.ended_ns);
  }
  ++members_;
  return std::make_unique<Member>(*this, run, request);
}

void RunRegistry::ForgetFinished() {
  finishing_.remove_if(std::mem_fn(&SummaryWriter::is_done));
  finishing_keepers_.remove_if(std::mem_fn(&HistoryKeeper::is_done));
}

void RunRegistry::Leave(const std::shared_ptr<Run>& run, const Request& request) {
  const std::lock_guard lock(mutex_);
  --members_;
  last_leave_ = Clock::now();
  left_.notify_all();
  if (run == nullptr) return;
  if (request.is_process) --run->processes;
  if (request.ended_ns == 0) --run->running;
  if (--run->members > 0) return;
  run->writer->Close().IgnoreError();
  const uint64_t end = run->writer->file_end();
  run->writer.reset();
  ForgetFinished();
  if (run->summary != nullptr)
    finishing_.emplace_back(std::move(run->summary))->NoteWritten({end, /*is_closed=*/true});
  if (run->keeper != nullptr) finishing_keepers_.emplace_back(std::move(run->keeper))->Close();
  if (const auto open = open_.find(run->key); open != open_.end() && open->second == run)
    open_.erase(open);
}

void RunRegistry::WaitUntilEmpty(Clock::duration timeout) {
  std::unique_lock lock(mutex_);
  left_.wait_for(lock, timeout, [&] { return members_ == 0; });
}

RunRegistry::Clock::duration RunRegistry::IdleTime() {
  const std::lock_guard lock(mutex_);
  ForgetFinished();
  return members_ > 0 || !finishing_.empty() || !finishing_keepers_.empty()
             ? Clock::duration::zero()
             : Clock::now() - last_leave_;
}

}  // namespace brick
