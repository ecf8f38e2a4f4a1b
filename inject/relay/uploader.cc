#include "inject/relay/uploader.h"

#include <absl/time/clock.h>

#include <algorithm>
#include <utility>

#include "inject/relay/collector_address.h"

namespace brick::relay {
namespace {

// How many batches are sent before their answers are read.
constexpr size_t kWindow = 16;
constexpr absl::Duration kFirstRetry = absl::Milliseconds(5);
constexpr absl::Duration kSlowestRetry = absl::Milliseconds(500);

}  // namespace

Uploader::Uploader(Options options) : options_(std::move(options)) {}

void Uploader::Add(v1::Batch batch) {
  const std::lock_guard lock(mutex_);
  queued_bytes_ += batch.ByteSizeLong();
  *queue_.emplace_back().mutable_batch() = std::move(batch);
  added_.notify_one();
}

bool Uploader::IsFull() {
  const std::lock_guard lock(mutex_);
  return queued_bytes_ > options_.queue_bytes;
}

absl::Status Uploader::Run() {
  for (absl::Duration pause = kFirstRetry;; pause = std::min(2 * pause, kSlowestRetry)) {
    absl::Status status = Converse();
    if (!absl::IsUnavailable(status)) return status;
    absl::SleepFor(pause);
  }
}

absl::Status Uploader::Converse() {
  const absl::StatusOr<std::string> target = FindCollector(options_.collector, options_.directory);
  if (!target.ok()) return target.status();
  RecordCall call(*target);
  v1::RecordRequest request;
  *request.mutable_hello() = options_.hello;
  // Whether the host still runs decides which run it joins, so that is asked as late as can be.
  absl::StatusOr<v1::RecordReply> reply = call.Begin([&] {
    request.mutable_hello()->set_ended_ns(options_.ended_ns());
    return request;
  });
  if (!reply.ok()) return reply.status();
  *options_.hello.mutable_resume() = reply->run();
  Acknowledge(reply->acknowledged());
  if (ended_) return absl::OkStatus();

  for (v1::Batch& restated : acknowledged_.Batches()) {
    *request.mutable_batch() = std::move(restated);
    call.Write(request);
    if (reply = call.Read(); !reply.ok()) return reply.status();
  }
  while (!ended_) {
    const std::vector<const v1::RecordRequest*> window = NextRequests();
    for (const v1::RecordRequest* batch : window) call.Write(*batch);
    for (size_t answered = 0; answered < window.size(); ++answered) {
      if (reply = call.Read(); !reply.ok()) return reply.status();
      Acknowledge(reply->acknowledged());
    }
  }
  return absl::OkStatus();
}

// The pointers stay valid, since only this thread removes from the deque.
std::vector<const v1::RecordRequest*> Uploader::NextRequests() {
  std::unique_lock lock(mutex_);
  added_.wait(lock, [&] { return !queue_.empty(); });
  std::vector<const v1::RecordRequest*> window;
  for (size_t i = 0; i < std::min(kWindow, queue_.size()); ++i) window.push_back(&queue_[i]);
  return window;
}

void Uploader::Acknowledge(uint64_t sequence) {
  const std::lock_guard lock(mutex_);
  for (; !queue_.empty() && queue_.front().batch().sequence() <= sequence; queue_.pop_front()) {
    const v1::Batch& batch = queue_.front().batch();
    acknowledged_.Observe(batch);
    ended_ = batch.progress().state() != v1::Progress::STATE_RUNNING;
    queued_bytes_ -= batch.ByteSizeLong();
  }
  options_.on_progress();
}

}  // namespace brick::relay
