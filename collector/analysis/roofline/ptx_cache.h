// Keeps what was learned from PTX between analyses, and evaluates on a thread of its own.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/functional/function_ref.h>

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "collector/analysis/roofline/launch_requests.h"
#include "collector/code/ptx/evaluate.h"

namespace brick {

// Any thread may call it. Each table is emptied when it is full.
class PtxCache {
 public:
  // The evaluated launches of one kernel with one grid and block.
  struct Usual {
    ptx::Counts mean;
    double mean_ns = 0;
    bool varies = false;
  };

  // A failure to find the code is not kept, since it may still come.
  absl::StatusOr<ptx::Kernel> Code(const std::string& hash,
                                   absl::FunctionRef<absl::StatusOr<ptx::Kernel>()> load);
  // If they are not known, it starts to evaluate them.
  std::optional<ptx::Counts> Counts(const std::string& key, const ptx::Kernel& code,
                                    const ptx::KernelLaunch& launch);
  // `count` runs on the caller's thread. A failure is not kept.
  std::optional<LaunchRequests> Requests(const std::string& key,
                                         absl::FunctionRef<std::optional<LaunchRequests>()> count);
  // Keeps `usual` if it is set, and else fills it.
  void Share(const std::string& family, std::optional<Usual>& usual);

  // How often Counts has had no answer.
  uint64_t misses() const { return misses_; }
  // Returns whether all that was asked for has been evaluated.
  bool WaitUntilIdle(std::chrono::milliseconds timeout);

 private:
  struct Job {
    std::string key;
    ptx::Kernel code;
    ptx::KernelLaunch launch;
  };

  void Work(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any changed_;
  absl::flat_hash_map<std::string, absl::StatusOr<ptx::Kernel>> code_;
  absl::flat_hash_map<std::string, std::optional<ptx::Counts>> counts_;  // Absent while queued.
  absl::flat_hash_map<std::string, Usual> families_;
  absl::flat_hash_map<std::string, LaunchRequests> requests_;
  std::deque<Job> queue_;  // The first is being evaluated.
  std::atomic<uint64_t> misses_ = 0;
  std::jthread worker_;  // Started by the first job.
};

}  // namespace brick
