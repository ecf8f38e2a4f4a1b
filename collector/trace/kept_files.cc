#include "collector/trace/kept_files.h"

#include <absl/strings/str_format.h>
#include <absl/time/clock.h>
#include <fcntl.h>
#include <re2/re2.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "collector/trace/chunks.h"
#include "collector/trace/model/versions.h"

namespace brick {
namespace {

constexpr uint64_t kFilesOfAKind = 4;
constexpr size_t kMostExcerpts = 100;  // A reader has them all open.

struct KeptFile {
  std::string path;
  uint64_t number = 0;  // An excerpt's is its time in milliseconds.
  uint64_t excess_us = 0;
  uint64_t bytes = 0;
};

std::vector<KeptFile> ListKept(const std::string& folder, const std::string& kind) {
  const RE2 name("kept-" + kind + R"(-(\d{1,18})(?:-(\d{1,18}))?\.pb)");
  std::vector<KeptFile> files;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    KeptFile file{entry.path()};
    std::string excess;
    if (!RE2::FullMatch(entry.path().filename().string(), name, &file.number, &excess)) continue;
    file.excess_us = excess.empty() ? 0 : std::stoull(excess);
    file.bytes = entry.file_size(error);
    if (!error) files.push_back(std::move(file));
  }
  std::ranges::sort(files, {},
                    [](const KeptFile& file) { return std::tie(file.number, file.path); });
  return files;
}

uint64_t BytesOfAll(const std::vector<KeptFile>& files) {
  uint64_t bytes = 0;
  for (const KeptFile& file : files) bytes += file.bytes;
  return bytes;
}

}  // namespace

std::vector<File> KeptFiles::Open(const std::string& folder,
                                  std::initializer_list<const char*> kinds) {
  std::vector<File> files;
  for (const char* kind : kinds) {
    for (const KeptFile& kept : ListKept(folder, kind)) {
      if (absl::StatusOr<File> file = File::Open(kept.path, O_RDONLY | O_NONBLOCK); file.ok())
        files.push_back(*std::move(file));
    }
  }
  return files;
}

void KeptFiles::Append(const v1::StoredHistory& history) const {
  const std::string kind = history.is_steps() ? kSteps : kSummary;
  const uint64_t room = bytes_ / 4;
  v1::Chunk chunk;
  *chunk.mutable_history() = history;
  std::string bytes = FrameChunk(chunk);
  std::vector<KeptFile> files = ListKept(folder_, kind);
  if (files.empty() || files.back().bytes + bytes.size() > room / kFilesOfAKind) {
    const uint64_t number = files.empty() ? 0 : files.back().number + 1;
    files.push_back({absl::StrFormat("%s/kept-%s-%06d.pb", folder_, kind, number), number});
    chunk.mutable_segment()->set_format_version(kFormatVersion);
    chunk.mutable_segment()->set_run_id(run_id_);
    bytes = FrameChunk(chunk) + bytes;
  }
  // The new bytes come first, since only they have the latest marks.
  const absl::StatusOr<File> file = File::Open(files.back().path, O_RDWR | O_CREAT, umask_);
  if (!file.ok()) return;
  if (!file->WriteAt(files.back().bytes, bytes)) {
    files.back().bytes == 0
        ? void(unlink(files.back().path.c_str()))
        : void(std::ignore = ftruncate(file->fd(), static_cast<off_t>(files.back().bytes)));
    return;
  }
  for (files.back().bytes += bytes.size(); files.size() > 1 && BytesOfAll(files) > room;
       files.erase(files.begin()))
    unlink(files.front().path.c_str());
}

void KeptFiles::AddExcerpt(int64_t start_ns, int64_t excess_ns, const std::string& bytes) const {
  constexpr double kRecentMs = 60'000;  // What is younger than this counts as equally young.
  const auto start_ms = static_cast<uint64_t>(std::max<int64_t>(0, start_ns / 1'000'000));
  const auto excess_us = static_cast<uint64_t>(std::abs(excess_ns / 1000));
  const KeptFile added{absl::StrFormat("%s/kept-events-%d-%d.pb", folder_, start_ms, excess_us),
                       start_ms, excess_us, bytes.size()};
  std::vector<KeptFile> files = ListKept(folder_, kEvents);
  files.push_back(added);
  const auto now_ms = static_cast<double>(absl::ToUnixMillis(absl::Now()));
  std::ranges::stable_sort(files, std::greater(), [&](const KeptFile& file) {
    return static_cast<double>(file.excess_us) /
           std::max(kRecentMs, now_ms - static_cast<double>(file.number));
  });
  std::vector<std::string> pushed_out;
  for (; files.size() > kMostExcerpts || BytesOfAll(files) > excerpt_bytes(); files.pop_back()) {
    if (files.back().path == added.path) return;
    pushed_out.push_back(files.back().path);
  }
  for (const std::string& path : pushed_out) unlink(path.c_str());
  const std::string draft = folder_ + "/.draft";
  const absl::StatusOr<File> file = File::Open(draft, O_RDWR | O_CREAT | O_TRUNC, umask_);
  if (!file.ok() || !file->WriteAt(0, bytes) || rename(draft.c_str(), added.path.c_str()) != 0)
    unlink(draft.c_str());
}

}  // namespace brick
