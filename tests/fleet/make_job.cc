// Writes the files that the collectors of a made-up job would, and prints its faulty rank, or -1:
//
//   make_job FOLDER NODES STEPS LAYERS SEED none|throttle|loader|link|hang|work < NOISE
//
// NOISE has a line for each real step: the factor on its kernels' time, and its extra idle share.
#include <absl/strings/str_format.h>

#include <filesystem>
#include <iostream>
#include <map>
#include <thread>

#include "collector/base/turns.h"
#include "collector/service/relay/communicators.h"
#include "collector/service/server/summary_writer.h"
#include "collector/trace/model/batch_builder.h"
#include "collector/trace/run_writer.h"
#include "tests/fleet/job_model.h"

namespace fleet {
namespace {

namespace v1 = brick::v1;

// CUPTI keeps the records that share a buffer with that of a kernel which never ends.
constexpr int64_t kWithheldNs = 50'000'000;

class RankWriter {
 public:
  RankWriter(const JobModel& job, int number, bool is_throttled, brick::BatchBuilder::Sink sink)
      : job_(job), number_(number), is_throttled_(is_throttled), builder_(std::move(sink)) {
    const std::vector<Operation>& operations = job.ranks[static_cast<size_t>(number)].operations;
    const auto hung = std::ranges::find_if(operations, [](const Operation& one) {
      return one.type <= Operation::kCollective && one.end_ns >= kNever;
    });
    if (hung != operations.end()) delivered_ns_ = hung->start_ns - kWithheldNs;
    Describe(operations.front().call_ns);
    for (const Operation& operation : operations) {
      Add(operation);
      builder_.CutIfFull();
    }
    v1::Progress& progress = builder_.progress();
    progress.set_realtime_ns(job.end_ns);
    progress.set_alive_ns(job.end_ns);
    progress.set_state(operations.back().end_ns >= kNever ? v1::Progress::STATE_VANISHED
                                                          : v1::Progress::STATE_EXITED);
    communicators_.Update(job.end_ns, progress);
    builder_.Cut();
  }

 private:
  void Describe(int64_t start_ns) {
    v1::Process& process = builder_.mutable_process();
    process.set_host(absl::StrFormat("node%03d", number_ / kRanksOfANode));
    process.set_pid(1000 + number_);
    process.set_start_ns(start_ns - 1'000'000'000);
    process.set_command("train");
    process.set_rank(number_);
    process.set_world_size(static_cast<uint32_t>(job_.ranks.size()));
    process.set_cupti_version(130001);
    process.set_follows_memory(true);
    process.set_has_all_stacks(true);
    v1::Device& device = *process.add_devices();
    device.set_name("Made-up GPU");
    device.set_uuid(absl::StrFormat("%016d", number_));
    device.set_sm_count(132);
  }

  brick::EntryId Scope(brick::EntryId parent, const std::string& name, const char* domain = "") {
    return builder_.dictionary().ScopeId(parent, name, domain);
  }

  void Add(const Operation& operation) {
    brick::EventTables& events = builder_.events();
    const bool is_open = operation.end_ns >= kNever;
    if (operation.type == Operation::kStep || operation.type == Operation::kLoader) {
      events.ranges.push_back(
          {.start_ns = operation.start_ns,
           .end_ns = is_open ? job_.end_ns : operation.end_ns,
           .thread = 1,
           .scope = operation.type == Operation::kStep ? step_ : Scope(step_, "DataLoader"),
           .unclosed = is_open});
      if (operation.type == Operation::kStep) AddReading(operation.start_ns);
    } else if (operation.type == Operation::kSync) {
      events.calls.push_back({.start_ns = operation.start_ns,
                              .end_ns = operation.end_ns,
                              .thread = 1,
                              .scope = step_,
                              .name = builder_.dictionary().StringId("cudaDeviceSynchronize"),
                              .correlation = ++correlation_});
    } else {
      AddLaunch(operation);
    }
  }

  // The ids of its scope and its shape.
  std::pair<brick::EntryId, brick::EntryId> IdsOf(const Operation& operation) {
    const auto [entry, added] = ids_.try_emplace({operation.name, operation.communicator});
    if (!added) return entry->second;
    const bool is_collective = operation.type == Operation::kCollective;
    const bool reduces = operation.name == std::string("allreduce");
    v1::Shape shape;
    shape.set_name(static_cast<uint32_t>(
        builder_.dictionary().StringId(!is_collective ? operation.name
                                       : reduces      ? "ncclDevKernel_AllReduce_Sum_bf16_RING_LL"
                                                      : "ncclDevKernel_SendRecv")));
    shape.set_stream(7);
    for (const uint32_t size : {is_collective ? 24U : 2112U, 1U, 1U}) shape.add_grid(size);
    for (const uint32_t size : {256U, 1U, 1U}) shape.add_block(size);
    if (is_collective)
      communicators_.NoteMade(operation.communicator,
                              static_cast<uint32_t>(job_.SizeOf(operation.communicator)));
    const std::string range =
        absl::StrFormat("nccl%s, collective = %s, bytes = %d, ranks = %d, group = %016x",
                        operation.name, reduces ? "allreduce" : "sendrecv", operation.bytes,
                        job_.SizeOf(operation.communicator), operation.communicator);
    return entry->second = {is_collective ? Scope(step_, range, "NCCL") : step_,
                            builder_.dictionary().ShapeId(shape)};
  }

  void AddLaunch(const Operation& operation) {
    brick::EventTables& events = builder_.events();
    const auto [scope, shape] = IdsOf(operation);
    const int64_t call_ns = operation.call_ns;
    builder_.progress().set_last_launch_ns(call_ns + 1000);
    events.calls.push_back({.start_ns = call_ns + 1000,
                            .end_ns = call_ns + 5000,
                            .thread = 1,
                            .scope = scope,
                            .name = launch_,
                            .correlation = ++correlation_});
    if (operation.type == Operation::kCollective) {
      events.ranges.push_back(
          {.start_ns = call_ns + 500, .end_ns = call_ns + 5500, .thread = 1, .scope = scope});
      communicators_.NoteLaunch({communicators_.NoteCall(operation.communicator, operation.name,
                                                         operation.bytes, call_ns)},
                                correlation_, call_ns + 1000);
    }
    if (operation.end_ns >= delivered_ns_) {
      if (builder_.progress().overdue_since_ns() == 0)
        builder_.progress().set_overdue_since_ns(call_ns + 1000);
      return;
    }
    events.works.push_back({.start_ns = operation.start_ns,
                            .end_ns = operation.end_ns,
                            .shape = shape,
                            .correlation = correlation_});
    communicators_.NoteWork(correlation_);
  }

  void AddReading(int64_t time_ns) {
    v1::GpuReading reading;
    reading.set_sm_mhz(
        static_cast<uint32_t>(1900 / job_.ranks[static_cast<size_t>(number_)].speed));
    reading.set_max_sm_mhz(1980);
    reading.set_celsius(is_throttled_ ? 90 : 60);
    reading.set_throttle_reasons(is_throttled_ ? 0x20 : 0x4);
    builder_.events().notes.push_back({.start_ns = time_ns,
                                       .end_ns = time_ns,
                                       .thread = 1,
                                       .type = brick::Note::kGpuReading,
                                       .content = reading.SerializeAsString()});
  }

  const JobModel& job_;
  const int number_;
  const bool is_throttled_;
  brick::BatchBuilder builder_;
  brick::relay::Communicators communicators_;
  const brick::EntryId step_ = Scope(0, "step");
  const brick::EntryId launch_ = builder_.dictionary().StringId("cuLaunchKernel");
  std::map<std::pair<const char*, uint32_t>, std::pair<brick::EntryId, brick::EntryId>> ids_;
  int64_t correlation_ = 0;
  int64_t delivered_ns_ = kNever;
};

void Expect(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(std::string(status.message()));
}

void WriteNode(const JobModel& job, int node, Fault fault, const std::string& folder) {
  const std::string path = absl::StrFormat("%s/node%03d.pb", folder, node);
  absl::StatusOr<brick::RunWriter> writer = brick::RunWriter::Create(path, "make_job");
  Expect(writer.status());
  for (int rank = node * kRanksOfANode; rank < (node + 1) * kRanksOfANode; ++rank) {
    brick::RunWriter::StreamState stream;
    const RankWriter written(
        job, rank, fault == Fault::kThrottle && rank == job.faulty_rank,
        [&](const v1::Batch& batch) { Expect(writer->Append(batch, stream)); });
  }
  Expect(writer->Close());
  const uint64_t end = writer->file_end();
  absl::StatusOr<brick::File> file = writer->OpenFileAgain();
  Expect(file.status());
  writer = absl::CancelledError("closed");
  std::shared_mutex opening;
  brick::SummaryWriter summary(*std::move(file), opening);
  summary.NoteWritten({end, /*is_closed=*/true});
  while (!summary.is_done()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

void MakeJob(const std::vector<std::string>& words) {
  const std::map<std::string, Fault> faults = {
      {"none", Fault::kNone}, {"throttle", Fault::kThrottle}, {"loader", Fault::kLoader},
      {"link", Fault::kLink}, {"hang", Fault::kHang},         {"work", Fault::kWork}};
  JobOptions options{std::stoi(words.at(1)),   std::stoi(words.at(2)), std::stoi(words.at(3)),
                     std::stoull(words.at(4)), faults.at(words.at(5)), {}};
  for (Noise noise; std::cin >> noise.kernel_factor >> noise.idle_share;)
    options.noise.push_back(noise);
  if (options.noise.empty()) options.noise.emplace_back();
  const JobModel job(options);
  std::filesystem::create_directories(words[0]);
  std::atomic<int> next = 0;
  brick::Turn::TakeAll(std::max(1U, std::thread::hardware_concurrency()),
                       [&](brick::Turn& /*turn*/) {
                         const int node = next++;
                         if (node < options.nodes) WriteNode(job, node, options.fault, words[0]);
                         return node < options.nodes;
                       });
  std::cout << job.faulty_rank << "\n";
}

}  // namespace
}  // namespace fleet

int main(int argc, char** argv) {
  try {
    fleet::MakeJob({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "make_job: " << error.what() << "\n";
    return 1;
  }
}
