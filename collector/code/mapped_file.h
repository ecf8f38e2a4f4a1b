#pragma once

#include <absl/strings/string_view.h>

#include <cstdint>
#include <memory>
#include <string>

namespace brick::code {

// A regular file's bytes, read-only.
class MappedFile {
 public:
  // Null if it cannot be read, or is empty.
  static std::shared_ptr<const MappedFile> Open(const std::string& path);

  MappedFile(absl::string_view bytes, int64_t modified_s)
      : bytes_(bytes), modified_s_(modified_s) {}
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  absl::string_view bytes() const { return bytes_; }
  int64_t modified_s() const { return modified_s_; }

 private:
  absl::string_view bytes_;
  int64_t modified_s_;
};

}  // namespace brick::code
