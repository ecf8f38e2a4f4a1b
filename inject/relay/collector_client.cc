#include "inject/relay/collector_client.h"

#include <grpcpp/create_channel.h>

#include <chrono>
#include <future>
#include <type_traits>

#include "collector.grpc.pb.h"

namespace brick::relay {
namespace {

constexpr std::chrono::seconds kAnswerTimeout{10};

std::shared_ptr<grpc::Channel> Connect(const std::string& target) {
  grpc::ChannelArguments arguments;
  // A new call must not inherit the back-off of an earlier one, nor the job's web proxy.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  return grpc::CreateCustomChannel(target, grpc::InsecureChannelCredentials(), arguments);
}

// The call as a whole has no deadline, since it lasts as long as the job.
template <typename Step>
auto WithTimeout(grpc::ClientContext& context, Step step) {
  auto result = std::async(std::launch::async, step);
  if (result.wait_for(kAnswerTimeout) == std::future_status::timeout) context.TryCancel();
  return result.get();
}

}  // namespace

template <typename Request, typename Reply>
struct CollectorCall<Request, Reply>::State {
  std::string target;
  std::unique_ptr<v1::Collector::Stub> stub;
  grpc::ClientContext context;
  std::unique_ptr<grpc::ClientReaderWriter<Request, Reply>> stream;
  bool finished = false;

  // The collector's own refusals have one code. All else is the connection's doing.
  absl::Status Finish() {
    finished = true;
    const grpc::Status status = stream->Finish();
    if (status.ok()) return absl::OkStatus();
    if (status.error_code() == grpc::StatusCode::FAILED_PRECONDITION) {
      return absl::FailedPreconditionError(status.error_message());
    }
    if (status.error_code() == grpc::StatusCode::UNIMPLEMENTED) {
      return absl::FailedPreconditionError(target + " is not a brick collector");
    }
    return absl::UnavailableError("no collector answers at " + target);
  }
};

template <typename Request, typename Reply>
CollectorCall<Request, Reply>::CollectorCall(const std::string& target)
    : state_(std::make_unique<State>()) {
  state_->target = target;
  state_->stub = v1::Collector::NewStub(Connect(target));
}

template <typename Request, typename Reply>
CollectorCall<Request, Reply>::~CollectorCall() {
  if (state_->stream != nullptr && !state_->finished) state_->context.TryCancel();
}

template <typename Request, typename Reply>
absl::StatusOr<Reply> CollectorCall<Request, Reply>::Begin(
    const std::function<Request()>& make_request) {
  return WithTimeout(state_->context, [&] {
    if constexpr (std::is_same_v<Request, v1::RecordRequest>) {
      state_->stream = state_->stub->Record(&state_->context);
    } else {
      state_->stream = state_->stub->Hold(&state_->context);
    }
    Write(make_request());
    return Read();
  });
}

template <typename Request, typename Reply>
void CollectorCall<Request, Reply>::Write(const Request& request) {
  state_->stream->Write(request);
}

template <typename Request, typename Reply>
absl::StatusOr<Reply> CollectorCall<Request, Reply>::Read() {
  Reply reply;
  if (state_->stream->Read(&reply)) return reply;
  const absl::Status status = state_->Finish();
  return status.ok() ? absl::UnavailableError("the collector ended the call") : status;
}

template <typename Request, typename Reply>
absl::Status CollectorCall<Request, Reply>::End() {
  return WithTimeout(state_->context, [&] {
    state_->stream->WritesDone();
    return state_->Finish();
  });
}

template class CollectorCall<v1::RecordRequest, v1::RecordReply>;
template class CollectorCall<v1::HoldRequest, v1::HoldReply>;

}  // namespace brick::relay
