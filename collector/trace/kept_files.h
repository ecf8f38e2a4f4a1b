// The files of a flight recorder that outlast its events. Each kind has its own share of their
// room:
//
//   kept-summary-N.pb        a quarter: figures by minute, the incidents, and marks of steps
//   kept-steps-N.pb          a quarter: a row for each step, which fills its room much sooner
//   kept-events-MS-US.pb     a half: the events around a step that began at MS, and lost US
#pragma once

#include <string>
#include <vector>

#include "collector/base/file.h"
#include "run.pb.h"

namespace brick {

class KeptFiles {
 public:
  static constexpr const char* kSummary = "summary";
  static constexpr const char* kSteps = "steps";
  static constexpr const char* kEvents = "events";

  // Those of each kind come oldest first.
  static std::vector<File> Open(const std::string& folder,
                                std::initializer_list<const char*> kinds = {kSummary, kSteps,
                                                                            kEvents});

  KeptFiles(std::string folder, uint64_t run_id, uint32_t umask, uint64_t bytes)
      : folder_(std::move(folder)), run_id_(run_id), umask_(umask), bytes_(bytes) {}

  // What is larger would push out most of its kind.
  uint64_t largest_history_bytes() const { return bytes_ / 8; }
  uint64_t excerpt_bytes() const { return bytes_ / 2; }

  // It deletes the oldest files of the kind, to make room.
  void Append(const v1::StoredHistory& history) const;

  // `bytes` is a whole file. To make room it deletes the excerpts that lost least time for their
  // age, unless this one is among those.
  void AddExcerpt(int64_t start_ns, int64_t excess_ns, const std::string& bytes) const;

 private:
  std::string folder_;
  uint64_t run_id_;
  uint32_t umask_;
  uint64_t bytes_;
};

}  // namespace brick
