// Decides which run each process joins, and when a run closes.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/status/statusor.h>

#include <chrono>
#include <condition_variable>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <string>

#include "collector.pb.h"
#include "collector/service/server/history_keeper.h"
#include "collector/service/server/stream_writer.h"
#include "collector/service/server/summary_writer.h"
#include "collector/trace/run_writer.h"

namespace brick {

class RunRegistry {
 private:
  struct Run;

 public:
  using Clock = std::chrono::steady_clock;

  struct Options {
    // With one, only an output's last part is used, and every run goes there.
    std::optional<std::string> directory = {};
    v1::Keep keep = {};  // If it has a limit, it replaces each request's.
    // A daemon's flight recorder goes on in its folder, so that a crash loop cannot fill the disk.
    bool is_daemon = false;
  };

  struct Request {
    std::string output;       // Empty to store nothing.
    std::string writer_name;  // "HOST.PID", for when another collector has the file.
    uint32_t umask = 0;
    bool by_name = false;  // Join the run at `output`, however old it is.
    v1::Keep keep = {};
    bool is_process = true;  // Else it only holds the run open.
    int64_t start_ns = 0;
    int64_t ended_ns = 0;  // Zero while it runs.
    v1::RunLocation resume = {};
  };

  // One client's place in a run. The run closes when its last member is destroyed.
  class Member {
   public:
    Member(RunRegistry& registry, std::shared_ptr<Run> run, Request request);
    ~Member();
    Member(const Member&) = delete;
    Member& operator=(const Member&) = delete;

    v1::RunLocation location() const;
    uint64_t LastSequence(uint64_t stream) const;
    std::vector<v1::Code> ReadEarlierCode() const;
    bool IsDeleted() const;
    absl::Status Append(const v1::Batch& batch);
    void AppendCounts();
    // Adds the events that found no room in the run.
    void AddLosses(v1::Progress& progress) const { stream_.AddLosses(progress); }
    // RunWriter::Notice, but only once.
    std::string TakeNotice();
    std::string Warning() const { return stream_.Warning(); }
    void WaitForProcesses(Clock::duration timeout) const;

   private:
    RunRegistry& registry_;
    std::shared_ptr<Run> run_;  // Null if nothing is stored.
    Request request_;
    StreamWriter stream_;
    bool has_had_notice_ = false;
  };

  explicit RunRegistry(Options options) : options_(std::move(options)) {}

  absl::StatusOr<std::unique_ptr<Member>> Join(Request request);

  // Zero while there are members, or a run is being summarised.
  Clock::duration IdleTime();
  void WaitUntilEmpty(Clock::duration timeout);

 private:
  absl::StatusOr<std::string> Resolve(const std::string& output) const;
  absl::StatusOr<std::shared_ptr<Run>> FindOrOpen(const Request& request,
                                                  std::unique_lock<std::mutex>& lock);
  std::shared_ptr<Run> FindById(uint64_t run_id) const;
  absl::StatusOr<RunWriter> OpenFile(const Request& request, const std::string& path) const;
  void ForgetFinished();
  void Leave(const std::shared_ptr<Run>& run, const Request& request);

  const Options options_;
  std::mutex mutex_;
  std::condition_variable left_;
  // Reopening reads a whole run, so the mutex is not held for it.
  absl::flat_hash_set<std::string> opening_;
  std::shared_mutex file_locks_;  // Shared while a run's file is being opened and locked.
  std::list<std::unique_ptr<SummaryWriter>> finishing_;  // Of closed runs.
  std::list<std::unique_ptr<HistoryKeeper>> finishing_keepers_;
  // By the path that was asked for.
  absl::flat_hash_map<std::string, std::shared_ptr<Run>> open_;
  size_t members_ = 0;
  Clock::time_point last_leave_ = Clock::now();
};

}  // namespace brick
