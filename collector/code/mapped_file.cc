#include "collector/code/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <utility>

namespace brick::code {
namespace {

bool Differ(const struct stat& a, const struct stat& b) {
  return a.st_size != b.st_size || a.st_mtim.tv_sec != b.st_mtim.tv_sec ||
         a.st_mtim.tv_nsec != b.st_mtim.tv_nsec;
}

}  // namespace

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
  return std::make_shared<MappedFile>(path, file, memory);
}

MappedFile::MappedFile(std::string path, const struct stat& state, const void* memory)
    : path_(std::move(path)),
      state_(state),
      bytes_(static_cast<const char*>(memory), static_cast<size_t>(state.st_size)) {}

void MappedFile::DropPages() const {
  madvise(const_cast<char*>(bytes_.data()), bytes_.size(), MADV_DONTNEED);
}

bool MappedFile::IsCurrent() const {
  struct stat now {};
  return stat(path_.c_str(), &now) == 0 && now.st_ino == state_.st_ino && !Differ(now, state_);
}

bool MappedFile::WasOverwritten() const {
  struct stat now {};
  return stat(path_.c_str(), &now) == 0 && now.st_ino == state_.st_ino && Differ(now, state_);
}

void MappedFile::SurviveTruncation() {
  struct sigaction action {};
  action.sa_flags = SA_SIGINFO;
  action.sa_sigaction = [](int /*number*/, siginfo_t* fault, void* /*context*/) {
    const auto page_bytes = static_cast<size_t>(getpagesize());
    char* page = static_cast<char*>(fault->si_addr) -
                 reinterpret_cast<uintptr_t>(fault->si_addr) % page_bytes;
    if (fault->si_code != BUS_ADRERR ||
        mmap(page, page_bytes, PROT_READ | PROT_WRITE, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1,
             0) == MAP_FAILED) {
      std::signal(SIGBUS, SIG_DFL);
    }
  };
  sigaction(SIGBUS, &action, nullptr);
}

MappedFile::~MappedFile() { munmap(const_cast<char*>(bytes_.data()), bytes_.size()); }

}  // namespace brick::code
