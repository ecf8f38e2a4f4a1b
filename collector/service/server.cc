#include "collector/service/server.h"

#include <absl/strings/str_cat.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <chrono>

#include "collector.grpc.pb.h"
#include "proto/versions.h"

namespace brick {
namespace {

// When a hold is released, how long its run's processes get to finish. One that was killed needs
// milliseconds; one left running in the background goes on writing after this.
constexpr std::chrono::seconds kReleaseWait{2};

// A relay retries after any other code.
grpc::Status Refuse(absl::string_view reason) {
  return {grpc::StatusCode::FAILED_PRECONDITION, std::string(reason)};
}

grpc::Status RefuseVersion(uint32_t version) {
  return Refuse(absl::StrCat("the collector speaks protocol ", kProtocolVersion, ", not ", version,
                             ": use the same brick on both sides"));
}

class Server final : public CollectorServer, public v1::Collector::Service {
 public:
  explicit Server(RunRegistry& registry) : registry_(registry) {}

  ~Server() override {
    if (server_ != nullptr) server_->Shutdown(std::chrono::system_clock::now());
  }

  bool Listen(const std::string& target) {
    int port = 0;
    grpc::ServerBuilder builder;
    builder.AddListeningPort(target, grpc::InsecureServerCredentials(), &port);
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    builder.SetMaxReceiveMessageSize(kMaxMessageBytes / 2);
    builder.RegisterService(this);
    server_ = builder.BuildAndStart();
    address_ = target;
    if (!target.starts_with("unix:") && target.ends_with(":0")) {
      address_.replace(address_.size() - 1, 1, absl::StrCat(port));
    }
    return server_ != nullptr;
  }

  std::string address() const override { return address_; }

  grpc::Status Record(grpc::ServerContext* /*context*/,
                      grpc::ServerReaderWriter<v1::RecordReply, v1::RecordRequest>* call) override {
    v1::RecordRequest request;
    if (!call->Read(&request) || !request.has_hello()) return Refuse("a stream starts with hello");
    const v1::Hello hello = request.hello();
    if (hello.protocol_version() != kProtocolVersion)
      return RefuseVersion(hello.protocol_version());
    auto member = registry_.Join(
        {.output = hello.output(),
         .writer_name = absl::StrCat(hello.process().host(), ".", hello.process().pid()),
         .umask = hello.umask(),
         .start_ns = hello.process().start_ns(),
         .ended_ns = hello.ended_ns(),
         .resume = hello.resume()});
    if (!member.ok()) return Refuse(member.status().message());
    v1::RecordReply reply;
    *reply.mutable_run() = (*member)->location();
    reply.set_acknowledged((*member)->LastSequence(hello.stream()));
    call->Write(reply);
    reply.clear_run();

    while (*member != nullptr && call->Read(&request)) {
      const v1::Batch& batch = request.batch();
      if (!request.has_batch() || batch.stream() != hello.stream()) {
        return Refuse("a stream may hold only its own batches");
      }
      if (const absl::Status status = (*member)->Append(batch); !status.ok()) {
        return Refuse(status.message());
      }
      // The run closes before the process is let go, so the next program starts a new one.
      if (batch.progress().state() != v1::Progress::STATE_RUNNING) member->reset();
      reply.set_acknowledged(std::max(reply.acknowledged(), batch.sequence()));
      call->Write(reply);
    }
    return grpc::Status::OK;
  }

  grpc::Status Hold(grpc::ServerContext* /*context*/,
                    grpc::ServerReaderWriter<v1::HoldReply, v1::HoldRequest>* call) override {
    v1::HoldRequest request;
    if (!call->Read(&request)) return grpc::Status::OK;
    if (request.protocol_version() != kProtocolVersion) {
      return RefuseVersion(request.protocol_version());
    }
    const auto member =
        registry_.Join({.output = request.output(),
                        .writer_name = absl::StrCat(request.host(), ".", request.pid()),
                        .umask = request.umask(),
                        .is_process = false});
    if (!member.ok()) return Refuse(member.status().message());
    v1::HoldReply reply;
    *reply.mutable_run() = (*member)->location();
    call->Write(reply);
    while (call->Read(&request)) {
    }
    (*member)->WaitForProcesses(kReleaseWait);
    return grpc::Status::OK;
  }

 private:
  RunRegistry& registry_;
  std::string address_;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<CollectorServer>> CollectorServer::Start(const std::string& target,
                                                                        RunRegistry& registry) {
  // gRPC would log the same failure as a page of nested errors.
  gpr_set_log_function([](gpr_log_func_args*) {});
  auto server = std::make_unique<Server>(registry);
  if (!server->Listen(target)) {
    return absl::FailedPreconditionError("cannot listen on " + target +
                                         ": it is in use, or not an address of this machine");
  }
  return server;
}

}  // namespace brick
