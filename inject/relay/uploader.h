// Gets batches to the collector exactly once, across broken connections.
#pragma once

#include <absl/status/status.h>

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <string>

#include "inject/relay/collector_client.h"
#include "proto/restatement.h"

namespace brick::relay {

class Uploader {
 public:
  struct Options {
    std::string collector;  // BRICK_COLLECTOR.
    std::string directory;  // For a relative socket path.
    v1::Hello hello;
    std::function<int64_t()> ended_ns;  // For Hello.
    size_t queue_bytes = 0;
    std::function<void()> on_progress;
  };

  explicit Uploader(Options options);

  // Sends until a batch that ends the stream is acknowledged, or the collector refuses.
  absl::Status Run();

  // These two are for another thread. Add never refuses: stop producing while IsFull.
  void Add(v1::Batch batch);
  bool IsFull();

 private:
  absl::Status Converse();
  std::vector<const v1::RecordRequest*> NextRequests();
  void Acknowledge(uint64_t sequence);

  Options options_;
  Restatement acknowledged_;
  bool ended_ = false;

  std::mutex mutex_;
  std::condition_variable added_;
  std::deque<v1::RecordRequest> queue_;  // Not yet acknowledged.
  size_t queued_bytes_ = 0;
};

}  // namespace brick::relay
