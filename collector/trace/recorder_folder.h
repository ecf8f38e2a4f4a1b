// A flight recorder's folder: numbered files of events, of which the oldest are deleted, and one
// file of code. Each is a valid run by itself. kept_files.h has what outlasts the events.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "collector/base/file.h"

namespace brick {

// Zero is no limit. With neither limit, a run is one file.
struct Retention {
  bool is_set() const { return ns > 0 || bytes > 0; }

  int64_t ns = 0;
  uint64_t bytes = 0;
};

class RecorderFolder {
 public:
  // Whether a flight recorder has files of this name.
  static bool NamesAPart(const std::string& file_name) {
    return file_name == "code.pb" ||
           ((file_name.starts_with("events-") || file_name.starts_with("kept-")) &&
            file_name.ends_with(".pb"));
  }
  // Its writer locks this file.
  static std::string CodePath(const std::string& folder) { return folder + "/code.pb"; }
  static bool IsOne(const std::string& path);
  // The files of events, oldest first, and then that of the code. They stay readable if deleted.
  static absl::StatusOr<std::vector<File>> OpenFiles(const std::string& folder);

  // Takes over the files that are there.
  RecorderFolder(std::string path, Retention retention, uint32_t umask);

  void MoveTo(std::string path) { path_ = std::move(path); }
  uint64_t EventBytes() const;
  // With no limit on its size, the folder and its held files take at most `bytes` together.
  void LimitToShareOfDisk(uint64_t bytes);

  // Whether the newest file has had its share of the limits, or there is none.
  bool NeedsNewFile(uint64_t event_bytes) const;
  absl::StatusOr<File> StartFile();
  // Empty if there is none.
  std::string NewestPath() const { return files_.empty() ? "" : PathOf(files_.back()); }
  uint64_t newest_number() const { return files_.empty() ? 0 : files_.back().number; }

  // The part of the size that is left free for KeptFiles.
  uint64_t kept_bytes() const { return kept_bytes_; }
  // A deleted file takes space for as long as it is open. Such files may take this much.
  uint64_t most_held_bytes() const;
  uint32_t umask() const { return umask_; }

  bool HasRoomForCode(uint64_t code_bytes) const;
  // After each write. The newest file is never deleted.
  void Trim(uint64_t newest_bytes, uint64_t code_bytes);

 private:
  struct Entry {
    uint64_t number = 0;
    int64_t start_ms = 0;  // Since the epoch.
    int64_t written_ms = 0;
    uint64_t bytes = 0;
  };

  std::string PathOf(const Entry& entry) const;

  std::string path_;
  Retention retention_;
  uint64_t kept_bytes_;
  uint64_t room_beside_bytes_ = UINT64_MAX;  // What the size leaves of the run's share of the disk.
  uint32_t umask_;
  std::deque<Entry> files_;
};

}  // namespace brick
