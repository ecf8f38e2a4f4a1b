// Calls a source on threads of its own, so that the screen never waits for it, and retries.
#pragma once

#include <absl/status/status.h>

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <thread>

#include "cli/top/source.h"

namespace brick::cli::top {

class Feed {
 public:
  // What has happened since the last time. Of several views, only the latest is kept.
  struct News {
    std::shared_ptr<const v1::View> view;
    v1::ViewRequest answered;
    std::optional<absl::Status> link;
    std::optional<Line> outcome;  // Of a command.
  };

  // `on_news` is called on the feed's threads.
  Feed(Source& source, v1::ViewRequest request, std::function<void()> on_news);

  // Has no effect if that is being watched already.
  void Watch(const v1::ViewRequest& request);
  void Send(const Command& command);
  News Take();

 private:
  void WatchUntil(const std::stop_token& end);
  void SendUntil(const std::stop_token& end);
  void Post(const std::function<void(News&)>& change);

  Source& source_;
  const std::function<void()> on_news_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  v1::ViewRequest request_;
  std::stop_source outdated_;  // Stops the watch of an earlier request.
  std::deque<Command> commands_;
  News news_;
  std::jthread watcher_;
  std::jthread sender_;
};

}  // namespace brick::cli::top
