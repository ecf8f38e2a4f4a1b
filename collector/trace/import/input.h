// A file's bytes, gunzipped if need be, read once from start to end.
#pragma once

#include <absl/status/statusor.h>
#include <absl/strings/string_view.h>

#include <memory>
#include <string>
#include <vector>

#include "collector/base/file.h"
#include "collector/base/progress.h"

struct gzFile_s;  // NOLINT(readability-identifier-naming): zlib's.

namespace brick {

// Whether a packed file has given far more than any trace does, and what to say of that.
bool IsBomb(uint64_t packed_bytes, uint64_t unpacked_bytes);
std::string BombError();

class Input {
 public:
  // Reads through a copy of the file's descriptor.
  static absl::StatusOr<Input> Open(const File& file, OnProgress on_progress = {});

  // What has been read ahead: at first, the start of the content. Empty at the end.
  absl::string_view buffered() const { return {next_, static_cast<size_t>(end_ - next_)}; }
  void Skip(size_t bytes) {
    next_ += bytes;
    if (next_ == end_) Refill();
  }

  bool is_compressed() const { return is_compressed_; }
  // Why the content ended early. Empty if it did not.
  std::string error() const { return error_; }
  // It was cut short, as it unpacks to far more than any trace does.
  bool is_bomb() const { return is_bomb_; }

  size_t Tell() const { return passed_bytes_ + static_cast<size_t>(next_ - buffer_.data()); }

 private:
  Input(gzFile_s* stream, uint64_t file_bytes, OnProgress on_progress);
  void Refill();

  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> stream_;
  std::vector<char> buffer_;
  const char* next_ = buffer_.data();
  const char* end_ = next_;
  std::string error_;
  bool is_bomb_ = false;
  size_t passed_bytes_ = 0;
  uint64_t file_bytes_;  // 0 for a pipe.
  bool is_compressed_;
  OnProgress on_progress_;
};

}  // namespace brick
