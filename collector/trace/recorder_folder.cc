#include "collector/trace/recorder_folder.h"

#include <absl/strings/str_format.h>
#include <absl/time/clock.h>
#include <fcntl.h>
#include <re2/re2.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <utility>

namespace brick {
namespace {

// A limit is spread over this many files, and one of them is what a deletion costs.
constexpr int64_t kFiles = 8;
// This part of the size is for what outlasts the events. With no size, that has the second.
constexpr uint64_t kKeptShare = 4;
constexpr uint64_t kKeptWithNoSizeBytes = 256 << 20;
// Where the disk has room, held files may take this much or the recorder's size, if that is more.
constexpr uint64_t kLeastHeldBytes = 64 << 20;
constexpr int64_t kMillisecondNs = 1'000'000;

int64_t NowMs() { return absl::ToUnixMillis(absl::Now()); }

}  // namespace

bool RecorderFolder::IsOne(const std::string& path) {
  return access(CodePath(path).c_str(), F_OK) == 0 && !RecorderFolder(path, {}, 0).files_.empty();
}

absl::StatusOr<std::vector<File>> RecorderFolder::OpenFiles(const std::string& folder) {
  const RecorderFolder listing(folder, {}, 0);
  std::vector<File> files;
  // Newest first, so that what the recorder deletes meanwhile leaves no hole.
  for (auto entry = listing.files_.rbegin(); entry != listing.files_.rend(); ++entry) {
    const std::string path = listing.PathOf(*entry);
    absl::StatusOr<File> file = File::Open(path, O_RDONLY | O_NONBLOCK);
    if (!file.ok() && access(path.c_str(), F_OK) == 0) return file.status();
    if (!file.ok()) break;
    files.push_back(*std::move(file));
  }
  std::ranges::reverse(files);
  absl::StatusOr<File> code = File::Open(CodePath(folder), O_RDONLY | O_NONBLOCK);
  if (!code.ok()) return code.status();
  files.push_back(*std::move(code));
  return files;
}

RecorderFolder::RecorderFolder(std::string path, Retention retention, uint32_t umask)
    : path_(std::move(path)),
      retention_(retention),
      kept_bytes_(retention.bytes > 0 ? retention.bytes / kKeptShare : kKeptWithNoSizeBytes),
      umask_(umask) {
  static const auto& name = *new RE2(R"(events-(\d{1,18})-(\d{1,15})\.pb)");
  std::error_code error;
  for (const auto& found : std::filesystem::directory_iterator(path_, error)) {
    Entry entry;
    struct stat file {};
    if (!RE2::FullMatch(found.path().filename().string(), name, &entry.number, &entry.start_ms) ||
        stat(PathOf(entry).c_str(), &file) != 0) {
      continue;
    }
    entry.written_ms = absl::ToUnixMillis(absl::TimeFromTimespec(file.st_mtim));
    entry.bytes = static_cast<uint64_t>(file.st_size);
    files_.push_back(entry);
  }
  std::ranges::sort(files_, {}, &Entry::number);
}

std::string RecorderFolder::PathOf(const Entry& entry) const {
  return absl::StrFormat("%s/events-%06d-%d.pb", path_, entry.number, entry.start_ms);
}

uint64_t RecorderFolder::EventBytes() const {
  uint64_t bytes = 0;
  for (const Entry& entry : files_) bytes += entry.bytes;
  return bytes;
}

void RecorderFolder::LimitToShareOfDisk(uint64_t bytes) {
  if (retention_.bytes == 0) {
    // The rest holds half as much again in deleted files, and one file that is being deleted.
    retention_.bytes = bytes / 5 * 3;
    kept_bytes_ = std::min(kept_bytes_, retention_.bytes / kKeptShare);
  }
  room_beside_bytes_ = bytes - std::min(bytes, retention_.bytes + retention_.bytes / kFiles);
}

uint64_t RecorderFolder::most_held_bytes() const {
  return std::min(std::max(kLeastHeldBytes, kKeptShare * kept_bytes_),
                  std::max(room_beside_bytes_, retention_.bytes / 2));
}

bool RecorderFolder::NeedsNewFile(uint64_t event_bytes) const {
  return files_.empty() ||
         (retention_.bytes > 0 && event_bytes > (retention_.bytes - kept_bytes_) / kFiles) ||
         (retention_.ns > 0 && event_bytes > 0 &&
          NowMs() - files_.back().start_ms > retention_.ns / kMillisecondNs / kFiles);
}

absl::StatusOr<File> RecorderFolder::StartFile() {
  const Entry entry{files_.empty() ? 0 : newest_number() + 1, NowMs(), NowMs()};
  absl::StatusOr<File> file = File::Open(PathOf(entry), O_RDWR | O_CREAT | O_EXCL, umask_);
  if (file.ok()) files_.push_back(entry);
  return file;
}

bool RecorderFolder::HasRoomForCode(uint64_t code_bytes) const {
  return retention_.bytes == 0 || code_bytes <= (retention_.bytes - kept_bytes_) / 2;
}

void RecorderFolder::Trim(uint64_t newest_bytes, uint64_t code_bytes) {
  const int64_t now_ms = NowMs();
  files_.back().bytes = newest_bytes;
  files_.back().written_ms = now_ms;
  uint64_t bytes = code_bytes + kept_bytes_ + EventBytes();
  for (; files_.size() > 1; files_.pop_front()) {
    const Entry& oldest = files_.front();
    const bool is_too_large = retention_.bytes > 0 && bytes > retention_.bytes;
    const bool is_too_old =
        retention_.ns > 0 && now_ms - oldest.written_ms > retention_.ns / kMillisecondNs;
    if (!is_too_large && !is_too_old) break;
    unlink(PathOf(oldest).c_str());
    bytes -= oldest.bytes;
  }
}

}  // namespace brick
