// Summarises a flight recorder's files of events before they are forgotten, and copies out the
// events around anomalous steps.
//
//   finished files --a few at a time--> steps, incidents, History --> KeptFiles
//
// It has each file open from when it is finished, so the recorder deletes without waiting. Each
// pass also reads the file before its own, for the launches and the steps that reach across. It
// runs on a thread of low priority.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "collector/trace/run_files.h"

namespace brick {

class HistoryKeeper {
 public:
  // `code` is the recorder's file of code, opened again. It tells where the folder is now.
  HistoryKeeper(File code, uint64_t run_id, uint32_t umask, uint64_t kept_bytes);

  // Oldest first. Call it after the deletions that their end has led to.
  void Add(std::vector<File> finished);
  // It goes on only for as long as some deleted file is not summarised.
  void Close();
  bool is_done() const { return is_done_; }

 private:
  struct GivenUp : std::exception {};

  void Run(const std::stop_token& stop);
  bool HasDeletedFile() const { return !waiting_.empty() && !waiting_.front().HasName(); }
  void Keep(std::vector<File> files, const std::stop_token& stop);

  const File code_;
  const uint64_t run_id_;
  const uint32_t umask_;
  const uint64_t kept_bytes_;
  std::vector<RunPart> context_;  // The last files of the pass before.

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<File> waiting_;
  bool is_closed_ = false;
  std::atomic<bool> is_done_ = false;
  std::jthread worker_;
};

}  // namespace brick
