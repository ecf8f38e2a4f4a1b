// An owned file descriptor, with reads and writes that are never partial by accident.
#pragma once

#include <absl/status/statusor.h>
#include <absl/strings/string_view.h>

#include <cstdint>
#include <string>
#include <utility>

namespace brick {

// "WHAT: No such file or directory", from errno. The code is ResourceExhausted for a lack of room,
// and Unavailable for an error that may pass.
absl::Status SystemError(absl::string_view what);

class File {
 public:
  static absl::StatusOr<File> Open(const std::string& path, int flags, uint32_t umask = 0);
  // Has no name, and disappears when closed.
  static absl::StatusOr<File> Temporary();

  File() = default;
  explicit File(int fd) : fd_(fd) {}
  File(File&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  File& operator=(File&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~File();

  int fd() const { return fd_; }
  uint64_t size() const;
  bool IsRegular() const;
  bool HasName() const;
  bool IsAt(const std::string& path) const;
  // Where it is now. Empty if it has no name.
  std::string Path() const;

  // Shorter only where the file ends or cannot be read.
  std::string ReadAt(uint64_t offset, size_t size) const;
  // Returns false, with errno set, on failure.
  bool WriteAt(uint64_t offset, absl::string_view bytes) const;

  // Takes the writer's lock. Returns false if another has it.
  bool TryLock() const;
  void Unlock() const;
  // Whether another has it. Asking keeps nobody from taking it.
  bool HasWriter() const;

 private:
  int fd_ = -1;
};

}  // namespace brick
