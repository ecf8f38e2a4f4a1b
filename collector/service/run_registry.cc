#include "collector/service/run_registry.h"

#include <algorithm>
#include <filesystem>

namespace brick {
namespace {

// How long a closed run can still be joined by a process that overlapped it.
constexpr std::chrono::minutes kClosedRunMemory{10};

}  // namespace

struct RunRegistry::Run {
  std::string key;
  v1::RunLocation location;
  size_t members = 0;  // These two are guarded by the registry's mutex.
  size_t processes = 0;
  std::mutex mutex;
  std::optional<RunWriter> writer;
};

RunRegistry::Member::Member(RunRegistry& registry, std::shared_ptr<Run> run, bool is_process)
    : registry_(registry), run_(std::move(run)), is_process_(is_process) {}

RunRegistry::Member::~Member() { registry_.Leave(run_, is_process_); }

v1::RunLocation RunRegistry::Member::location() const {
  return run_ != nullptr ? run_->location : v1::RunLocation();
}

uint64_t RunRegistry::Member::LastSequence(uint64_t stream) const {
  if (run_ == nullptr) return 0;
  const std::lock_guard lock(run_->mutex);
  return run_->writer->LastSequence(stream);
}

absl::Status RunRegistry::Member::Append(const v1::Batch& batch) {
  if (run_ == nullptr) return absl::OkStatus();
  const std::lock_guard lock(run_->mutex);
  return run_->writer->Append(batch, stream_);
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
  if (directory_) return (*directory_ / name).string();
  // Two spellings of one folder must give one run.
  std::error_code error;
  const std::filesystem::path folder = std::filesystem::canonical(path.parent_path(), error);
  if (error)
    return absl::FailedPreconditionError("cannot write " + output + ": " + error.message());
  return (folder / name).string();
}

absl::StatusOr<RunWriter> RunRegistry::Reopen(const v1::RunLocation& location) const {
  const absl::StatusOr<std::string> path = Resolve(location.path());
  return path.ok() ? RunWriter::Reopen(*path, location.run_id()) : path.status();
}

absl::StatusOr<std::shared_ptr<RunRegistry::Run>> RunRegistry::FindOrOpen(const Request& request) {
  const absl::StatusOr<std::string> key = Resolve(request.output);
  if (!key.ok()) return key.status();
  if (const auto open = open_.find(*key); open != open_.end()) {
    const std::lock_guard lock(open->second->mutex);
    if (open->second->writer->IsAtItsPath()) return open->second;
  }

  absl::StatusOr<RunWriter> writer = absl::NotFoundError("no run to go on with");
  if (request.resume.run_id() != 0) {
    writer = Reopen(request.resume);
  } else if (const auto closed = closed_.find(*key);
             closed != closed_.end() && Clock::now() - closed->second.time < request.age) {
    // It ran beside that run's processes, and was only slower to connect.
    writer = Reopen(closed->second.location);
  }
  if (!writer.ok()) {
    std::string writer_name = request.writer_name;
    std::replace(writer_name.begin(), writer_name.end(), '/', '_');
    writer = RunWriter::Create(*key, writer_name);
  }
  if (!writer.ok()) return writer.status();

  auto run = std::make_shared<Run>();
  run->key = *key;
  run->location.set_run_id(writer->run_id());
  run->location.set_path(writer->path());
  run->writer = *std::move(writer);
  return open_[*key] = run;
}

absl::StatusOr<std::unique_ptr<RunRegistry::Member>> RunRegistry::Join(const Request& request) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<Run> run;
  if (!request.output.empty()) {
    absl::StatusOr<std::shared_ptr<Run>> found = FindOrOpen(request);
    if (!found.ok()) return found.status();
    run = *std::move(found);
    ++run->members;
    if (request.is_process) ++run->processes;
  }
  ++members_;
  return std::make_unique<Member>(*this, run, request.is_process);
}

void RunRegistry::Leave(const std::shared_ptr<Run>& run, bool is_process) {
  const std::lock_guard lock(mutex_);
  --members_;
  last_leave_ = Clock::now();
  if (run == nullptr) return;
  if (is_process) --run->processes;
  left_.notify_all();
  if (--run->members > 0) return;
  run->writer.reset();
  if (const auto open = open_.find(run->key); open != open_.end() && open->second == run) {
    open_.erase(open);
    absl::erase_if(closed_, [&](const auto& entry) {
      return last_leave_ - entry.second.time > kClosedRunMemory;
    });
    closed_[run->key] = {run->location, last_leave_};
  }
}

RunRegistry::Clock::duration RunRegistry::IdleTime() {
  const std::lock_guard lock(mutex_);
  return members_ > 0 ? Clock::duration::zero() : Clock::now() - last_leave_;
}

}  // namespace brick
