#pragma once

#include <absl/strings/string_view.h>
#include <sys/stat.h>

#include <cstdint>
#include <memory>
#include <string>

namespace brick::code {

// A regular file's bytes, read-only.
class MappedFile {
 public:
  // Null if it cannot be read, or is empty.
  static std::shared_ptr<const MappedFile> Open(const std::string& path);

  // From now on, what a mapped file has lost by being cut reads as zeros instead of ending the
  // process. That holds for libdw's mappings too.
  static void SurviveTruncation();

  MappedFile(std::string path, const struct stat& state, const void* memory);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  absl::string_view bytes() const { return bytes_; }
  int64_t modified_s() const { return state_.st_mtime; }
  // Pages that have been read count as this process's memory. They are read again when needed.
  void DropPages() const;
  // Its path still leads to it, and it has not changed.
  bool IsCurrent() const;
  // It has changed in place, so its bytes are no longer those that were loaded.
  bool WasOverwritten() const;

 private:
  std::string path_;
  struct stat state_;
  absl::string_view bytes_;
};

}  // namespace brick::code
