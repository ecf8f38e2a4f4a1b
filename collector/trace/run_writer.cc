#include "collector/trace/run_writer.h"

#include <absl/strings/str_cat.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <vector>

#include "collector/trace/chunks.h"
#include "collector/trace/model/batch_builder.h"
#include "collector/trace/model/versions.h"

namespace brick {
namespace {

// Room for the counts of what did not fit, and for the end mark.
constexpr size_t kCountsBytes = 4096;
constexpr int kCreateAttempts = 8;
constexpr size_t kMaxSkippedCodeBytes = 32 << 20;

// run.pb and "7" give run.7.pb.
std::string WithInfix(const std::string& path, const std::string& infix) {
  std::filesystem::path name(path);
  return name.replace_extension(absl::StrCat(".", infix, name.extension().string())).string();
}

absl::Status MoveAside(const std::string& path) {
  for (int number = 1;; ++number) {
    const std::string older = WithInfix(path, absl::StrCat(number));
    if (renameat2(AT_FDCWD, path.c_str(), AT_FDCWD, older.c_str(), RENAME_NOREPLACE) == 0) break;
    if (errno == EEXIST) continue;
    // NFS and others lack the flag. We hold the file's lock, so no other writer is renaming it.
    if (access(older.c_str(), F_OK) == 0) continue;
    if (std::rename(path.c_str(), older.c_str()) == 0) break;
    return SystemError("cannot rename the older " + path);
  }
  return absl::OkStatus();
}

// The file whose lock is the run's.
std::string LockedPath(const std::string& path, bool is_folder) {
  return is_folder ? RecorderFolder::CodePath(path) : path;
}

bool StartsRun(const std::string& path, uint64_t run_id) {
  const absl::StatusOr<File> file = File::Open(path, O_RDONLY | O_NONBLOCK);
  const std::optional<StoredChunk> first = file.ok() ? ReadChunk(*file, 0) : std::nullopt;
  return first && first->chunk.segment().run_id() == run_id;
}

bool IsEmptyFolder(const std::string& path) {
  std::error_code error;
  return std::filesystem::is_directory(path, error) && std::filesystem::is_empty(path, error);
}

// Opens the file to lock of what is at `path`, which may be an older run of either kind. If nothing
// is there, it is made.
absl::StatusOr<File> OpenToLock(const std::string& path, uint32_t umask, bool wants_folder) {
  const bool is_folder = (wants_folder && mkdir(path.c_str(), 0777 & ~umask) == 0) ||
                         access(RecorderFolder::CodePath(path).c_str(), F_OK) == 0 ||
                         (wants_folder && IsEmptyFolder(path));
  return File::Open(LockedPath(path, is_folder), O_RDWR | O_CREAT | O_NONBLOCK | O_NOCTTY, umask);
}

// Takes room for the bytes and a little more, so that a full disk can still be noted in the run.
// Not every file system can.
bool Reserve(const File& file, uint64_t offset, size_t bytes) {
  return fallocate(file.fd(), FALLOC_FL_KEEP_SIZE, static_cast<off_t>(offset),
                   static_cast<off_t>(bytes + kCountsBytes)) == 0 ||
         (errno != ENOSPC && errno != EDQUOT);
}

// Cutting a file frees what was reserved past its end.
bool CutAt(const File& file, uint64_t end) {
  if (file.size() != end && ftruncate(file.fd(), static_cast<off_t>(end)) != 0) return false;
  Reserve(file, end, 0);
  return true;
}

std::string Frame(const v1::Batch& batch) {
  v1::Chunk chunk;
  *chunk.mutable_batch() = batch;
  chunk.mutable_batch()->clear_code();
  return FrameChunk(chunk);
}

}  // namespace

RunWriter::RunWriter(File locked, std::string path, uint64_t run_id, uint32_t umask,
                     Retention retention)
    : path_(std::move(path)), run_id_(run_id != 0 ? run_id : RandomId()) {
  if (retention.is_set()) folder_.emplace(path_, retention, umask);
  (folder_ ? code_ : events_).file = std::move(locked);
}

absl::StatusOr<RunWriter> RunWriter::Create(const std::string& path, const std::string& writer_name,
                                            uint32_t umask, Retention retention) {
  std::string candidate = path;
  for (int attempt = 0; attempt < kCreateAttempts; ++attempt) {
    absl::StatusOr<File> file = OpenToLock(candidate, umask, retention.is_set());
    if (!file.ok()) return file.status();
    if (!file->IsRegular()) {
      return absl::FailedPreconditionError("cannot write " + candidate + ": not a regular file");
    }
    const bool is_folder = file->IsAt(RecorderFolder::CodePath(candidate));
    if (!file->TryLock()) {
      candidate = WithInfix(candidate, writer_name);
    } else if (!file->IsAt(LockedPath(candidate, is_folder))) {
      continue;  // Another writer renamed it between our open and our lock.
    } else if (file->size() == 0 && is_folder == retention.is_set()) {
      RunWriter writer(*std::move(file), candidate, 0, umask, retention);
      if (absl::Status status = writer.Begin(); !status.ok()) return status;
      return writer;
    } else if (is_folder && !RecorderFolder::IsOne(candidate)) {
      return absl::FailedPreconditionError("cannot write " + candidate + ": it is a folder");
    } else if (absl::Status moved = MoveAside(candidate); !moved.ok()) {
      return moved;
    }
  }
  return absl::FailedPreconditionError("cannot write " + path + ": other writers keep taking it");
}

absl::StatusOr<RunWriter> RunWriter::Resume(const std::string& path, uint64_t run_id,
                                            uint32_t umask, Retention retention) {
  const std::string beside = WithInfix(path, absl::StrCat(absl::Hex(run_id)));
  std::vector<std::string> places = {path, beside};
  for (int number = 1; access(WithInfix(path, absl::StrCat(number)).c_str(), F_OK) == 0; ++number) {
    places.push_back(WithInfix(path, absl::StrCat(number)));
  }
  for (const std::string& place : places) {
    if (!StartsRun(LockedPath(place, retention.is_set()), run_id)) continue;
    absl::StatusOr<RunWriter> writer = Reopen(
        place, [](const RunIndex&) { return true; }, umask, retention);
    if (writer.ok()) return writer;
  }
  for (const std::string& place : {path, beside}) {
    if (retention.is_set() && mkdir(place.c_str(), 0777 & ~umask) != 0) continue;
    absl::StatusOr<File> file =
        File::Open(LockedPath(place, retention.is_set()), O_RDWR | O_CREAT | O_EXCL, umask);
    if (!file.ok() || !file->TryLock()) continue;
    RunWriter writer(*std::move(file), place, run_id, umask, retention);
    if (absl::Status status = writer.Begin(); !status.ok()) return status;
    return writer;
  }
  return absl::FailedPreconditionError("cannot go on with the run at " + path);
}

absl::StatusOr<RunWriter> RunWriter::Start(File file, const std::string& path, uint64_t run_id) {
  RunWriter writer(std::move(file), path, run_id, 0, {});
  if (absl::Status status = writer.Begin(); !status.ok()) return status;
  return writer;
}

absl::StatusOr<RunWriter> RunWriter::Reopen(const std::string& path,
                                            const std::function<bool(const RunIndex&)>& wanted,
                                            uint32_t umask, Retention retention) {
  absl::StatusOr<File> file =
      File::Open(LockedPath(path, retention.is_set()), O_RDWR | O_NONBLOCK | O_NOCTTY);
  if (!file.ok()) return file.status();
  if (!file->IsRegular() || !file->TryLock()) return absl::FailedPreconditionError("it is in use");
  RunWriter writer(*std::move(file), path, 0, umask, retention);
  RunIndexer indexer;
  const auto add = [&](const File& part) { return indexer.Add(part, {0, part.size()}, 0, 0); };
  std::vector<Output*> outputs = {writer.folder_ ? &writer.code_ : &writer.events_};
  if (writer.folder_) {
    absl::StatusOr<std::vector<File>> files = RecorderFolder::OpenFiles(path);
    absl::StatusOr<File> newest = File::Open(writer.folder_->NewestPath(), O_RDWR | O_NONBLOCK);
    if (!files.ok() || !newest.ok()) return files.ok() ? newest.status() : files.status();
    for (size_t i = 0; i + 2 < files->size(); ++i)
      add(writer.finished_.emplace_back(std::move((*files)[i]))).IgnoreError();
    writer.events_.file = *std::move(newest);
    outputs.push_back(&writer.events_);
  }
  for (Output* output : outputs) {
    absl::Status status = add(output->file);
    // A recorder may have been killed as it began a file.
    if (!status.ok() && (output == outputs.front() || !absl::IsDataLoss(status))) return status;
    output->end = status.ok() ? indexer.append_offset() : 0;
  }
  const RunIndex index = std::move(indexer).Finish();
  if (!wanted(index)) return absl::FailedPreconditionError("it holds another run");
  // A chunk that a killed collector left half written was never acknowledged, and comes again.
  for (const Output* output : outputs) {
    if (!CutAt(output->file, output->end)) return SystemError(path);
  }

  writer.run_id_ = index.run_id;
  writer.file_bytes_ = writer.events_.end;
  for (const auto& [hash, place] : index.code) {
    writer.code_hashes_.insert(hash);
    writer.earlier_code_.push_back(place.offset);
  }
  for (const IndexedStream& stream : index.streams) {
    writer.last_sequences_[stream.id] = stream.last_sequence;
    if (stream.progress.has_unstored()) writer.unstored_[stream.id] = stream.progress.unstored();
  }
  if (absl::Status status = writer.StartSegment(); !status.ok()) return status;
  return writer;
}

void RunWriter::LimitToItsShareOfTheDisk() {
  budget_ = DiskBudget(events_.file, folder_ ? folder_->EventBytes() + code_.end : events_.end);
  if (folder_) folder_->LimitToShareOfDisk(budget_.max_run_bytes());
}

std::string RunWriter::Notice() const {
  const std::string limit = budget_.WhyNearlyFull(events_.file, file_end());
  return limit.empty()
             ? ""
             : absl::StrCat(
                   path_, " will soon stop growing, when ", limit,
                   ". Later events are then counted, and not stored",
                   folder_ ? "" : ". With --keep-size, a run keeps its latest events instead");
}

absl::Status RunWriter::Append(const v1::Batch& batch, StreamState& stream) {
  if (batch.sequence() == 0 || batch.sequence() > LastSequence(batch.stream())) {
    if (absl::Status status = AppendNew(batch, stream); !status.ok()) {
      failed_streams_.insert(batch.stream());
      return status;
    }
  }
  stream.restatement_.Observe(batch);
  return absl::OkStatus();
}

absl::Status RunWriter::AppendNew(const v1::Batch& batch, StreamState& stream) {
  absl::Status status = folder_ && folder_->NeedsNewFile(file_bytes_) ? StartFile()
                        : segment_bytes_ >= segment_limit_bytes_      ? StartSegment()
                                                                      : absl::OkStatus();
  for (const v1::Code& code : batch.code()) {
    if (status.ok()) status = AppendCode(code);
  }
  std::string restated;
  if (stream.segment_ != segment_) {
    for (const v1::Batch& earlier : stream.restatement_.Batches()) restated += Frame(earlier);
  }
  const std::string frame = Frame(batch);
  if (status.ok()) status = WriteLeavingSpare(events_, restated + frame);
  if (!status.ok()) return status;
  std::erase_if(stream.skipped_code_, [&](const v1::Code& code) { return AppendCode(code).ok(); });
  if (stream.skipped_code_.empty()) stream.skipped_code_bytes_ = 0;
  stream.segment_ = segment_;
  if (batch.sequence() == 0) return status;
  segment_bytes_ += frame.size();
  file_bytes_ += frame.size();
  NoteAppended(batch);
  if (folder_) folder_->Trim(events_.end, code_.end);
  return status;
}

absl::Status RunWriter::Close() {
  if (!failed_streams_.empty()) return absl::OkStatus();
  v1::Chunk chunk;
  chunk.mutable_end();
  const absl::Status status = Write(events_, FrameChunk(chunk));
  return absl::IsUnavailable(status) ? Write(events_, FrameChunk(chunk)) : status;
}

void RunWriter::Skip(const v1::Batch& batch, StreamState& stream) {
  stream.restatement_.Observe(batch);
  stream.segment_ = 0;
  for (const v1::Code& code : batch.code()) {
    stream.skipped_code_bytes_ += code.content().size();
    if (stream.skipped_code_bytes_ <= kMaxSkippedCodeBytes) stream.skipped_code_.push_back(code);
  }
  // A recorder's own old files may be what fills the disk.
  if (folder_) folder_->Trim(events_.end, code_.end);
}

absl::Status RunWriter::AppendAlone(const v1::Batch& batch) {
  absl::Status status = Write(events_, Frame(batch));
  if (status.ok()) NoteAppended(batch);
  return status;
}

void RunWriter::NoteAppended(const v1::Batch& batch) {
  last_sequences_[batch.stream()] = batch.sequence();
  failed_streams_.erase(batch.stream());
  if (batch.progress().has_unstored()) unstored_[batch.stream()] = batch.progress().unstored();
}

// Only a write meets every kind of limit: the disk's, a quota and the size of a file.
bool RunWriter::HasRoom(size_t bytes) {
  if (!budget_.WhyFull(events_.file, file_end(), bytes).empty()) return false;
  const bool fits = Reserve(events_.file, events_.end, bytes) &&
                    events_.file.WriteAt(events_.end, std::string(bytes, '\0'));
  return CutAt(events_.file, events_.end) && fits;
}

absl::Status RunWriter::AppendCode(const v1::Code& code) {
  if (code_hashes_.contains(code.hash()) ||
      (folder_ && !folder_->HasRoomForCode(code_.end + code.content().size()))) {
    return absl::OkStatus();
  }
  v1::Chunk chunk;
  *chunk.mutable_code() = code;
  absl::Status status = WriteLeavingSpare(folder_ ? code_ : events_, FrameChunk(chunk));
  if (status.ok()) code_hashes_.insert(code.hash());
  return status;
}

absl::StatusOr<File> RunWriter::OpenFileAgain() const {
  return File::Open(absl::StrCat("/proc/self/fd/", (folder_ ? code_ : events_).file.fd()),
                    O_RDWR | O_NOCTTY);
}

uint64_t RunWriter::LastSequence(uint64_t stream) const {
  const auto last = last_sequences_.find(stream);
  return last == last_sequences_.end() ? 0 : last->second;
}

v1::Unstored RunWriter::UnstoredOf(uint64_t stream) const {
  const auto found = unstored_.find(stream);
  return found == unstored_.end() ? v1::Unstored() : found->second;
}

std::vector<v1::Code> RunWriter::ReadEarlierCode() const {
  std::vector<v1::Code> code;
  for (const uint64_t offset : earlier_code_) {
    if (const auto stored = ReadChunk((folder_ ? code_ : events_).file, offset))
      code.push_back(stored->chunk.code());
  }
  return code;
}

absl::Status RunWriter::Begin() {
  if (!folder_) return StartSegment();
  const absl::Status status = WriteSegment(code_);
  return status.ok() ? StartFile() : status;
}

absl::Status RunWriter::StartFile() {
  // A folder that was moved away is followed. Another run's may have its name by now.
  const std::filesystem::path code = code_.file.Path();
  if (!folder_ || (!IsAtItsPath() && code.empty()))
    return absl::FailedPreconditionError("cannot write " + path_ + ": it was deleted");
  folder_->MoveTo(IsAtItsPath() ? path_ : code.parent_path().string());
  absl::StatusOr<File> file = folder_->StartFile();
  if (!file.ok()) return file.status();
  if (events_.end > 0) finished_.push_back(std::move(events_.file));
  events_ = {*std::move(file)};
  file_bytes_ = 0;
  return StartSegment();
}

absl::Status RunWriter::StartSegment() {
  segment_bytes_ = segment_limit_bytes_;  // After a failure, the next batch tries again.
  if (absl::Status status = WriteSegment(events_); !status.ok()) return status;
  ++segment_;
  segment_bytes_ = 0;
  return absl::OkStatus();
}

absl::Status RunWriter::WriteSegment(Output& output) {
  v1::Chunk chunk;
  chunk.mutable_segment()->set_format_version(kFormatVersion);
  chunk.mutable_segment()->set_run_id(run_id_);
  chunk.mutable_segment()->set_promises_end(&output == &events_);
  if (folder_) chunk.mutable_segment()->set_file_number(folder_->newest_number());
  return Write(output, FrameChunk(chunk));
}

absl::Status RunWriter::WriteLeavingSpare(Output& output, const std::string& bytes) {
  if (const std::string full =
          budget_.WhyFull(output.file, file_end(), bytes.size() + kCountsBytes);
      !full.empty())
    return absl::ResourceExhaustedError(absl::StrCat("cannot write ", path_, ": ", full));
  if (!Reserve(output.file, output.end, bytes.size())) return SystemError("cannot write " + path_);
  return Write(output, bytes);
}

absl::Status RunWriter::Write(Output& output, const std::string& bytes) {
  if (output.file.WriteAt(output.end, bytes)) {
    output.end += bytes.size();
    return absl::OkStatus();
  }
  absl::Status status = SystemError("cannot write " + path_);
  if (absl::IsUnavailable(status)) OpenAgain(output);
  // If this fails too, readers skip the part that was written.
  CutAt(output.file, output.end);
  return status;
}

// A descriptor that NFS has once called stale may stay so.
void RunWriter::OpenAgain(Output& output) {
  const bool is_locked = !folder_ || &output == &code_;
  const std::string path =
      is_locked ? LockedPath(path_, folder_.has_value()) : folder_->NewestPath();
  absl::StatusOr<File> file = File::Open(path, O_RDWR | O_NONBLOCK | O_NOCTTY);
  if (!file.ok() || !StartsRun(path, run_id_)) return;
  output.file = File();
  output.file = *std::move(file);
  if (is_locked) output.file.TryLock();
}

}  // namespace brick
