#include "collector/trace/run_writer.h"

#include <absl/strings/str_cat.h>
#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <vector>

#include "collector/trace/chunks.h"

#include "proto/batch_builder.h"
#include "proto/versions.h"

namespace brick {
namespace {

constexpr int kCreateAttempts = 8;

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

bool StartsRun(const std::string& path, uint64_t run_id) {
  const absl::StatusOr<File> file = File::Open(path, O_RDONLY | O_NONBLOCK);
  const std::optional<StoredChunk> first = file.ok() ? ReadChunk(*file, 0) : std::nullopt;
  return first && first->chunk.segment().run_id() == run_id;
}

std::string Frame(const v1::Batch& batch) {
  v1::Chunk chunk;
  *chunk.mutable_batch() = batch;
  chunk.mutable_batch()->clear_code();
  return FrameChunk(chunk);
}

}  // namespace

RunWriter::RunWriter(File file, std::string path, uint64_t run_id)
    : file_(std::move(file)), path_(std::move(path)), run_id_(run_id) {}

absl::StatusOr<RunWriter> RunWriter::Create(const std::string& path, const std::string& writer_name,
                                            uint32_t umask) {
  std::string candidate = path;
  for (int attempt = 0; attempt < kCreateAttempts; ++attempt) {
    absl::StatusOr<File> file =
        File::Open(candidate, O_RDWR | O_CREAT | O_NONBLOCK | O_NOCTTY, umask);
    if (!file.ok()) return file.status();
    if (!file->IsRegular()) {
      return absl::FailedPreconditionError("cannot write " + candidate + ": not a regular file");
    }
    if (!file->TryLock()) {
      candidate = WithInfix(candidate, writer_name);
    } else if (!file->IsAt(candidate)) {
      continue;  // Another writer renamed it between our open and our lock.
    } else if (file->size() == 0) {
      return Start(*std::move(file), candidate);
    } else if (absl::Status moved = MoveAside(candidate); !moved.ok()) {
      return moved;
    }
  }
  return absl::FailedPreconditionError("cannot write " + path + ": other writers keep taking it");
}

absl::StatusOr<RunWriter> RunWriter::Resume(const std::string& path, uint64_t run_id,
                                            uint32_t umask) {
  const std::string beside = WithInfix(path, absl::StrCat(absl::Hex(run_id)));
  std::vector<std::string> places = {path, beside};
  for (int number = 1; access(WithInfix(path, absl::StrCat(number)).c_str(), F_OK) == 0; ++number) {
    places.push_back(WithInfix(path, absl::StrCat(number)));
  }
  for (const std::string& place : places) {
    if (!StartsRun(place, run_id)) continue;
    absl::StatusOr<RunWriter> writer = Reopen(place, [](const RunIndex&) { return true; });
    if (writer.ok()) return writer;
  }
  for (const std::string& place : {path, beside}) {
    absl::StatusOr<File> file = File::Open(place, O_RDWR | O_CREAT | O_EXCL, umask);
    if (file.ok() && file->TryLock()) return Start(*std::move(file), place, run_id);
  }
  return absl::FailedPreconditionError("cannot go on with the run at " + path);
}

absl::StatusOr<RunWriter> RunWriter::Start(File file, const std::string& path, uint64_t run_id) {
  RunWriter writer(std::move(file), path, run_id != 0 ? run_id : RandomId());
  if (absl::Status status = writer.StartSegment(); !status.ok()) return status;
  return writer;
}

absl::StatusOr<RunWriter> RunWriter::Reopen(const std::string& path,
                                            const std::function<bool(const RunIndex&)>& wanted) {
  absl::StatusOr<File> file = File::Open(path, O_RDWR | O_NONBLOCK | O_NOCTTY);
  if (!file.ok()) return file.status();
  if (!file->IsRegular() || !file->TryLock()) return absl::FailedPreconditionError("it is in use");
  const absl::StatusOr<RunIndex> index = RunIndex::Build(*file);
  if (!index.ok()) return index.status();
  if (!wanted(*index)) return absl::FailedPreconditionError("it holds another run");
  // A chunk that a killed collector left half written was never acknowledged, and comes again.
  if (ftruncate(file->fd(), static_cast<off_t>(index->intact_end)) != 0) return SystemError(path);

  RunWriter writer(*std::move(file), path, index->run_id);
  writer.end_ = index->intact_end;
  for (const auto& [hash, offset] : index->code_offsets) writer.code_hashes_.insert(hash);
  for (const IndexedStream& stream : index->streams) {
    writer.last_sequences_[stream.id] = stream.last_sequence;
  }
  if (absl::Status status = writer.StartSegment(); !status.ok()) return status;
  return writer;
}

absl::Status RunWriter::Append(const v1::Batch& batch, StreamState& stream) {
  if (batch.sequence() == 0 || batch.sequence() > LastSequence(batch.stream())) {
    if (segment_bytes_ >= segment_limit_bytes_) {
      if (absl::Status status = StartSegment(); !status.ok()) return status;
    }
    for (const v1::Code& code : batch.code()) {
      if (absl::Status status = AppendCode(code); !status.ok()) return status;
    }
    std::string restated;
    if (stream.segment_ != segment_) {
      for (const v1::Batch& earlier : stream.restatement_.Batches()) restated += Frame(earlier);
    }
    const std::string frame = Frame(batch);
    if (absl::Status status = Write(restated + frame); !status.ok()) return status;
    stream.segment_ = segment_;
    segment_bytes_ += frame.size();
    if (batch.sequence() != 0) last_sequences_[batch.stream()] = batch.sequence();
  }
  stream.restatement_.Observe(batch);
  return absl::OkStatus();
}

absl::Status RunWriter::AppendCode(const v1::Code& code) {
  if (code_hashes_.contains(code.hash())) return absl::OkStatus();
  v1::Chunk chunk;
  *chunk.mutable_code() = code;
  absl::Status status = Write(FrameChunk(chunk));
  if (status.ok()) code_hashes_.insert(code.hash());
  return status;
}

uint64_t RunWriter::LastSequence(uint64_t stream) const {
  const auto last = last_sequences_.find(stream);
  return last == last_sequences_.end() ? 0 : last->second;
}

absl::Status RunWriter::StartSegment() {
  v1::Chunk chunk;
  chunk.mutable_segment()->set_format_version(kFormatVersion);
  chunk.mutable_segment()->set_run_id(run_id_);
  if (absl::Status status = Write(FrameChunk(chunk)); !status.ok()) return status;
  ++segment_;
  segment_bytes_ = 0;
  return absl::OkStatus();
}

absl::Status RunWriter::Write(const std::string& bytes) {
  if (file_.WriteAt(end_, bytes)) {
    end_ += bytes.size();
    return absl::OkStatus();
  }
  absl::Status status = SystemError("cannot write " + path_);
  // If this fails too, readers skip the part that was written.
  [[maybe_unused]] const int cut = ftruncate(file_.fd(), static_cast<off_t>(end_));
  return status;
}

}  // namespace brick
