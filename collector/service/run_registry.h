// Decides which run each process joins, and when a run closes.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/status/statusor.h>

#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "collector.pb.h"
#include "collector/trace/run_writer.h"

namespace brick {

class RunRegistry {
 private:
  struct Run;

 public:
  using Clock = std::chrono::steady_clock;

  struct Request {
    std::string output;       // Empty to store nothing.
    std::string writer_name;  // "HOST.PID", for when another collector has the file.
    bool is_process = true;   // Else it only holds the run open.
    std::chrono::nanoseconds age{0};
    v1::RunLocation resume = {};
  };

  // One client's place in a run. The run closes when its last member is destroyed.
  class Member {
   public:
    Member(RunRegistry& registry, std::shared_ptr<Run> run, bool is_process);
    ~Member();
    Member(const Member&) = delete;
    Member& operator=(const Member&) = delete;

    v1::RunLocation location() const;
    uint64_t LastSequence(uint64_t stream) const;
    absl::Status Append(const v1::Batch& batch);
    void WaitForProcesses(Clock::duration timeout) const;

   private:
    RunRegistry& registry_;
    std::shared_ptr<Run> run_;  // Null if nothing is stored.
    bool is_process_;
    RunWriter::StreamState stream_;
  };

  // With a directory, only an output's last part is used, and every file goes there.
  explicit RunRegistry(std::optional<std::string> directory) : directory_(std::move(directory)) {}

  absl::StatusOr<std::unique_ptr<Member>> Join(const Request& request);

  // Zero while there are members.
  Clock::duration IdleTime();

 private:
  struct Closed {
    v1::RunLocation location;
    Clock::time_point time;
  };

  absl::StatusOr<std::string> Resolve(const std::string& output) const;
  absl::StatusOr<std::shared_ptr<Run>> FindOrOpen(const Request& request);
  absl::StatusOr<RunWriter> Reopen(const v1::RunLocation& location) const;
  void Leave(const std::shared_ptr<Run>& run, bool is_process);

  const std::optional<std::string> directory_;
  std::mutex mutex_;
  std::condition_variable left_;
  // Both by the path that was asked for.
  absl::flat_hash_map<std::string, std::shared_ptr<Run>> open_;
  absl::flat_hash_map<std::string, Closed> closed_;
  size_t members_ = 0;
  Clock::time_point last_leave_ = Clock::now();
};

}  // namespace brick
