// Appends batches to a run: a file, or with a retention a flight recorder's folder.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/status/statusor.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "collector/base/file.h"
#include "collector/trace/disk_budget.h"
#include "collector/trace/model/restatement.h"
#include "collector/trace/recorder_folder.h"
#include "collector/trace/run_index.h"

namespace brick {

class RunWriter {
 public:
  // Kept by whoever appends a stream, for as long as it does.
  class StreamState {
    friend class RunWriter;
    Restatement restatement_;
    uint64_t segment_ = 0;  // The last that the stream was written to.
    std::vector<v1::Code> skipped_code_;
    size_t skipped_code_bytes_ = 0;
  };

  // Starts a run at `path`, which stays locked. An older file there is renamed to NAME.N.EXT. If
  // another writer has that file, this run goes to NAME.`writer_name`.EXT instead.
  static absl::StatusOr<RunWriter> Create(const std::string& path, const std::string& writer_name,
                                          uint32_t umask = 0, Retention retention = {});
  // Goes on with the run at `path`, if it is the wanted one and nobody is writing it. It must be
  // a folder if there is a retention, and else a file.
  static absl::StatusOr<RunWriter> Reopen(const std::string& path,
                                          const std::function<bool(const RunIndex&)>& wanted,
                                          uint32_t umask = 0077, Retention retention = {});
  // Goes on with a run that was at `path`, there or under the name that it was renamed to. If it is
  // gone, it starts again: at `path` if that is free, and else beside it.
  static absl::StatusOr<RunWriter> Resume(const std::string& path, uint64_t run_id, uint32_t umask,
                                          Retention retention = {});
  // Starts a run in an empty file. With no id, it gets a new one.
  static absl::StatusOr<RunWriter> Start(File file, const std::string& path, uint64_t run_id = 0);

  // From now on the run stays within a DiskBudget. A flight recorder does so by deleting its start.
  void LimitToItsShareOfTheDisk();
  // What to tell the user if it is about to stop growing. Else empty.
  std::string Notice() const;

  // A batch or code that is already in the file is skipped. After a failure the file is whole.
  absl::Status Append(const v1::Batch& batch, StreamState& stream);

  // For a batch that is not appended. What it defines is restated before the stream's next, and
  // its code follows that.
  void Skip(const v1::Batch& batch, StreamState& stream);
  // Appends a batch with no events, and restates nothing for it.
  absl::Status AppendAlone(const v1::Batch& batch);
  bool HasRoom(size_t bytes);
  // Writes the end mark, unless a stream's last batch could not be written. Append nothing after
  // it.
  absl::Status Close();

  uint64_t LastSequence(uint64_t stream) const;
  v1::Unstored UnstoredOf(uint64_t stream) const;
  // What was in the run when it was reopened.
  std::vector<v1::Code> ReadEarlierCode() const;
  uint64_t run_id() const { return run_id_; }
  const std::string& path() const { return path_; }
  // False once the file has been moved or deleted.
  bool IsAtItsPath() const {
    return folder_ ? code_.file.IsAt(RecorderFolder::CodePath(path_)) : events_.file.IsAt(path_);
  }
  bool IsDeleted() const { return !(folder_ ? code_ : events_).file.HasName(); }
  // These two are for a reader that follows it. A flight recorder has no one file, and gives zero.
  uint64_t file_end() const { return folder_ ? 0 : events_.end; }
  absl::StatusOr<File> OpenFileAgain() const;  // The one that is locked.

  const std::optional<RecorderFolder>& folder() const { return folder_; }
  // The files of events that a flight recorder has finished since the last call, oldest first.
  std::vector<File> TakeFinishedFiles() { return std::exchange(finished_, {}); }
  File TakeFile() && { return std::move(events_.file); }

  // For tests: segments are large.
  void set_segment_bytes(uint64_t bytes) { segment_limit_bytes_ = bytes; }

 private:
  struct Output {
    File file;
    uint64_t end = 0;
  };

  // `locked` is the run's file, or a recorder's file of code.
  RunWriter(File locked, std::string path, uint64_t run_id, uint32_t umask, Retention retention);
  absl::Status Begin();
  absl::Status AppendNew(const v1::Batch& batch, StreamState& stream);
  absl::Status StartFile();
  absl::Status StartSegment();
  absl::Status WriteSegment(Output& output);
  absl::Status AppendCode(const v1::Code& code);
  void NoteAppended(const v1::Batch& batch);
  absl::Status WriteLeavingSpare(Output& output, const std::string& bytes);
  absl::Status Write(Output& output, const std::string& bytes);
  void OpenAgain(Output& output);

  std::optional<RecorderFolder> folder_;
  DiskBudget budget_;
  Output events_;
  Output code_;  // Only in a folder.
  std::vector<File> finished_;
  std::string path_;
  uint64_t run_id_;
  uint64_t segment_ = 0;
  // These two leave out what was restated.
  uint64_t segment_bytes_ = 0;
  uint64_t file_bytes_ = 0;
  uint64_t segment_limit_bytes_ = 16 << 20;
  absl::flat_hash_map<uint64_t, uint64_t> last_sequences_;
  absl::flat_hash_map<uint64_t, v1::Unstored> unstored_;
  absl::flat_hash_set<uint64_t> failed_streams_;  // Whose last batch is not in the run.
  absl::flat_hash_set<std::string> code_hashes_;
  std::vector<uint64_t> earlier_code_;  // Offsets.
};

}  // namespace brick
