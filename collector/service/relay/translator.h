// Turns the ring's records into events.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <array>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "collector/service/relay/clock_steps.h"
#include "collector/service/relay/duty_cycle.h"
#include "collector/service/relay/graph_tracker.h"
#include "collector/service/relay/library_shapes.h"
#include "collector/service/relay/memory_gauge.h"
#include "collector/service/relay/note_recorder.h"
#include "collector/service/relay/pauses.h"
#include "collector/service/relay/range_tracker.h"
#include "collector/service/relay/stack_table.h"
#include "collector/service/relay/tensor_owners.h"
#include "collector/service/relay/thread_places.h"
#include "collector/service/relay/unanswered_launches.h"
#include "collector/trace/model/batch_builder.h"
#include "inject/ring/apis.h"
#include "inject/ring/reader.h"

namespace brick::relay {

// CUPTI's correlation ids have 32 bits, and a busy process uses them up in about an hour.
class CorrelationUnwrapper {
 public:
  // The 64-bit id nearest to the last one. 0 means unknown, and stays 0.
  int64_t Unwrap(uint32_t id) {
    if (id == 0) return 0;
    last_ = last_ == 0 ? id : last_ + static_cast<int32_t>(id - static_cast<uint32_t>(last_));
    return last_;
  }

  int64_t last() const { return last_; }

 private:
  int64_t last_ = 0;
};

class Translator {
 public:
  Translator(BatchBuilder& builder, DetailWorker& worker, ring::Header& header)
      : builder_(builder),
        worker_(worker),
        ranges_(builder),
        origins_(worker, header.host.all_arguments) {
    if (header.host.duty_period_ns > 0) duty_.emplace(builder, header);
  }

  void Read(const ring::Piece& piece);
  // At time 0 for a process that starts paused.
  void SetPaused(bool paused, int64_t time_ns);
  // The builder's filter.
  void BeforeCut(EventTables& events);
  void AddProblem(v1::Process::Loss loss, std::string_view text);
  // After each drain of the ring: writes to the progress what is overdue, as it is in a hang.
  // Returns whether that is news.
  bool NoteOverdue();

  const std::set<uint32_t>& used_devices() const { return used_devices_; }
  const ring::EventCounts& relayed() const { return relayed_; }
  RangeTracker& ranges() { return ranges_; }
  NoteRecorder& notes() { return notes_; }
  GraphTracker& graphs() { return graphs_; }
  TensorOwners& tensors() { return tensors_; }
  std::optional<DutyCycle>& duty() { return duty_; }
  ClockSteps& clock() { return clock_; }
  UnansweredLaunches& unanswered() { return unanswered_; }

 private:
  using ShapeBytes = std::array<char, sizeof(ring::Shape)>;
  struct ShapeHash {
    size_t operator()(const ShapeBytes& bytes) const {
      return absl::Hash<absl::string_view>()({bytes.data(), bytes.size()});
    }
  };

  struct Origin {
    EntryId stack = 0;
    std::shared_ptr<Invocation> invocation;
  };

  // What a writer's earlier records leave for its next.
  struct Carried {
    std::string text;
    uint32_t correlation = 0;  // The call that the passing origin is for.
    std::vector<Origin> origins = std::vector<Origin>(ring::Origin::kPassing + 1);  // By number.
    LibraryShapes::Thread library_calls;
    NoteRecorder::Thread notes;
  };

  template <typename Body>
  Body BodyOf(const ring::Record& record) const {
    return clock_.Corrected(record.As<Body>());
  }
  void ReadThreadRecord(const ring::Record& record, RangeTracker::Thread& thread, Carried& carried);
  void ReadOtherRecord(const ring::Record& record);
  void AddOrigin(const ring::Origin& origin, std::string_view arguments, Carried& carried);
  // Returns whether it is a launch whose work CUPTI is to deliver.
  bool AddCall(const ring::Call& call, int32_t result, RangeTracker::Thread& thread,
               const Carried& carried);
  void AddFailure(const ring::Failure& failure, std::string_view name,
                  RangeTracker::Thread& thread);
  void AddGraphEvent(const ring::GraphEvent& event, RangeTracker::Thread& thread,
                     const Carried& carried);
  EntryId IdOf(const std::shared_ptr<Invocation>& invocation) {
    return invocation != nullptr ? invocation->IdIn(builder_.dictionary()) : 0;
  }
  void AddSample(const ring::Sample& sample, std::string_view text);
  void AddPause(const ring::Pause& pause);
  void AddDefects(const ring::Defects& defects);
  void JudgeGraphLaunches();
  void AddOverhead(const ring::Overhead& overhead, std::string_view name);
  void AddKernelShape(const ring::KernelShape& shape);
  void AddKernel(const ring::Kernel& kernel);
  void AddWork(const ring::Work& work);
  void AddWork(Work work, uint32_t correlation);
  EntryId IdOf(const ring::Shape& shape);
  bool AwaitsAllKernels(const ring::Sync& sync) const;
  int64_t NumberOfEvent(uint64_t handle);
  void AddSync(const ring::Sync& sync);
  void AddMemory(const ring::Memory& memory);
  void AddKernelName(const ring::KernelName& name, std::string_view text);
  void AddDevice(const ring::Device& device, std::string_view name);
  v1::Shape ToShape(const ring::Shape& shape);

  BatchBuilder& builder_;
  DetailWorker& worker_;
  RangeTracker ranges_;
  NoteRecorder notes_{builder_, ranges_};
  OriginTracker origins_;
  StackTable stacks_{worker_};
  absl::flat_hash_map<uint32_t, Carried> carried_;
  GraphTracker graphs_;
  LibraryShapes library_shapes_{builder_, graphs_};
  ring::EventCounts relayed_;
  ClockSteps clock_;
  UnansweredLaunches unanswered_;
  bool is_never_flushed_ = false;
  ThreadPlaces places_;
  std::set<uint32_t> used_devices_;
  std::set<std::pair<int64_t, int64_t>> kernel_streams_;  // The first two, with their contexts.
  Pauses pauses_;
  std::optional<DutyCycle> duty_;
  MemoryGauge memory_;
  TensorOwners tensors_;
  CorrelationUnwrapper correlations_;
  absl::flat_hash_map<uint64_t, int64_t> event_numbers_;  // By handle.
  int64_t last_event_number_ = INT32_MAX;                 // Above CUPTI's ids, which may follow.
  int64_t last_graph_launch_ns_ = 0;
  int64_t graphs_spoilt_ns_ = INT64_MAX;
  absl::flat_hash_map<uint32_t, std::string> kernel_names_;
  std::vector<ring::Shape> kernel_shapes_ = std::vector<ring::Shape>(ring::KernelShape::kNumbers);

  // Ids in the dictionary with this number.
  uint32_t dictionary_number_ = 0;
  absl::flat_hash_map<ShapeBytes, EntryId, ShapeHash> shape_ids_;
  std::vector<EntryId> kernel_shape_ids_ = std::vector<EntryId>(ring::KernelShape::kNumbers);
  std::array<EntryId, ring::kApis.size()> api_name_ids_{};
};

}  // namespace brick::relay
