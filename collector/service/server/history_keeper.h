// Summarises a flight recorder's files of events before they are forgotten, and copies out the
// events around anomalous steps.
//
//   finished files --a few at a time--> steps, incidents, History --> KeptFiles
//
// The keeper has each file open from when it is finished, so the recorder deletes without waiting.
// Each pass also reads the file before its own, for the launches and the steps that reach across.
// The keeper's thread has a low priority. When it falls behind, it gives up the oldest deleted
// files rather than hold more of the disk than the recorder allows.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "collector/trace/recorder_folder.h"
#include "collector/trace/run_files.h"

namespace brick {

class HistoryKeeper {
 public:
  // `code` is the recorder's file of code, opened again. It tells where the folder is now.
  HistoryKeeper(File code, uint64_t run_id, const RecorderFolder& folder);

  // Oldest first. Call it after the deletions that their end has led to.
  void Add(std::vector<File> finished);
  // It goes on only for as long as the next pass needs a deleted file.
  void Close();
  bool is_done() const { return is_done_; }

 private:
  struct GivenUp : std::exception {};

  void Run(const std::stop_token& stop);
  bool HasDeletedFile() const { return !waiting_.empty() && !waiting_.front().HasName(); }
  // True if the recorder has deleted a waiting file, or the earlier file with the launches of the
  // waiting files' first work. Only the keeper still has a deleted file open, so it must summarise.
  bool OwesAPass() const;
  // Adds to `in_use_` as many waiting files as may be held, and at least one.
  void TakeWaitingFiles();
  // Returns how many of the last files in use the next pass needs too.
  ptrdiff_t Keep(const std::stop_token& stop);

  const File code_;
  const uint64_t run_id_;
  const uint32_t umask_;
  const uint64_t kept_bytes_;
  const uint64_t most_held_bytes_;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  // The files of this pass, after the last of the pass before. Only the worker changes the list.
  std::vector<RunPart> in_use_;
  std::deque<File> waiting_;
  bool is_closed_ = false;
  std::atomic<bool> is_done_ = false;
  std::jthread worker_;
};

}  // namespace brick
