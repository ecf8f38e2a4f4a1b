#include "collector/base/file.h"

#include <absl/strings/str_cat.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>

namespace brick {
namespace {

struct stat Stat(int fd) {
  struct stat status {};
  fstat(fd, &status);
  return status;
}

// An flock cannot be tested without taking it, so a lock on one byte goes with it.
struct flock WritersByte(int16_t type) {
  struct flock range {};
  range.l_type = type;
  range.l_start = 8;  // The stored summaries use those before it, and some far beyond.
  range.l_len = 1;
  return range;
}

}  // namespace

absl::Status SystemError(absl::string_view what) {
  using enum absl::StatusCode;
  const bool lacks_room = errno == ENOSPC || errno == EDQUOT || errno == EFBIG;
  // What a network file system answers while its server is away.
  const bool may_pass = errno == ESTALE || errno == EIO || errno == ETIMEDOUT || errno == EAGAIN ||
                        errno == ENOTCONN || errno == ESHUTDOWN;
  return {lacks_room ? kResourceExhausted
          : may_pass ? kUnavailable
                     : kFailedPrecondition,
          absl::StrCat(what, ": ", std::strerror(errno))};
}

absl::StatusOr<File> File::Open(const std::string& path, int flags, uint32_t umask) {
  const int fd = open(path.c_str(), flags | O_CLOEXEC, 0666 & ~umask);
  if (fd >= 0) return File(fd);
  return SystemError(((flags & O_ACCMODE) == O_RDONLY ? "cannot read " : "cannot write ") + path);
}

absl::StatusOr<File> File::Temporary() {
  const char* folder = std::getenv("TMPDIR");
  int fd = open(folder != nullptr ? folder : "/tmp", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
  if (fd < 0) fd = memfd_create("brick", MFD_CLOEXEC);
  if (fd < 0) return SystemError("cannot create a temporary file");
  return File(fd);
}

File::~File() {
  if (fd_ >= 0) close(fd_);
}

uint64_t File::size() const { return static_cast<uint64_t>(Stat(fd_).st_size); }

bool File::IsRegular() const { return S_ISREG(Stat(fd_).st_mode); }

bool File::HasName() const { return Stat(fd_).st_nlink > 0; }

bool File::IsAt(const std::string& path) const {
  const struct stat own = Stat(fd_);
  struct stat named {};
  return stat(path.c_str(), &named) == 0 && named.st_dev == own.st_dev &&
         named.st_ino == own.st_ino;
}

std::string File::Path() const {
  std::error_code error;
  const std::string path =
      std::filesystem::read_symlink(absl::StrCat("/proc/self/fd/", fd_), error);
  return IsAt(path) ? path : "";
}

std::string File::ReadAt(uint64_t offset, size_t size) const {
  std::string bytes(size, '\0');
  size_t done = 0;
  while (done < size) {
    const ssize_t got = pread(fd_, &bytes[done], size - done, static_cast<off_t>(offset + done));
    if (got < 0 && errno == EINTR) continue;
    if (got <= 0) break;
    done += static_cast<size_t>(got);
  }
  bytes.resize(done);
  return bytes;
}

bool File::WriteAt(uint64_t offset, absl::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t put = pwrite(fd_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (put < 0 && errno == EINTR) continue;
    if (put < 0) return false;
    offset += static_cast<uint64_t>(put);
    bytes.remove_prefix(static_cast<size_t>(put));
  }
  return true;
}

void File::Unlock() const {
  struct flock range = WritersByte(F_UNLCK);
  fcntl(fd_, F_OFD_SETLK, &range);
  flock(fd_, LOCK_UN);
}

// Some cluster file systems have no locks. There, the file is taken to be free.
bool File::TryLock() const {
  if (flock(fd_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) return false;
  struct flock range = WritersByte(F_RDLCK);
  fcntl(fd_, F_OFD_SETLK, &range);
  return true;
}

bool File::HasWriter() const {
  struct flock range = WritersByte(F_WRLCK);
  return fcntl(fd_, F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK;
}

}  // namespace brick
