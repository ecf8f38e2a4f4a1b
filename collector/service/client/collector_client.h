// The calls of the Collector service, without gRPC's headers.
//
// A client first finds a collector, or starts this user's own (collector_address.h). A relay then
// asks for a run (run_choice.h) and sends its batches through a RecordCall. Viewers such as `top`
// use viewer_client.h. Every call makes its connection with channel.h and credentials.h.
#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <memory>
#include <string>

#include "collector.pb.h"

namespace brick {

// One two-way call on a connection of its own. An error that is worth a retry is Unavailable.
template <typename Request, typename Reply>
class CollectorCall {
 public:
  explicit CollectorCall(const std::string& target);
  ~CollectorCall();
  CollectorCall(const CollectorCall&) = delete;
  CollectorCall& operator=(const CollectorCall&) = delete;

  // Connects, then makes and sends the first request, and waits a bounded time for its answer.
  absl::StatusOr<Reply> Begin(const std::function<Request()>& make_request);
  // A failure shows in the next Read.
  void Write(const Request& request);
  absl::StatusOr<Reply> Read();
  // Closes our side, and waits a bounded time for the collector to close its own.
  absl::Status End();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

using RecordCall = CollectorCall<v1::RecordRequest, v1::RecordReply>;
using HoldCall = CollectorCall<v1::HoldRequest, v1::HoldReply>;

}  // namespace brick
