#include "collector/code/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

namespace brick::code {

std::shared_ptr<const MappedFile> MappedFile::Open(const std::string& path) {
  struct stat file {};
  // Opening a device can have effects, and debug information may name any path.
  if (stat(path.c_str(), &file) != 0 || !S_ISREG(file.st_mode)) return nullptr;
  const int fd = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (fd < 0) return nullptr;
  const auto size = static_cast<size_t>(file.st_size);
  const void* memory = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, fd, 0);
  close(fd);
  if (memory == MAP_FAILED) return nullptr;
  return std::make_shared<MappedFile>(absl::string_view(static_cast<const char*>(memory), size),
                                      file.st_mtime);
}

MappedFile::~MappedFile() { munmap(const_cast<char*>(bytes_.data()), bytes_.size()); }

}  // namespace brick::code
