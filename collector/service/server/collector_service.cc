#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_cat.h>

#include <algorithm>

#include "collector.grpc.pb.h"
#include "collector/service/client/link.h"
#include "collector/service/server/limits.h"
#include "collector/service/server/services.h"
#include "collector/trace/model/clock_history.h"

namespace brick {
namespace {

// When a hold is released, how long its run's processes get to finish. One that was killed needs
// milliseconds; one left running in the background goes on writing after this.
constexpr std::chrono::seconds kReleaseWait{2};
constexpr std::chrono::seconds kObeyWait{5};

using RecordCall = grpc::ServerReaderWriter<v1::RecordReply, v1::RecordRequest>;

grpc::Status RefuseVersion(uint32_t version) {
  return Refuse(absl::StrCat("the collector speaks protocol ", kProtocolVersion, ", not ", version,
                             ": use the same brick on both sides"));
}

// A relay sends again what an error that may pass has kept out of the run.
grpc::Status RefuseFor(const absl::Status& status) {
  if (!absl::IsUnavailable(status)) return Refuse(status.message());
  return {grpc::StatusCode::UNAVAILABLE, std::string(status.message())};
}

class CollectorService final : public v1::Collector::Service {
 public:
  explicit CollectorService(CollectorState& state) : state_(state) {}

  grpc::Status Record(grpc::ServerContext* context, RecordCall* call) override {
    if (grpc::Status status = state_.Admit(*context); !status.ok()) return status;
    v1::RecordRequest request;
    if (!call->Read(&request) || !request.has_hello()) return Refuse("a stream starts with hello");
    if (request.hello().protocol_version() != kProtocolVersion) {
      return RefuseVersion(request.hello().protocol_version());
    }
    v1::RecordReply last;
    grpc::Status status = Follow(request.hello(), *context, *call, last);
    if (!status.ok()) {
      const v1::Process& process = request.hello().process();
      state_.warn(absl::StrCat("refused pid ", process.pid(), " on ", process.host(), ": ",
                               status.error_message()));
    }
    // The run closes before the process is let go, so the next program starts a new one.
    if (last.acknowledged() != 0) call->Write(last);
    return status;
  }

  grpc::Status Hold(grpc::ServerContext* context,
                    grpc::ServerReaderWriter<v1::HoldReply, v1::HoldRequest>* call) override {
    if (grpc::Status status = state_.Admit(*context); !status.ok()) return status;
    v1::HoldRequest request;
    if (!call->Read(&request)) return grpc::Status::OK;
    if (request.protocol_version() != kProtocolVersion) {
      return RefuseVersion(request.protocol_version());
    }
    const auto member =
        state_.registry.Join({.output = request.output(),
                              .writer_name = absl::StrCat(request.host(), ".", request.pid()),
                              .umask = request.umask(),
                              .by_name = request.by_name(),
                              .keep = request.keep(),
                              .is_process = false});
    if (!member.ok()) return RefuseFor(member.status());
    v1::HoldReply reply;
    *reply.mutable_run() = (*member)->location();
    call->Write(reply);
    while (call->Read(&request)) {
    }
    (*member)->WaitForProcesses(kReleaseWait);
    return grpc::Status::OK;
  }

  grpc::Status Control(grpc::ServerContext* context, const v1::ControlRequest* request,
                       v1::ControlReply* reply) override {
    if (grpc::Status status = state_.Admit(*context); !status.ok()) return status;
    switch (request->action()) {
      case v1::ControlRequest::ACTION_START:
      case v1::ControlRequest::ACTION_STOP:
        *reply = state_.roster.Order(request->action() == v1::ControlRequest::ACTION_STOP,
                                     request->pid(), kObeyWait);
        return grpc::Status::OK;
      case v1::ControlRequest::ACTION_RESET:
        reply->set_count(static_cast<uint32_t>(state_.live.Reset(request->pid())));
        return grpc::Status::OK;
      default:
        return Refuse("the collector does not know that action");
    }
  }

 private:
  // Answers every request but the batch that ends the stream, whose answer is left in `last`.
  grpc::Status Follow(const v1::Hello& hello, grpc::ServerContext& context, RecordCall& call,
                      v1::RecordReply& last) {
    const auto joined = state_.registry.Join(
        {.output = hello.output(),
         .writer_name = absl::StrCat(hello.process().host(), ".", hello.process().pid()),
         .umask = hello.umask(),
         .by_name = hello.by_name(),
         .keep = hello.keep(),
         .start_ns = hello.process().start_ns(),
         .ended_ns = hello.ended_ns(),
         .resume = hello.resume()});
    if (!joined.ok()) return RefuseFor(joined.status());
    RunRegistry::Member& member = **joined;
    Roster::Seat seat(state_.roster, hello, [&] { context.TryCancel(); });
    // The stream's next call starts from them, as soon as the seat is free.
    const absl::Cleanup append_counts = [&] { member.AppendCounts(); };
    state_.live.Connect(hello.stream(), hello.process(),
                        hello.output().empty() ? hello.name() : member.location().path(),
                        member.location().run_id());
    const absl::Cleanup disconnect = [&] { state_.live.Disconnect(hello.stream()); };

    uint64_t acknowledged = member.LastSequence(hello.stream());
    if (acknowledged > 0) {
      // A relay sends code once, and another collector may have got it.
      v1::Batch earlier;
      earlier.set_stream(hello.stream());
      for (v1::Code& code : member.ReadEarlierCode()) *earlier.add_code() = std::move(code);
      state_.live.Add(earlier);
    }
    v1::RecordReply reply;
    *reply.mutable_run() = member.location();
    reply.set_machine(machine_);
    reply.set_collector_ns(SteadyNs());
    BatchLimits limits;
    for (v1::RecordRequest request;;) {
      reply.set_acknowledged(acknowledged);
      seat.TakeOrder(reply);
      call.Write(reply);
      reply.Clear();
      if (!call.Read(&request)) return grpc::Status::OK;
      if (request.has_poll()) {
        seat.NoteObeyed(request.poll().obeyed());
        reply.set_collector_ns(SteadyNs());
        continue;
      }
      if (!request.has_batch() || request.batch().stream() != hello.stream()) {
        return Refuse("a stream may hold only its own batches");
      }
      v1::Batch& batch = *request.mutable_batch();
      absl::Status status = limits.Check(batch);
      const bool had_room = member.Warning().empty();
      if (status.ok()) status = member.Append(batch);
      if (!status.ok()) return RefuseFor(status);
      reply.set_notice(member.TakeNotice());

      if (had_room && !member.Warning().empty()) {
        state_.warn(absl::StrCat("losing events of pid ", hello.process().pid(), " on ",
                                 hello.process().host(), ": ", member.Warning(), " so far"));
      }
      member.AddLosses(*batch.mutable_progress());
      state_.live.Add(batch);
      acknowledged = std::max(acknowledged, batch.sequence());
      if (batch.progress().state() != v1::Progress::STATE_RUNNING) break;
    }
    seat.NoteEnded();
    // Said only now, as the live view needs no file.
    if (member.IsDeleted())
      return Refuse(member.location().path() + " was deleted while it was being written");
    last.set_acknowledged(acknowledged);
    last.set_warning(member.Warning());
    return grpc::Status::OK;
  }

  CollectorState& state_;
  const std::string machine_ = MachineId();
};

}  // namespace

std::unique_ptr<grpc::Service> MakeCollectorService(CollectorState& state) {
  return std::make_unique<CollectorService>(state);
}

}  // namespace brick
