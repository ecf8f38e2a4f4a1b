// Gathers the files of one job, which may be more than a process can have open.
#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <string>
#include <vector>

#include "collector/trace/run_reader.h"

namespace brick {

// One run file's bytes.
class RunPart {
 public:
  RunPart() = default;
  // All that the file has now. It stays open.
  explicit RunPart(File file)
      : file_(std::make_shared<File>(std::move(file))), extent_{0, file_->size()} {}

  // Null if the file is gone.
  std::shared_ptr<const File> Open() const;
  Extent extent() const { return extent_; }

 private:
  friend class FilePool;

  std::shared_ptr<const File> file_;  // If null, it is opened for each read.
  std::string path_;
  Extent extent_;
};

// Keeps the first files open, so that they stay readable if deleted. Later ones are known by their
// names, and those with no name are copied into one temporary file.
class FilePool {
 public:
  FilePool();
  // A writer may be appending. What it adds from now on is left for a later reader.
  absl::StatusOr<RunPart> Keep(File file);

 private:
  size_t room_;
  std::shared_ptr<const File> copies_;
};

class RunFiles {
 public:
  // What becomes of a file's stored summary, which is of that file alone. A checked one is used
  // once all chunks have been found intact. With a trusted one, those of a large file are not read.
  // With a blind one, no file's are.
  enum Stored { kIgnored, kChecked, kTrusted, kBlind };

  explicit RunFiles(Stored use) : use_(use) {}

  // An input is a file, or the files of a flight recorder with that of its code last.
  absl::Status Add(const std::vector<RunPart>& parts, std::string name);
  void LeaveOut(uint64_t stream) { indexer_.LeaveOut(stream); }
  RunReader Finish(std::vector<LeftOutInput> left_out = {}, bool is_folder = false) &&;

 private:
  struct StoredIndex {
    RunIndex index;
    size_t file;
    size_t input;
  };
  struct KeptExcerpt {
    v1::Excerpt description;
    std::vector<RunPart> parts;  // It, and its recorder's file of code.
    size_t input;
  };

  // Returns whether the file needs no indexing.
  bool AddStored(const RunPart& part, const File& file);

  RunIndexer indexer_;
  const Stored use_;
  bool reads_recorders_ = true;  // Else its inputs are excerpts.
  std::vector<StoredIndex> stored_;
  std::vector<KeptExcerpt> excerpts_;
  std::vector<RunPart> parts_;
  std::vector<std::string> names_;
};

}  // namespace brick
